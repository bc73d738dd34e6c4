//! The in-memory scopes.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use napi::{Error, Result};
use napi_derive::napi;

use super::breaker::BreakerCore;
use super::handles;
use super::limiter::LimiterCore;
use crate::scope::any::{AnyScope, AnyTable};
use crate::scope::clock::host_now;
use crate::scope::error::ScopeError;
use crate::scope::host::HostScope;
use crate::scope::process::ProcessScope;
use crate::scope::steady_clock::SteadyClock;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

impl From<ScopeError> for Error {
    #[cold]
    fn from(error: ScopeError) -> Self {
        Self::from_reason(error.to_string())
    }
}

/// Where a core's state lives, and so which clock it follows.
pub enum Home {
    Unshared(SteadyClock),
    Scope(u64),
}

impl Home {
    pub fn of(scope: Option<&Scope>) -> Self {
        scope.map_or(Self::Unshared(SteadyClock::default()), |scope| Self::Scope(scope.id))
    }

    /// `now` is JS's time. A scope follows it only in tests, and is otherwise given `NaN`.
    #[inline]
    pub fn clock(&mut self, now: f64) -> impl FnMut() -> f64 + use<> {
        let now = match self {
            Self::Unshared(clock) => clock.read(now),
            Self::Scope(_) => now,
        };
        move || if now.is_nan() { host_now() } else { now }
    }

    fn is(&self, scope: &Scope) -> bool {
        matches!(*self, Self::Scope(id) if id == scope.id)
    }
}

#[napi(object)]
pub struct ScopeEntry {
    pub name: String,
    pub kind: String,
}

#[napi]
pub struct Scope {
    id: u64,
    scope: AnyScope,
    closed: bool,
}

#[napi]
impl Scope {
    #[napi(factory)]
    pub fn process(name: String) -> Self {
        Self::new(AnyScope::Process(ProcessScope::open(&name)))
    }

    #[napi(factory, catch_unwind)]
    pub fn host(name: String, directory: Option<String>) -> Result<Self> {
        Ok(Self::new(AnyScope::Host(HostScope::open(&name, directory.as_deref().map(Path::new))?)))
    }

    #[napi]
    pub fn directory(&self) -> Option<String> {
        let AnyScope::Host(scope) = &self.scope else { return None };
        Some(scope.directory().to_string_lossy().into_owned())
    }

    #[napi(catch_unwind)]
    pub fn list(&self) -> Result<Vec<ScopeEntry>> {
        Ok(self
            .open()?
            .contents()?
            .into_iter()
            .map(|(name, kind)| ScopeEntry { name, kind })
            .collect())
    }

    /// Lets go of every table that was opened through this object.
    #[napi]
    pub fn close(&mut self) -> Result<()> {
        self.closed = true;
        handles::for_each(|core: &mut LimiterCore| {
            if core.home.is(self) {
                core.limiter.table = AnyTable::Closed;
            }
        })?;
        handles::for_each(|core: &mut BreakerCore| {
            if let Some(table) = core.breaker.table().filter(|_| core.home.is(self)) {
                *table = AnyTable::Closed;
            }
        })
    }

    #[napi(catch_unwind)]
    pub fn remove(&self) -> Result<()> {
        Ok(self.scope.remove()?)
    }
}

impl Scope {
    fn new(scope: AnyScope) -> Self {
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), scope, closed: false }
    }

    pub fn open(&self) -> Result<&AnyScope> {
        if self.closed { Err(ScopeError::Closed.into()) } else { Ok(&self.scope) }
    }
}
