//! What a kind of state provides in order to live in memory, with or without a scope.

use super::any::AnyTable;
use super::error::ScopeError;

/// Applies a kind's core to a table.
pub trait MemoryDriver: Sized + 'static {
    /// The settings that a user constructs it with.
    type Spec;

    fn open_unshared(spec: &Self::Spec, clock: impl FnMut() -> f64) -> Result<Self, ScopeError>;

    /// The table that it keeps its records in, if it has one.
    fn table_mut(&mut self) -> Option<&mut AnyTable>;

    /// Called when its scope is closed.
    fn close(&mut self) {
        if let Some(table) = self.table_mut() {
            *table = AnyTable::Closed;
        }
    }
}
