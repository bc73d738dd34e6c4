//! Which entry a full cache gives up, after W-TinyLFU (Einziger, Friedman and Manes).
//!
//! A new entry joins the window, which keeps whatever was used last. The entry that falls out of
//! the window enters the main area only if it has been used more often than the entry that it would
//! displace. So a scan passes through the window, and leaves the main area as it was.

use super::history::{Frequency, History};
use super::segments::Segment::{Free, Probation, Protected, WindowHead, WindowTail};
use super::segments::{Segment, Segments, Slot};
use super::shares::Shares;

/// An epoch lasts for this many uses for each entry of the capacity.
const EPOCH_USES_PER_ENTRY: u64 = 10;

/// A candidate must have more than this many uses over its victim. The candidate was used a moment
/// ago, so in a loop it is always one use ahead of the victim, which is needed sooner.
const ADMISSION_MARGIN: u8 = 1;

/// A miss on a key that was just evicted counts for the window as a hit among this many times the
/// capacity. Only such misses reveal keys that come back too late for the window to see a hit. They
/// weigh little, because a loop causes them too, and a larger window would only lose its hits.
const NEAR_MISS_CAPACITIES: f64 = 2.0;

#[derive(Clone, Copy, Default)]
struct Entry {
    hash: u32,
    frequency: Frequency,
}

pub struct Eviction {
    capacity: u32,
    entries: Segments<Entry>,
    history: History,
    shares: Shares,
    epoch: u8,
    uses_in_epoch: u64,
}

impl Eviction {
    /// `capacity` is at least 1.
    pub fn new(capacity: u32) -> Self {
        Self {
            capacity,
            entries: Segments::new(),
            history: History::new(capacity),
            shares: Shares::new(capacity),
            epoch: 0,
            uses_in_epoch: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.entries.bytes() + self.history.bytes()
    }

    pub fn holds(&self, slot: Slot) -> bool {
        self.entries.segment_of(slot) != Free
    }

    pub fn is_full(&self) -> bool {
        self.entries.slots() - self.entries.len(Free) == self.capacity
    }

    /// Counts a use of an entry. A slot whose entry has been removed since is ignored.
    pub fn touch(&mut self, slot: Slot) {
        let from = self.entries.segment_of(slot);
        let to = match from {
            WindowHead | WindowTail => WindowHead,
            Probation | Protected => Protected,
            Free => return,
        };
        // While there is room, the sides do not compete.
        match from {
            WindowTail if self.is_full() => {
                self.shares.favour_window(self.entries.len(from).into())
            }
            Probation if self.is_full() => self.shares.favour_main(self.entries.len(from).into()),
            _ => {}
        }
        self.use_in(to, slot);
    }

    /// Returns the slot for a new key. In a full cache, that is the slot of the evicted entry.
    #[inline]
    pub fn insert(&mut self, hash: u32) -> Slot {
        let recalled = self.history.recall(hash);
        let slot = if self.is_full() {
            let main = self.capacity - self.shares.window();
            if recalled.as_ref().is_some_and(|it| it.evictions_since <= main) {
                self.shares.favour_window(f64::from(self.capacity) * NEAR_MISS_CAPACITIES);
            }
            self.evict()
        } else {
            self.entries.oldest(Free).unwrap_or_else(|| self.entries.grow())
        };
        let frequency = recalled.map(|it| it.frequency).unwrap_or_default();
        self.entries[slot] = Entry { hash, frequency };
        self.use_in(WindowHead, slot);
        slot
    }

    pub fn remove(&mut self, slot: Slot) {
        self.entries.move_to(Free, slot);
    }

    #[inline]
    fn use_in(&mut self, segment: Segment, slot: Slot) {
        self.uses_in_epoch += 1;
        if self.uses_in_epoch >= u64::from(self.capacity) * EPOCH_USES_PER_ENTRY {
            (self.epoch, self.uses_in_epoch) = (self.epoch.wrapping_add(1), 0);
        }
        self.entries[slot].frequency = self.entries[slot].frequency.with_use(self.epoch);
        self.entries.move_to(segment, slot);
        self.rebalance();
    }

    /// Chooses the entry to give up. The caller reuses its slot, so `rebalance` then finds the window
    /// over its share, and moves a candidate that has won into the main area.
    #[inline]
    fn evict(&mut self) -> Slot {
        let entries = &self.entries;
        let candidate = entries.oldest(WindowTail).or_else(|| entries.oldest(WindowHead));
        let victim = entries.oldest(Probation).or_else(|| entries.oldest(Protected));
        let uses = |slot: Slot| entries[slot].frequency.at(self.epoch);
        let evicted = match (candidate, victim) {
            (Some(candidate), Some(victim))
                if self.window_len() >= self.shares.window()
                    && uses(candidate) <= uses(victim) + ADMISSION_MARGIN =>
            {
                candidate
            }
            _ => victim.or(candidate).expect("a full cache has an entry"),
        };
        let Entry { hash, frequency } = entries[evicted];
        self.history.remember(hash, frequency);
        evicted
    }

    /// Moves entries out of the segments that are over their shares. A use adds at most one entry to
    /// a segment, so two moves catch up with a changed share, and no call pauses to do it all.
    #[inline]
    fn rebalance(&mut self) {
        for _ in 0..2 {
            if self.entries.len(WindowHead) > self.shares.window().div_ceil(2) {
                self.entries.move_oldest(WindowHead, WindowTail);
            }
            if self.window_len() > self.shares.window() {
                self.entries.move_oldest(WindowTail, Probation);
            }
            if self.entries.len(Protected) > self.shares.protected() {
                self.entries.move_oldest(Protected, Probation);
            }
        }
    }

    fn window_len(&self) -> u32 {
        self.entries.len(WindowHead) + self.entries.len(WindowTail)
    }
}
