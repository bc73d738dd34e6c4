//! A table in memory, whether it is unshared, a process's or a host's.

use std::ops::Range;

use super::error::ScopeError;
use super::local::LocalTable;
use super::table::{Change, Entry, Key, Table};
#[cfg(native)]
use super::{host::HostTable, process::ProcessTable};

#[allow(clippy::large_enum_variant, reason = "a box would slow each unshared decision")]
pub enum AnyTable {
    Local(LocalTable),
    #[cfg(native)]
    Process(ProcessTable),
    #[cfg(native)]
    Host(HostTable),
    /// Replaces a table when its scope is closed, so that the memory or the file is let go.
    Closed,
}

macro_rules! with_table {
    ($any:expr, $table:ident => $body:expr) => {
        match $any {
            AnyTable::Local($table) => $body,
            #[cfg(native)]
            AnyTable::Process($table) => $body,
            #[cfg(native)]
            AnyTable::Host($table) => $body,
            AnyTable::Closed => Err(ScopeError::Closed),
        }
    };
}

impl Table for AnyTable {
    #[inline]
    fn update_rechecking<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry) -> f64,
        step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        with_table!(self, table => table.update_rechecking(key, clock, recheck_idle, step))
    }

    fn update_control(
        &mut self,
        clock: impl FnMut() -> f64,
        step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), ScopeError> {
        with_table!(self, table => table.update_control(clock, step))
    }

    fn clear(&mut self) -> Result<(), ScopeError> {
        with_table!(self, table => table.clear())
    }

    fn visit_slots(
        &mut self,
        slots: Range<usize>,
        visitor: impl FnMut(&[u64]),
    ) -> Result<bool, ScopeError> {
        with_table!(self, table => table.visit_slots(slots, visitor))
    }
}

/// WebAssembly has no scopes, so no record there has a version.
#[cfg(not(native))]
impl super::table::SharedTable for AnyTable {
    fn record_version(&self) -> super::table::RecordVersion {
        Default::default()
    }

    fn is_current(&mut self, _: super::table::RecordVersion) -> bool {
        false
    }
}
