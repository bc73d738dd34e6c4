//! One class for each core, and for each driver of shared state.
//!
//! JS validates every setting, so no number here is `NaN` or negative unless its comment says so. A `now`
//! is JS's time in milliseconds. Shared state gets one only in tests, and otherwise has its own clock.

pub mod backoff;
pub mod breaker;
pub mod budget;
pub mod bulkhead;
pub mod cache;
pub mod chaos;
pub mod hedging;
pub mod in_memory;
pub mod limiter;
pub mod limiter_types;
#[cfg_attr(not(native), path = "without_scopes.rs")]
pub mod memory_scope;
#[cfg(native)]
pub mod redis_breaker;
#[cfg(native)]
pub mod redis_budget;
#[cfg(native)]
pub mod redis_limiter;
#[cfg(native)]
pub mod redis_scope;
#[cfg(native)]
pub mod redis_votes;
pub mod retry;
#[cfg(native)]
pub mod shared_budget;
pub mod shedding;
pub mod throttle;
#[cfg(native)]
pub mod votes;
pub mod wait_queue;
