//! The waiters of one limiter in one thread.

use napi_derive::napi;

use crate::core::wait_queue;
use crate::scope::steady_clock::SteadyClock;

#[napi]
pub struct WaitQueue {
    queue: wait_queue::WaitQueue,
    clock: SteadyClock,
}

#[napi]
impl WaitQueue {
    #[napi(constructor)]
    pub fn new(max_waiters: f64) -> Self {
        Self { queue: wait_queue::WaitQueue::new(max_waiters), clock: SteadyClock::default() }
    }

    /// The waiter's ticket, unless it is turned away.
    #[napi]
    pub fn join(&mut self, lane: f64, timeout_ms: f64, now: f64) -> Option<u32> {
        self.queue.join(lane as u64, self.clock.read(now) + timeout_ms).map(|ticket| ticket as u32)
    }

    /// The ticket that is now first in its lane.
    #[napi]
    pub fn leave(&mut self, ticket: u32) -> Option<u32> {
        self.queue.leave(ticket as usize).map(|ticket| ticket as u32)
    }

    /// A ticket of the lane that cannot wait so long.
    #[napi]
    pub fn postpone(&mut self, lane: f64, wait_ms: f64, now: f64) -> Option<u32> {
        self.queue.postpone(lane as u64, self.clock.read(now) + wait_ms).map(|ticket| ticket as u32)
    }

    #[napi]
    pub fn waiting(&self) -> u32 {
        self.queue.waiting() as u32
    }
}
