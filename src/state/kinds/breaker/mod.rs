//! Circuit breakers as a kind of shared state.

#[cfg(native)]
mod in_scope;
#[cfg_attr(not(native), allow(dead_code))]
mod memory;
#[cfg(native)]
mod redis;
#[cfg(native)]
pub mod votes;

pub use memory::Breaker;
#[cfg(native)]
pub use {memory::KIND, redis::RedisBreaker};

use crate::core::breaker::Rules;
use crate::state::any::AnyTable;
use crate::state::error::ScopeError;
use crate::state::memory_driver::MemoryDriver;

impl MemoryDriver for Breaker<AnyTable> {
    type Spec = Rules;

    fn open_unshared(rules: &Rules, _: impl FnMut() -> f64) -> Result<Self, ScopeError> {
        Ok(Self::unshared(*rules))
    }

    fn table_mut(&mut self) -> Option<&mut AnyTable> {
        self.table()
    }
}
