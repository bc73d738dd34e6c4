//! The one thing every in-memory scope provides: fixed-size records, changed atomically.

use super::error::ScopeError;

/// What a table holds. The first to create a shared table fixes its `max_keys`.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Names the algorithm and so the meaning of the words. Sharers must agree on it.
    pub kind: String,
    /// Size of the one record that applies to every key. It starts as zeros.
    pub control_words: usize,
    pub record_words: usize,
    /// Live keys at most. The record without a key does not count, and is never reused.
    pub max_keys: usize,
}

/// UTF-16, so that lone surrogates stay distinct. `None` is the record of calls without a key.
pub type Key<'a> = Option<&'a [u16]>;

/// A private copy of one record, for a step to work on.
pub struct Entry<'a> {
    pub control: &'a [u64],
    pub record: &'a mut [u64],
    /// The key has no record yet, and `record` is zeros.
    pub fresh: bool,
    /// Read after the record was, so a stalled caller cannot apply an old time to it.
    pub now: f64,
}

/// What becomes of the copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Discard,
    /// From `idle_at` on, the record's place may go to another key.
    Store {
        idle_at: f64,
    },
}

/// One version of one record. The default matches none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp {
    pub place: u64,
    pub version: u64,
}

pub trait Table {
    /// Applies `step` to the key's record atomically. It may run more than once, and only its last
    /// run counts. A new key takes a place only if the step stores it.
    fn update<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError>;

    /// Applies `step` to the control record atomically, passing the time.
    fn update_control(
        &mut self,
        clock: impl FnMut() -> f64,
        step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), ScopeError>;

    /// Makes every key fresh, and the record without a key too. The control record stays.
    fn clear(&mut self) -> Result<(), ScopeError>;

    /// Shows each keyed record, in no order.
    fn visit(&mut self, visitor: impl FnMut(&[u64])) -> Result<(), ScopeError>;
}

/// A table that others change too.
pub trait SharedTable: Table {
    /// The record as this handle's last `update` left it.
    fn stamp(&self) -> Stamp;

    /// True only if that record is unchanged, so that an answer drawn from it still holds.
    /// Far cheaper than `update`.
    fn is_current(&mut self, stamp: Stamp) -> bool;
}
