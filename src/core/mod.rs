//! The decisions, as state machines with no napi, clock or I/O. Times are milliseconds.

pub mod adaptive_limit;
pub mod backoff;
pub mod breaker;
mod buckets;
pub mod budget;
pub mod bulkhead;
pub mod cache;
pub mod chaos;
mod fifo;
pub mod hedging;
pub mod limiter;
pub mod line;
pub mod percentile;
pub mod random_state;
pub mod retry;
pub mod shedding;
pub mod throttle;
pub mod wait_queue;

#[cfg(test)]
pub mod seeded;

/// Names a waiter. Ids are small, so that JS can index an array with them. An id is reused once the
/// queue's owner knows that its waiter is done.
pub type WaiterId = usize;

/// A time as an integer that sorts in the same order, for use as a key. A negative time counts as
/// 0.
pub fn time_key(time: f64) -> u64 {
    time.max(0.0).abs().to_bits()
}
