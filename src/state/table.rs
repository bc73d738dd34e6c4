//! The one thing every in-memory scope provides: fixed-size records, changed atomically.

use std::ops::Range;

use super::error::ScopeError;

/// What a table holds. Sharers may differ in `max_keys`, and the table grows to the largest.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Names the algorithm and so the meaning of the words. Sharers must agree on it.
    pub kind: String,
    /// Size of the control record, which applies to every key and starts as zeros.
    pub control_words: usize,
    pub record_words: usize,
    /// How many keys can be tracked at once. The record without a key does not count, and is never reused.
    /// In a host scope, 0 means that the user gave no number.
    pub max_keys: usize,
}

/// UTF-16, so that lone surrogates stay distinct. `None` is the record of calls without a key.
pub type Key<'a> = Option<&'a [u16]>;

/// The longest key whose text is stored, as an override and `status()` need it. Redis holds a longer
/// one by its hash, since a key may come from outside. Stored formats depend on this number.
pub const MAX_KEY_UNITS: usize = 256;

pub const ALL_SLOTS: Range<usize> = 0..usize::MAX;

/// A private copy of one record, for a step to work on.
pub struct Entry<'a> {
    pub control: &'a [u64],
    pub record: &'a mut [u64],
    /// The key has no record yet, and `record` is zeros.
    pub fresh: bool,
    /// The time is read after the record, so a stalled caller cannot apply an old time to it.
    pub now: f64,
}

/// Whether a step's copy of the record is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Discard,
    /// From `idle_at` on, the record's slot may go to another key.
    Store {
        idle_at: f64,
    },
}

/// One version of one record. The default matches none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecordVersion {
    pub record_id: u64,
    pub version: u64,
}

pub trait Table {
    /// Applies `step` to the key's record atomically. It may run more than once, and only its last
    /// run counts. A new key takes a slot only if the step stores it.
    ///
    /// A stored idle time is too early if the settings have changed since. So before a new key takes
    /// another's slot, `recheck_idle` gets a copy of that key's record and returns its idle time under
    /// the present settings. A record that is not idle yet keeps its slot.
    fn update_rechecking<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry) -> f64,
        step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError>;

    /// `update_rechecking` for a step that stores no new key, or for idle times that stay true.
    #[inline]
    fn update<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        self.update_rechecking(key, clock, |entry| entry.now, step)
    }

    /// Applies `step` to the control record atomically, passing the time.
    fn update_control(
        &mut self,
        clock: impl FnMut() -> f64,
        step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), ScopeError>;

    /// Makes every key fresh, and the record without a key too. The control record stays.
    fn clear(&mut self) -> Result<(), ScopeError>;

    /// Calls `visitor` with each keyed record in `slots`, and returns whether later slots are in use.
    /// Slots count from 0. A key keeps its slot until its record is idle.
    fn visit_slots(
        &mut self,
        slots: Range<usize>,
        visitor: impl FnMut(&[u64]),
    ) -> Result<bool, ScopeError>;

    /// Calls `visitor` with each keyed record, in no particular order.
    fn visit(&mut self, visitor: impl FnMut(&[u64])) -> Result<(), ScopeError> {
        self.visit_slots(ALL_SLOTS, visitor).map(drop)
    }
}

/// A table that others change too.
pub trait SharedTable: Table {
    /// The version of the record as this handle's last `update` left it.
    fn record_version(&self) -> RecordVersion;

    /// True only if that record is unchanged, so that an answer drawn from it still holds.
    /// Far cheaper than `update`.
    fn is_current(&mut self, version: RecordVersion) -> bool;
}
