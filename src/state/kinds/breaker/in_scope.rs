//! How a scope holds circuit breakers.

use super::{Breaker, RedisBreaker, memory};
use crate::core::breaker::Rules;
use crate::state::any::AnyTable;
use crate::state::error::ScopeError;
use crate::state::kind::{Placement, StateKind};
use crate::state::table::Shape;

impl StateKind for Breaker<AnyTable> {
    type OnRedis = RedisBreaker;

    const PLACEMENT: Placement = Placement::RecordPerName {
        item: "breakers",
        shape: memory::shape,
        name_of: memory::name_of,
    };

    fn shared_shape(_: &Rules) -> Shape {
        memory::shape()
    }

    fn open_shared(
        rules: &Rules,
        name: &str,
        table: AnyTable,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        Self::shared(*rules, table, name, clock)
    }
}
