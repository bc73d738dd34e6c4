//! The overrides that a limiter in memory applies to its next step, and where it reads them.

use super::OverrideTable;
use crate::core::limiter::control::stamp;
use crate::core::limiter::{Overrides, Schedule};
use crate::state::error::ScopeError;
use crate::state::table::Key;

#[derive(Default)]
pub struct OverrideSource {
    /// The overrides of the key that `prepare` was last given. With no `table`, the limiter's owner sets them.
    pub current: Overrides,
    /// Set in a scope.
    pub(super) table: Option<Box<OverrideTable>>,
    /// The control record's stamp when the table was last looked for.
    pub(super) seen_stamp: u64,
}

impl OverrideSource {
    /// Makes `current` the overrides of `key`.
    #[inline]
    pub(super) fn prepare(&mut self, key: Key) -> Result<(), ScopeError> {
        match &mut self.table {
            Some(table) => table.read(key, &mut self.current),
            None => Ok(()),
        }
    }

    /// The control record's stamp, if it says that the table may have been created since the last look.
    #[inline]
    pub(super) fn new_stamp(&self, control: &[u64]) -> Option<u64> {
        Some(stamp(control)).filter(|&stamp| cfg!(native) && stamp != self.seen_stamp)
    }

    #[cold]
    pub(super) fn look_again(&mut self, stamp: u64) -> Result<(), ScopeError> {
        if let Some(table) = &mut self.table {
            table.join()?;
        }
        self.seen_stamp = stamp;
        Ok(())
    }

    /// Lets the limiter return to its plain path once the override of all keys no longer matters.
    pub(super) fn forget_ended(&mut self, now: f64) {
        if self.current.all.kept_until() <= now {
            self.current.all = Schedule::default();
        }
    }
}
