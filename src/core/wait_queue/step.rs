//! What a queue tells its owner.

use std::rc::Rc;

use crate::core::WaiterId;
use crate::core::limiter::Shortfall;

/// Names a key's queue. The owner never uses a number for two queues.
pub type KeyId = u64;

/// What the owner must do next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// `charged_at` is on the store's clock.
    Grant {
        id: WaiterId,
        charged_at: f64,
    },
    Refuse(WaiterId, Shortfall),
    /// Reject the waiter with the error that made the owner call `fail`.
    Fail(WaiterId),
    /// Pass `begin_ask` to the store, and its answer to `finish_ask`.
    Ask(KeyId),
    GiveUpTurn {
        key: KeyId,
        since: f64,
    },
    /// Slots were granted to a waiter that has left, and must be freed.
    FreeSlots {
        key: KeyId,
        charged_at: f64,
        costs: Rc<[f64]>,
    },
    /// The key has no more waiters, and its number is void.
    Forget(KeyId),
    /// Replace the timer with one of this length, which may be infinite. No step follows.
    SetTimer {
        ms: f64,
    },
}
