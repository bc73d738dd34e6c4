//! The in-memory scopes and their tables, each behind one type.

use super::error::ScopeError;
use super::host::{HostScope, HostTable};
use super::local::LocalTable;
use super::process::{ProcessScope, ProcessTable};
use super::table::{Change, Entry, Key, Shape, SharedTable, Stamp, Table};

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

    pub fn holds(&self, item: &str) -> Result<Option<String>, ScopeError> {
        match self {
            Self::Process(scope) => Ok(scope.holds(item)),
            Self::Host(scope) => scope.holds(item),
        }
    }

    pub fn list(&self) -> Result<Vec<(String, String)>, ScopeError> {
        match self {
            Self::Process(scope) => Ok(scope.list()),
            Self::Host(scope) => scope.list(),
        }
    }

    pub fn remove(&self) -> Result<(), ScopeError> {
        match self {
            Self::Process(scope) => scope.remove(),
            Self::Host(scope) => scope.remove()?,
        }
        Ok(())
    }
}

pub enum AnyTable {
    Local(LocalTable),
    Process(ProcessTable),
    Host(HostTable),
    /// What is left of a table whose scope was closed.
    Closed,
}

macro_rules! with_table {
    ($any:expr, $table:ident => $body:expr) => {
        match $any {
            AnyTable::Local($table) => $body,
            AnyTable::Process($table) => $body,
            AnyTable::Host($table) => $body,
            AnyTable::Closed => Err(ScopeError::Closed),
        }
    };
}

impl Table for AnyTable {
    #[inline]
    fn update<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        with_table!(self, table => table.update(key, clock, step))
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

    fn visit(&mut self, visitor: impl FnMut(&[u64])) -> Result<(), ScopeError> {
        with_table!(self, table => table.visit(visitor))
    }
}

impl SharedTable for AnyTable {
    fn stamp(&self) -> Stamp {
        match self {
            Self::Process(table) => table.stamp(),
            Self::Host(table) => table.stamp(),
            Self::Local(_) | Self::Closed => Stamp::default(),
        }
    }

    #[inline]
    fn is_current(&mut self, stamp: Stamp) -> bool {
        match self {
            Self::Process(table) => table.is_current(stamp),
            Self::Host(table) => table.is_current(stamp),
            Self::Local(_) | Self::Closed => false,
        }
    }
}
