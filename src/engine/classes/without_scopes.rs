//! Takes the place of `memory_scope.rs` in WebAssembly, where no scope can be made and all state is unshared.

use super::in_memory::InMemory;
use crate::engine::protocol::class::{Text, class};
use crate::engine::protocol::error::Result;
use crate::engine::protocol::handles::{Handle, Object};
use crate::state::memory_driver::MemoryDriver;

class! { MemoryScopeCore {} }

pub enum MemoryScopeCore {}

impl Object for MemoryScopeCore {}

impl<K: MemoryDriver> InMemory<K> {
    pub fn open(
        _: Option<Handle<MemoryScopeCore>>,
        _: Text,
        spec: &K::Spec,
        now: Option<f64>,
    ) -> Result<Self> {
        Self::unshared(spec, now)
    }
}
