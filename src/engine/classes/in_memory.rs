//! State of any kind in this machine's memory: unshared, or in a process's or a host's scope.

use crate::engine::protocol::error::Result;
use crate::engine::protocol::handles::Object;
use crate::state::any::AnyTable;
use crate::state::memory_driver::MemoryDriver;
use crate::state::steady_clock::SteadyClock;

/// Where state lives, and so which clock it follows.
pub enum StateLocation {
    Unshared(SteadyClock),
    Scope { id: u64 },
}

impl StateLocation {
    /// The clock for one operation. Without a `now`, it is the host's.
    #[inline]
    pub fn clock(&mut self, now: Option<f64>) -> impl FnMut() -> f64 + use<> {
        let now = match self {
            Self::Unshared(clock) => Some(clock.read_if_given(now)),
            Self::Scope { .. } => now,
        };
        #[cfg(native)]
        return move || now.unwrap_or_else(crate::state::clock::host_now);
        #[cfg(not(native))]
        return move || now.unwrap_or_default();
    }
}

pub struct InMemory<K> {
    pub state: K,
    pub location: StateLocation,
}

impl<K: MemoryDriver> InMemory<K> {
    pub fn unshared(spec: &K::Spec, now: Option<f64>) -> Result<Self> {
        let mut location = StateLocation::Unshared(SteadyClock::default());
        Ok(Self { state: K::open_unshared(spec, location.clock(now))?, location })
    }
}

impl<K: MemoryDriver> Object for InMemory<K> {
    /// A shared table outlives the object, so collecting the object would free nothing.
    #[inline]
    fn heap_bytes(&mut self) -> usize {
        match self.state.table_mut() {
            Some(AnyTable::Local(table)) => table.bytes(),
            _ => 0,
        }
    }

    fn scope_id(&self) -> Option<u64> {
        match self.location {
            StateLocation::Scope { id } => Some(id),
            StateLocation::Unshared(_) => None,
        }
    }

    fn on_scope_closed(&mut self) {
        self.state.close();
    }
}
