//! The decisions, as state machines with no napi, clock or I/O. Times are milliseconds.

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
pub mod retry;
pub mod wait_queue;

#[cfg(test)]
pub mod seeded;

/// Orders times that are not negative, since their bits order as they do.
pub fn time_key(time: f64) -> u64 {
    time.max(0.0).abs().to_bits()
}
