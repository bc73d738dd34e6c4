//! A cache's expiry and eviction. JS keeps the keys and the values, and knows each entry by its slot.

mod eviction;
mod history;
mod segments;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use eviction::Eviction;
pub use segments::Slot;

use super::time_key;

/// How many used slots JS reports in one call.
pub const MAX_CACHE_USES: usize = 64;

/// About how much memory an entry takes in `CacheIndex::expiries`.
const EXPIRY_BYTES: usize = 32;

pub struct CacheIndex {
    eviction: Eviction,
    /// By slot. A slot past the end never expires.
    expires_at: Vec<f64>,
    /// Each (time, slot), in the types that the wait queue uses, so that WebAssembly has one copy of the tree's code.
    expiries: BTreeSet<(u64, usize)>,
}

impl CacheIndex {
    /// `max_entries` is at least 1.
    pub fn new(max_entries: u32) -> Self {
        let eviction = Eviction::new(max_entries);
        Self { eviction, expires_at: Vec::new(), expiries: BTreeSet::new() }
    }

    pub fn bytes(&self) -> usize {
        self.eviction.bytes() + size_of_val(&*self.expires_at) + self.expiries.len() * EXPIRY_BYTES
    }

    /// Whether the next `insert` evicts an entry.
    pub fn is_full(&self) -> bool {
        self.eviction.is_full()
    }

    /// Whether any entry has an expiry time.
    pub fn has_expiries(&self) -> bool {
        !self.expiries.is_empty()
    }

    /// An entry is still there at exactly its expiry.
    pub fn is_expired(&self, slot: Slot, now: f64) -> bool {
        now > self.expiry_of(slot)
    }

    /// Counts a use of an entry. A slot whose entry has been removed since is ignored.
    pub fn touch(&mut self, slot: Slot) {
        self.eviction.touch(slot);
    }

    /// Returns the slot for a new key. In a full cache, that is the slot of the evicted entry.
    #[inline]
    pub fn insert(&mut self, hash: u32, expires_at: f64) -> Slot {
        let slot = self.eviction.insert(hash);
        self.set_expiry(slot, expires_at);
        slot
    }

    #[inline]
    pub fn set_expiry(&mut self, slot: Slot, expires_at: f64) {
        let before = self.expiry_of(slot);
        if before != expires_at && self.eviction.holds(slot) {
            self.replace_expiry(slot, before, expires_at);
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        if self.eviction.holds(slot) {
            self.set_expiry(slot, f64::INFINITY);
            self.eviction.remove(slot);
        }
    }

    /// Removes the entry that expired first, if any has.
    pub fn take_expired(&mut self, now: f64) -> Option<Slot> {
        let first = self.expiries.first().map(|&(_, slot)| slot as Slot);
        let slot = first.filter(|&slot| self.is_expired(slot, now))?;
        self.remove(slot);
        Some(slot)
    }

    fn expiry_of(&self, slot: Slot) -> f64 {
        self.expires_at.get(slot as usize).copied().unwrap_or(f64::INFINITY)
    }

    fn replace_expiry(&mut self, slot: Slot, before: f64, expires_at: f64) {
        if self.expires_at.len() <= slot as usize {
            self.expires_at.resize(slot as usize + 1, f64::INFINITY);
        }
        self.expires_at[slot as usize] = expires_at;
        if before.is_finite() {
            self.expiries.remove(&(time_key(before), slot as usize));
        }
        if expires_at.is_finite() {
            self.expiries.insert((time_key(expires_at), slot as usize));
        }
    }
}
