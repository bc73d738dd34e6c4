//! Circuit breakers as a kind of shared state.

mod memory;
#[cfg(native)]
mod redis;
pub mod votes;

pub use memory::Breaker;
#[cfg(native)]
pub use memory::KIND;
#[cfg(native)]
pub use redis::RedisBreaker;

use crate::core::breaker::Rules;
use crate::state::any::AnyTable;
use crate::state::error::ScopeError;
use crate::state::kind::{Placement, StateKind};
use crate::state::table::Shape;

impl StateKind for Breaker<AnyTable> {
    type Spec = Rules;
    #[cfg(native)]
    type OnRedis = RedisBreaker;

    const PLACEMENT: Placement = Placement::RecordPerName {
        item: "breakers",
        shape: memory::shape,
        name_of: memory::name_of,
    };

    fn shared_shape(_: &Rules) -> Shape {
        memory::shape()
    }

    fn open_unshared(rules: &Rules, _: impl FnMut() -> f64) -> Result<Self, ScopeError> {
        Ok(Self::unshared(*rules))
    }

    fn open_shared(
        rules: &Rules,
        name: &str,
        table: AnyTable,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        Self::shared(*rules, table, name, clock)
    }

    fn table_mut(&mut self) -> Option<&mut AnyTable> {
        self.table()
    }
}
