//! Rate limiters as a kind of shared state.

#[cfg(native)]
pub mod holder_list;
#[cfg(native)]
mod in_scope;
mod memory;
#[cfg(native)]
mod operating;
mod override_source;
#[cfg(native)]
mod override_table;
mod records;
#[cfg(native)]
pub mod redis;
#[cfg(native)]
mod shared_slots;
#[cfg(native)]
pub mod slot_record;
mod spec;
#[cfg(test)]
mod tests;
#[cfg(not(native))]
mod without_scopes;

pub use memory::{Limiter, shape};
#[cfg(native)]
pub use override_table::ListedOverride;
pub use spec::LimiterSpec;
#[cfg(not(native))]
use without_scopes::{OverrideTable, SharedSlots};
#[cfg(native)]
use {override_table::OverrideTable, shared_slots::SharedSlots};

use crate::state::any::AnyTable;
use crate::state::error::ScopeError;
use crate::state::local::LocalTable;
use crate::state::memory_driver::MemoryDriver;

impl MemoryDriver for Limiter<AnyTable> {
    type Spec = LimiterSpec;

    fn open_unshared(spec: &LimiterSpec, clock: impl FnMut() -> f64) -> Result<Self, ScopeError> {
        let layout = spec.layout(false);
        let table = LocalTable::new(&shape(&spec.kind, &layout, spec.max_keys));
        Self::new(layout, AnyTable::Local(table), clock)
    }

    fn table_mut(&mut self) -> Option<&mut AnyTable> {
        Some(&mut self.table)
    }

    #[cfg(native)]
    fn close(&mut self) {
        self.leave_scope();
    }
}
