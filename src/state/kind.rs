//! What a kind of shared state provides, so that every scope can hold it.

use super::any::AnyTable;
use super::any_scope::AnyScope;
use super::error::ScopeError;
use super::memory_driver::MemoryDriver;
use super::redis::RedisDriver;
use super::table::Shape;

/// How the names of one kind map to the tables of an in-memory scope. An *item* is the name of
/// a table. Items are stored, so they must never change.
#[derive(Clone, Copy)]
pub enum Placement {
    /// Each name has a table, whose item is the name behind this prefix.
    TablePerName { item_prefix: &'static str },
    /// All names share one table, in which each is a key.
    RecordPerName { item: &'static str, shape: fn() -> Shape, name_of: fn(&[u64]) -> String },
}

/// Implemented by a kind's in-memory driver.
pub trait StateKind: MemoryDriver {
    /// The driver that takes its place in a Redis scope.
    type OnRedis: RedisDriver<Spec = Self::Spec>;

    const PLACEMENT: Placement;

    /// The shape of the table that holds it in a scope.
    fn shared_shape(spec: &Self::Spec) -> Shape;

    /// The words that each record has on a host beyond `shared_shape`, to list its holders.
    fn holder_words(_spec: &Self::Spec) -> usize {
        0
    }

    /// `table` has the `shared_shape` of `spec`.
    fn open_shared(
        spec: &Self::Spec,
        name: &str,
        table: AnyTable,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError>;

    /// Called after `open_shared`, for a kind that keeps more than one table for a name.
    fn open_other_tables(
        &mut self,
        _spec: &Self::Spec,
        _name: &str,
        _scope: &AnyScope,
    ) -> Result<(), ScopeError> {
        Ok(())
    }
}
