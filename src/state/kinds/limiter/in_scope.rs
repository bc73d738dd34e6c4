//! How a limiter joins a process's or a host's scope, and leaves it.

use std::sync::Arc;

use super::holder_list::MAX_HOLDERS;
use super::redis::RedisLimiter;
use super::{Limiter, LimiterSpec, SharedSlots, shape};
use crate::core::limiter::RecordLayout;
use crate::state::any::AnyTable;
use crate::state::any_scope::AnyScope;
use crate::state::error::ScopeError;
use crate::state::holders::WakeCounter;
use crate::state::kind::{Placement, StateKind};
use crate::state::table::Shape;

impl StateKind for Limiter<AnyTable> {
    type OnRedis = RedisLimiter;

    const PLACEMENT: Placement = Placement::TablePerName { item_prefix: "limiter:" };

    fn shared_shape(spec: &LimiterSpec) -> Shape {
        shape(&spec.kind, &spec.layout(true), spec.max_keys)
    }

    fn holder_words(spec: &LimiterSpec) -> usize {
        if spec.layout(true).has_slots() { MAX_HOLDERS } else { 0 }
    }

    fn open_shared(
        spec: &LimiterSpec,
        _: &str,
        table: AnyTable,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        Self::in_scope(spec.layout(true), table, clock)
    }

    fn open_other_tables(
        &mut self,
        spec: &LimiterSpec,
        name: &str,
        scope: &AnyScope,
    ) -> Result<(), ScopeError> {
        self.follow_overrides(scope.clone(), name, &spec.kind)
    }
}

impl Limiter<AnyTable> {
    /// `table` is a scope's.
    pub fn in_scope(
        layout: RecordLayout,
        table: AnyTable,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        let slots = layout.has_slots().then(|| SharedSlots::new(&layout, table.share()).into());
        Self::with_slots(layout, table, slots, clock).map(Self::among_other_windows)
    }

    /// Afterwards, only the release of a lease that holds slots reaches the scope.
    pub fn leave_scope(&mut self) {
        (self.table, self.overrides.table) = (AnyTable::Closed, None);
        if let Some(slots) = &mut self.slots {
            slots.close();
        }
    }

    /// The counter that is raised when this limiter's waiters should ask again. Fails unless the limiter
    /// has slots and its scope is open.
    pub fn wake_counter(&mut self) -> Result<Arc<dyn WakeCounter>, ScopeError> {
        self.slots.as_mut().ok_or(ScopeError::Closed)?.wake_counter()
    }
}
