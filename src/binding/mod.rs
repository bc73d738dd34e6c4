//! The private interface to `js/`, and the only code that names napi.
//!
//! Classes own state and serve the rare calls. The frequent ones are functions on a handle: see `hot`.
//! JS validates every setting, so no number here is `NaN` or negative unless its comment says so.

// Only napi's registration, which a test build leaves out, uses the exports.
#![cfg_attr(test, allow(dead_code))]

mod backoff;
mod breaker;
mod bulkhead;
mod cache;
mod chaos;
mod handles;
mod hedging;
mod hot;
mod limiter;
mod redis;
mod retry;
mod scope;
mod wait_queue;
