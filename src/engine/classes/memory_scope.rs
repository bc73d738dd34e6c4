//! A process's or a host's scope, and how state is opened in one.

use std::sync::atomic::{AtomicU64, Ordering};

use super::in_memory::{InMemory, StateLocation};
use crate::engine::protocol::class::{Text, class};
use crate::engine::protocol::error::Result;
use crate::engine::protocol::handles::{self, Handle, Object};
use crate::state::any_scope::AnyScope;
use crate::state::catalog::Catalog;
use crate::state::error::ScopeError;
use crate::state::kind::StateKind;
use crate::state::kinds::PLACEMENTS;

static NEXT_SCOPE_ID: AtomicU64 = AtomicU64::new(0);

class! {
    /// A process's or a host's scope.
    MemoryScopeCore {
        /// Deletes the scope's state, for every sharer.
        fn remove();
    }
}

pub struct MemoryScopeCore {
    id: u64,
    catalog: Catalog,
    is_closed: bool,
}

impl Object for MemoryScopeCore {}

impl MemoryScopeCore {
    pub fn insert(scope: AnyScope) -> Result<Handle<Self>> {
        let id = NEXT_SCOPE_ID.fetch_add(1, Ordering::Relaxed);
        Handle::insert(Self {
            id,
            catalog: Catalog { scope, placements: PLACEMENTS },
            is_closed: false,
        })
    }

    /// Lets go of every table that was opened through that scope.
    pub fn close(scope: &Handle<Self>) -> Result<()> {
        handles::announce_closed_scope(scope.with(|scope| {
            scope.is_closed = true;
            Ok(scope.id)
        })?)
    }

    /// Fails once the scope is closed.
    pub fn catalog(&self) -> Result<&Catalog> {
        if self.is_closed { Err(ScopeError::Closed.into()) } else { Ok(&self.catalog) }
    }

    fn remove(&self) -> Result<()> {
        Ok(self.catalog.scope.remove()?)
    }
}

impl<K: StateKind> InMemory<K> {
    /// With no scope, the state is unshared and `name` is not used.
    pub fn open(
        scope: Option<Handle<MemoryScopeCore>>,
        name: Text,
        spec: &K::Spec,
        now: Option<f64>,
    ) -> Result<Self> {
        let Some(scope) = scope else { return Self::unshared(spec, now) };
        scope.with(|scope| {
            let mut location = StateLocation::Scope { id: scope.id };
            let state = scope.catalog()?.open(&name.to_utf8(), spec, location.clock(now))?;
            Ok(Self { state, location })
        })
    }
}
