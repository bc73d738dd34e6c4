//! The in-memory scopes and their tables, each behind one type.

use std::ops::Range;
use std::sync::Arc;

use super::error::ScopeError;
use super::holders::{HolderTable, Holders, WakeCounter};
#[cfg(native)]
use super::host::{HostScope, HostTable};
use super::local::LocalTable;
use super::process::{ProcessScope, ProcessTable};
use super::table::{Change, Entry, Key, RecordVersion, Shape, SharedTable, Table};

#[derive(Clone)]
pub enum AnyScope {
    Process(ProcessScope),
    #[cfg(native)]
    Host(HostScope),
}

impl AnyScope {
    pub fn table(&self, item: &str, shape: &Shape) -> Result<AnyTable, ScopeError> {
        match self {
            Self::Process(scope) => scope.table(item, shape).map(AnyTable::Process),
            #[cfg(native)]
            Self::Host(scope) => scope.table(item, shape).map(AnyTable::Host),
        }
    }

    /// Opens the item's table, if there is one, with the shape that it has.
    #[cfg(native)]
    pub fn existing_table(&self, item: &str) -> Result<Option<AnyTable>, ScopeError> {
        let shape = match self {
            // A process's table keeps the sizes that it was created with.
            Self::Process(scope) => scope.holds(item).map(|kind| Shape {
                kind,
                control_words: 0,
                record_words: 0,
                max_keys: 0,
            }),
            Self::Host(scope) => scope.shape_of(item)?,
        };
        shape.map(|shape| self.table(item, &shape)).transpose()
    }

    pub fn holds(&self, item: &str) -> Result<Option<String>, ScopeError> {
        match self {
            Self::Process(scope) => Ok(scope.holds(item)),
            #[cfg(native)]
            Self::Host(scope) => scope.holds(item),
        }
    }

    /// Each table's item and kind.
    pub fn tables(&self) -> Result<Listing, ScopeError> {
        Ok(match self {
            Self::Process(scope) => Box::new(scope.list().into_iter().map(Ok)),
            #[cfg(native)]
            Self::Host(scope) => Box::new(scope.tables()?),
        })
    }

    pub fn remove(&self) -> Result<(), ScopeError> {
        match self {
            Self::Process(scope) => scope.remove(),
            #[cfg(native)]
            Self::Host(scope) => scope.remove()?,
        }
        Ok(())
    }
}

/// Names with their kinds, in no order and perhaps repeated. On a host, each step may open a file.
pub type Listing = Box<dyn Iterator<Item = Result<(String, String), ScopeError>>>;

#[allow(clippy::large_enum_variant, reason = "a box would slow each unshared decision")]
pub enum AnyTable {
    Local(LocalTable),
    Process(ProcessTable),
    #[cfg(native)]
    Host(HostTable),
    /// Replaces a table when its scope is closed, so that the memory or the file is let go.
    Closed,
}

impl AnyTable {
    /// Another handle to a scope's table.
    pub fn share(&self) -> Self {
        match self {
            Self::Process(table) => Self::Process(table.clone()),
            #[cfg(native)]
            Self::Host(table) => Self::Host(table.clone()),
            Self::Local(_) | Self::Closed => Self::Closed,
        }
    }
}

macro_rules! with_shared_table {
    ($any:expr, $table:ident => $body:expr) => {
        match $any {
            AnyTable::Process($table) => $body,
            #[cfg(native)]
            AnyTable::Host($table) => $body,
            AnyTable::Local(_) | AnyTable::Closed => Err(ScopeError::Closed),
        }
    };
}

macro_rules! with_table {
    ($any:expr, $table:ident => $body:expr) => {
        match $any {
            AnyTable::Local($table) => $body,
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

impl SharedTable for AnyTable {
    fn record_version(&self) -> RecordVersion {
        match self {
            Self::Process(table) => table.record_version(),
            #[cfg(native)]
            Self::Host(table) => table.record_version(),
            Self::Local(_) | Self::Closed => RecordVersion::default(),
        }
    }

    #[inline]
    fn is_current(&mut self, version: RecordVersion) -> bool {
        match self {
            Self::Process(table) => table.is_current(version),
            #[cfg(native)]
            Self::Host(table) => table.is_current(version),
            Self::Local(_) | Self::Closed => false,
        }
    }
}

impl HolderTable for AnyTable {
    #[inline]
    fn update_as_holder<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry, &dyn Holders) -> f64,
        step: impl FnMut(Entry, &dyn Holders) -> (Change, R),
    ) -> Result<R, ScopeError> {
        with_shared_table!(self, table => table.update_as_holder(key, clock, recheck_idle, step))
    }

    fn wake_counter(&mut self) -> Result<Arc<dyn WakeCounter>, ScopeError> {
        with_shared_table!(self, table => table.wake_counter())
    }

    fn is_removed(&mut self) -> Result<bool, ScopeError> {
        with_shared_table!(self, table => table.is_removed())
    }
}
