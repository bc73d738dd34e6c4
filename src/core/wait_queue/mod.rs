//! A limiter's waiters in one thread: a queue for each key, and one timer for them all.
//!
//! The queue decides who is asked for and when, and who has waited too long. Its owner carries out the
//! steps that it gives, and brings back the limiter's answers. Each key has at most one ask in flight.

mod asks;
mod pacing;
mod queue;
mod renewals;
mod reservations;
mod step;
#[cfg(test)]
mod tests;
mod timer;

pub use pacing::{Pacing, RoundTrip};
pub use queue::{Newcomer, QueueOptions, WaitQueue};
pub use step::{KeyId, Step};
