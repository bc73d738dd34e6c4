//! A process's or a host's scope behind one type, and what only the tables of a scope can do.

use std::sync::Arc;

use super::any::AnyTable;
use super::error::ScopeError;
use super::holders::{HolderTable, Holders, WakeCounter};
use super::host::HostScope;
use super::process::ProcessScope;
use super::table::{Change, Entry, Key, RecordVersion, Shape, SharedTable};

/// Names with their kinds, in no order and perhaps repeated. On a host, each step may open a file.
pub type Listing = Box<dyn Iterator<Item = Result<(String, String), ScopeError>>>;

#[derive(Clone)]
pub enum AnyScope {
    Process(ProcessScope),
    Host(HostScope),
}

impl AnyScope {
    pub fn table(&self, item: &str, shape: &Shape) -> Result<AnyTable, ScopeError> {
        match self {
            Self::Process(scope) => scope.table(item, shape).map(AnyTable::Process),
            Self::Host(scope) => scope.table(item, shape).map(AnyTable::Host),
        }
    }

    /// Like `table`. A host reserves space for `first_keys` only, and the table grows for the others.
    pub fn growing_table(
        &self,
        item: &str,
        shape: &Shape,
        first_keys: usize,
    ) -> Result<AnyTable, ScopeError> {
        // The shape that creates a file decides its size.
        let _created = self.table(item, &Shape { max_keys: first_keys, ..shape.clone() })?;
        self.table(item, shape)
    }

    /// Opens the item's table, if there is one, with the shape that it has.
    pub fn existing_table(&self, item: &str) -> Result<Option<AnyTable>, ScopeError> {
        self.shape_of(item)?.map(|shape| self.table(item, &shape)).transpose()
    }

    /// The kind of the item's table, if it has one.
    pub fn kind_of(&self, item: &str) -> Result<Option<String>, ScopeError> {
        Ok(self.shape_of(item)?.map(|shape| shape.kind))
    }

    fn shape_of(&self, item: &str) -> Result<Option<Shape>, ScopeError> {
        match self {
            Self::Process(scope) => Ok(scope.shape_of(item)),
            Self::Host(scope) => scope.shape_of(item),
        }
    }

    /// Each table's item and kind.
    pub fn tables(&self) -> Result<Listing, ScopeError> {
        Ok(match self {
            Self::Process(scope) => Box::new(scope.list().into_iter().map(Ok)),
            Self::Host(scope) => Box::new(scope.tables()?),
        })
    }

    pub fn remove(&self) -> Result<(), ScopeError> {
        match self {
            Self::Process(scope) => scope.remove(),
            Self::Host(scope) => scope.remove()?,
        }
        Ok(())
    }
}

impl AnyTable {
    /// Another handle to a scope's table.
    pub fn share(&self) -> Self {
        match self {
            Self::Process(table) => Self::Process(table.clone()),
            Self::Host(table) => Self::Host(table.clone()),
            Self::Local(_) | Self::Closed => Self::Closed,
        }
    }
}

macro_rules! with_shared_table {
    ($any:expr, $table:ident => $body:expr) => {
        match $any {
            AnyTable::Process($table) => $body,
            AnyTable::Host($table) => $body,
            AnyTable::Local(_) | AnyTable::Closed => Err(ScopeError::Closed),
        }
    };
}

impl SharedTable for AnyTable {
    fn record_version(&self) -> RecordVersion {
        match self {
            Self::Process(table) => table.record_version(),
            Self::Host(table) => table.record_version(),
            Self::Local(_) | Self::Closed => RecordVersion::default(),
        }
    }

    #[inline]
    fn is_current(&mut self, version: RecordVersion) -> bool {
        match self {
            Self::Process(table) => table.is_current(version),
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
