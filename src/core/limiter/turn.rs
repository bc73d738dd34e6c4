//! Keeps one thread or process from starving another's waiters.
//!
//! Each thread queues its own waiters, and only the first of them competes for the turn. Among the
//! first waiters of all threads, the one that was refused earliest holds the *turn*. Every other
//! caller is refused until the holder is served. A holder that dies loses the turn `GRACE_MS` after
//! it should have asked again.
//!
//! A waiter with a higher priority counts as having been refused long before any with a lower one. So
//! priorities need no place of their own in the record, and every release honours them.

use bytemuck::{Pod, Zeroable};

use super::refusal::{Reason, Shortfall};

/// A waiter on shared state asks this often, unless its thread waits for very many keys. Asking
/// renews its turn, and lets it notice another thread's reset or change of settings.
pub const RENEW_MS: f64 = 1000.0;

/// `RENEW_MS` for a limiter with slots, whose waiters must also notice within a second that a sharer has
/// died, even one that held the turn.
pub const SLOT_RENEW_MS: f64 = 300.0;

/// How much earlier each step of priority counts. It is longer than any wait.
pub const PRIORITY_STEP_MS: f64 = 1e9;

/// Between sharers, priorities beyond this are equal, so that times stay exact to 2 microseconds.
pub const MAX_PRIORITY: f64 = 1e4;

/// A caller that does not wait counts as arriving this late, behind every waiter of its priority.
pub const NEWCOMER_DELAY_MS: f64 = 60_000.0;

#[inline]
pub fn head_start_ms(priority: f64) -> f64 {
    priority.clamp(-MAX_PRIORITY, MAX_PRIORITY) * PRIORITY_STEP_MS
}

/// How late a holder's timer may be.
pub const GRACE_MS: f64 = 100.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Turn {
    /// When the holder was first refused, less its head start. This also identifies it.
    since: f64,
    /// When the holder will ask again, or 0 if there is no holder.
    due: f64,
}

impl Turn {
    /// Refuses a caller that arrived after a live holder.
    #[inline]
    pub fn blocks(&self, since: f64, now: f64) -> Option<Shortfall> {
        (self.is_held() && self.since < since && now < self.due + GRACE_MS)
            .then(|| Shortfall::of(self.due - now).because(Reason::Queue))
    }

    #[inline]
    pub fn is_held(&self) -> bool {
        self.due > 0.0
    }

    pub fn claim(&mut self, since: f64, asks_again_in_ms: f64, now: f64) {
        *self = Self { since, due: now + asks_again_in_ms };
    }

    /// Frees the turn and returns true, if the waiter first refused at `since` holds it.
    pub fn give_up(&mut self, since: f64) -> bool {
        let held = self.is_held() && self.since == since;
        if held {
            *self = Self::zeroed();
        }
        held
    }
}
