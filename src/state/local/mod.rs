//! A table on the heap, for one thread at a time.
//!
//! Each record lives in a slot, which a new key may reuse once the record is idle. The table grows
//! only when several slots in a row are all in use, so its size follows the number of live keys.

mod key_index;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use key_index::{Fingerprint, KeyIndex};

use super::error::ScopeError;
use super::storage::{PackedStorage, Storage};
use super::table::{Change, Entry, Key, Shape, Table};
use crate::core::time_key;

/// Slots tried for reuse before the table grows.
const PROBES: usize = 4;

/// A scan of a full table keeps one slot in this many as a candidate for reuse, so that one scan
/// serves many new keys.
const SLOTS_PER_CANDIDATE: usize = 16;

pub struct LocalTable<S = PackedStorage> {
    max_keys: usize,
    control: Vec<u64>,
    /// Has one slot, once the record without a key has been stored.
    keyless: Option<S>,
    /// The record that an update works on, so that a discarded change leaves the stored one alone.
    copy: Vec<u64>,
    /// A copy of the record whose idle time is being rechecked.
    rechecked: Vec<u64>,
    keys: KeyIndex,
    records: S,
    /// The slot that was last tried for reuse.
    probe_cursor: usize,
    /// For a full table: the slots that will be idle first, each as (earliest idle time, slot).
    soonest: BinaryHeap<Reverse<(u64, u32)>>,
    /// No slot outside `soonest` is idle before this time.
    others_idle_at: f64,
    /// The latest idle time of any keyed record, or `None` if it must be worked out again.
    latest_idle_at: Option<f64>,
}

impl LocalTable {
    pub fn new(shape: &Shape) -> Self {
        Self::with_storage(shape)
    }

    /// The memory that the table's keys and records take.
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.records.bytes()
    }
}

impl<S: Storage> LocalTable<S> {
    /// `shape.max_keys` is at most `u32::MAX`.
    pub fn with_storage(shape: &Shape) -> Self {
        Self {
            max_keys: shape.max_keys,
            control: vec![0; shape.control_words],
            keyless: None,
            copy: vec![0; shape.record_words],
            rechecked: Vec::new(),
            keys: KeyIndex::new(),
            records: S::new(shape.record_words),
            probe_cursor: 0,
            soonest: BinaryHeap::new(),
            others_idle_at: f64::NEG_INFINITY,
            latest_idle_at: None,
        }
    }

    pub fn control(&self) -> &[u64] {
        &self.control
    }

    pub fn keyed_records(&self) -> &S {
        &self.records
    }

    /// The storage and the slot of the key's record, if it has one.
    #[inline]
    pub fn locate(&self, key: Key) -> Option<(&S, usize)> {
        match key {
            Some(key) => Some((&self.records, self.keys.find(self.keys.fingerprint(key))?)),
            None => Some((self.keyless.as_ref()?, 0)),
        }
    }

    /// Whether a keyed record's idle time may change so without the table being told. Otherwise the
    /// search for a slot to reuse could miss the record.
    #[inline]
    pub fn can_overlook(&self, old_idle_at: f64, new_idle_at: f64) -> bool {
        self.latest_idle_at.is_none() && new_idle_at >= old_idle_at.min(self.others_idle_at)
    }

    /// Raises `max_keys`. A lower number changes nothing.
    pub fn allow_keys(&mut self, max_keys: usize) {
        self.max_keys = self.max_keys.max(max_keys);
    }

    /// The time from which every keyed record is idle. The answer is remembered, and the records
    /// are read again only after the control record changes or the latest one's time moves earlier.
    pub fn latest_idle_at(&mut self, now: f64, recheck_idle: impl Fn(Entry) -> f64) -> f64 {
        let latest = self.latest_idle_at.unwrap_or_else(|| {
            let times = (0..self.keys.slots()).map(|slot| self.recheck(slot, now, &recheck_idle));
            times.fold(f64::NEG_INFINITY, f64::max)
        });
        *self.latest_idle_at.insert(latest)
    }

    /// Corrects a slot's idle time to what `recheck_idle` says, and returns that time.
    fn recheck(&mut self, slot: usize, now: f64, recheck_idle: &impl Fn(Entry) -> f64) -> f64 {
        self.rechecked.resize(self.copy.len(), 0);
        self.records.read(slot, &mut self.rechecked);
        let record = &mut self.rechecked;
        let idle_at = recheck_idle(Entry { control: &self.control, record, fresh: false, now });
        self.set_idle_time(slot, idle_at);
        idle_at
    }

    fn is_reusable(&mut self, slot: usize, now: f64, recheck_idle: &impl Fn(Entry) -> f64) -> bool {
        self.records.idle_at(slot) <= now && self.recheck(slot, now, recheck_idle) <= now
    }

    #[inline(always)]
    fn set_idle_time(&mut self, slot: usize, idle_at: f64) {
        let before = self.records.idle_at(slot);
        self.records.set_idle_at(slot, idle_at);
        if idle_at < before {
            self.track_idle_time(slot);
            self.latest_idle_at.take_if(|latest| *latest == before);
        }
        if let Some(latest) = &mut self.latest_idle_at {
            *latest = latest.max(idle_at);
        }
    }

    fn insert(
        &mut self,
        fingerprint: Fingerprint,
        now: f64,
        recheck_idle: &impl Fn(Entry) -> f64,
    ) -> Result<usize, ScopeError> {
        let slot = match self.probe(now, recheck_idle) {
            None if self.keys.slots() < self.max_keys => {
                self.records.push();
                self.keys.push(fingerprint)
            }
            idle => {
                let slot = idle.map_or_else(|| self.search(now, recheck_idle), Ok)?;
                self.keys.replace(slot, fingerprint);
                slot
            }
        };
        self.records.set_idle_at(slot, f64::INFINITY);
        Ok(slot)
    }

    /// Tries the next few slots, and returns the first that is idle.
    fn probe(&mut self, now: f64, recheck_idle: &impl Fn(Entry) -> f64) -> Option<usize> {
        (0..PROBES.min(self.keys.slots())).find_map(|_| {
            self.probe_cursor =
                if self.probe_cursor + 1 < self.keys.slots() { self.probe_cursor + 1 } else { 0 };
            self.is_reusable(self.probe_cursor, now, recheck_idle).then_some(self.probe_cursor)
        })
    }

    /// Finds an idle slot in a full table, if there is one.
    fn search(
        &mut self,
        now: f64,
        recheck_idle: &impl Fn(Entry) -> f64,
    ) -> Result<usize, ScopeError> {
        loop {
            let first_idle_at = self
                .soonest
                .peek()
                .map_or(f64::INFINITY, |&Reverse((time, _))| f64::from_bits(time));
            if first_idle_at <= now
                && let Some(Reverse((_, slot))) = self.soonest.pop()
            {
                if self.is_reusable(slot as usize, now, recheck_idle) {
                    return Ok(slot as usize);
                }
                self.track_idle_time(slot as usize);
            } else if self.others_idle_at <= now {
                self.rebuild_soonest();
            } else {
                let retry_after_ms = first_idle_at.min(self.others_idle_at) - now;
                return Err(ScopeError::Full { max_keys: self.max_keys, retry_after_ms });
            }
        }
    }

    fn rebuild_soonest(&mut self) {
        let entry = |slot| (time_key(self.records.idle_at(slot)), slot as u32);
        let mut all: Vec<_> = (0..self.keys.slots()).map(entry).collect();
        let kept = all.len().div_ceil(SLOTS_PER_CANDIDATE);
        self.others_idle_at = f64::INFINITY;
        if kept < all.len() {
            self.others_idle_at = f64::from_bits(all.select_nth_unstable(kept).1.0);
        }
        self.soonest = all.iter().take(kept).copied().map(Reverse).collect();
    }

    /// Records a slot's new idle time, either in `soonest` or by lowering `others_idle_at`.
    #[inline]
    fn track_idle_time(&mut self, slot: usize) {
        let idle_at = self.records.idle_at(slot);
        if idle_at < self.others_idle_at && self.soonest.len() <= self.keys.slots() / 2 {
            self.soonest.push(Reverse((time_key(idle_at), slot as u32)));
        } else {
            self.others_idle_at = self.others_idle_at.min(idle_at);
        }
    }
}

impl<S: Storage> Table for LocalTable<S> {
    #[inline]
    fn update_rechecking<R>(
        &mut self,
        key: Key,
        mut clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry) -> f64,
        mut step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        let fingerprint = key.map(|key| self.keys.fingerprint(key));
        let found = fingerprint.and_then(|wanted| self.keys.find(wanted));
        let stored = match key {
            Some(_) => found.map(|slot| (&self.records, slot)),
            None => self.keyless.as_ref().map(|keyless| (keyless, 0)),
        };
        match stored {
            Some((storage, slot)) => storage.read(slot, &mut self.copy),
            None => self.copy.fill(0),
        }
        let (fresh, now) = (stored.is_none(), clock());
        let (change, answer) =
            step(Entry { control: &self.control, record: &mut self.copy, fresh, now });
        let Change::Store { idle_at } = change else { return Ok(answer) };
        let Some(fingerprint) = fingerprint else {
            let keyless = self.keyless.get_or_insert_with(|| {
                let mut keyless = S::new(self.copy.len());
                keyless.push();
                keyless
            });
            keyless.write(0, &self.copy);
            return Ok(answer);
        };
        let slot = found.map_or_else(|| self.insert(fingerprint, now, &recheck_idle), Ok)?;
        self.records.write(slot, &self.copy);
        self.set_idle_time(slot, idle_at);
        Ok(answer)
    }

    fn update_control(
        &mut self,
        mut clock: impl FnMut() -> f64,
        mut step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), ScopeError> {
        step(&mut self.control, clock());
        self.latest_idle_at = None;
        Ok(())
    }

    fn clear(&mut self) -> Result<(), ScopeError> {
        let (record_words, max_keys) = (self.copy.len(), self.max_keys);
        let empty = Self::with_storage(&Shape {
            kind: String::new(),
            control_words: 0,
            record_words,
            max_keys,
        });
        *self = Self { control: std::mem::take(&mut self.control), ..empty };
        Ok(())
    }

    fn visit_slots(
        &mut self,
        slots: Range<usize>,
        mut visitor: impl FnMut(&[u64]),
    ) -> Result<bool, ScopeError> {
        for slot in slots.start..slots.end.min(self.keys.slots()) {
            self.records.read(slot, &mut self.copy);
            visitor(&self.copy);
        }
        Ok(slots.end < self.keys.slots())
    }
}
