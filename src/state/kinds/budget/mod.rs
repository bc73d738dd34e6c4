//! Retry budgets as a kind of shared state.
//!
//! A budget's name is apart from every other kind's. Sharers with different windows cannot use each
//! other's buckets, so a name has a record for each length of window.

mod memory;
mod redis;

pub use memory::{Budget, record_key};
pub use redis::KIND;
#[cfg(test)]
pub use redis::RedisBudget;
