//! Rate limiters as a kind of shared state.

pub mod holder_list;
mod memory;
#[cfg_attr(not(native), allow(dead_code))]
mod operating;
#[cfg_attr(not(native), allow(dead_code))]
mod override_table;
mod overrides;
mod records;
#[cfg(native)]
pub mod redis;
mod shared_slots;
pub mod slot_record;
mod spec;
#[cfg(test)]
mod tests;

pub use memory::{Limiter, shape};
#[cfg(native)]
pub use override_table::ListedOverride;
pub use spec::LimiterSpec;

use crate::state::any::AnyTable;
use crate::state::error::ScopeError;
use crate::state::kind::{Placement, StateKind};
use crate::state::local::LocalTable;
use crate::state::table::Shape;

impl StateKind for Limiter<AnyTable> {
    type Spec = LimiterSpec;
    #[cfg(native)]
    type OnRedis = redis::RedisLimiter;

    const PLACEMENT: Placement = Placement::TablePerName { item_prefix: "limiter:" };

    fn shared_shape(spec: &LimiterSpec) -> Shape {
        shape(&spec.kind, &spec.layout(true), spec.max_keys)
    }

    fn holder_words(spec: &LimiterSpec) -> usize {
        if spec.layout(true).has_slots() { holder_list::MAX_HOLDERS } else { 0 }
    }

    fn open_unshared(spec: &LimiterSpec, clock: impl FnMut() -> f64) -> Result<Self, ScopeError> {
        let layout = spec.layout(false);
        let table = LocalTable::new(&shape(&spec.kind, &layout, spec.max_keys));
        Self::new(layout, AnyTable::Local(table), clock)
    }

    fn open_shared(
        spec: &LimiterSpec,
        _: &str,
        table: AnyTable,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        Self::in_scope(spec.layout(true), table, clock)
    }

    fn table_mut(&mut self) -> Option<&mut AnyTable> {
        Some(&mut self.table)
    }

    fn close(&mut self) {
        self.leave_scope();
    }
}
