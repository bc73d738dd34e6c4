//! What the limiters and breakers of one scope share, on the thread that owns it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use super::link::{Call, Lane, Link, Reply};
use crate::scope::clock::host_now;
use crate::scope::error::ScopeError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhenUnavailable {
    /// Limiters go on with this share of their limits, and breakers from their last known state.
    Local {
        share: f64,
    },
    Reject,
    Allow,
}

#[derive(Debug, thiserror::Error)]
pub enum RedisError {
    #[error("Redis is unavailable")]
    Unavailable,
    #[error(transparent)]
    Scope(#[from] ScopeError),
}

#[derive(Debug, PartialEq)]
pub enum Asked<T> {
    Answered(T),
    /// The answer comes as an event with this id.
    Sent(u32),
}

pub struct Client {
    pub link: Arc<Link>,
    pub when_unavailable: WhenUnavailable,
    /// How long an answer from Redis may stand in for the next.
    pub max_staleness_ms: f64,
    /// As the owner has been told, so that no call is decided without Redis before that.
    pub lost: Cell<bool>,
    pub closed: Cell<bool>,
    /// Calls that were submitted and have not come back.
    pub unsettled: Cell<usize>,
    pub last_id: Cell<u32>,
}

impl Client {
    pub fn check_open(&self) -> Result<(), ScopeError> {
        if self.closed.get() { Err(ScopeError::Closed) } else { Ok(()) }
    }

    pub fn is_down(&self, lane: &Lane) -> bool {
        self.lost.get() && self.link.is_down(lane)
    }

    /// A call that nobody waits for.
    pub fn call(&self, operation: u8, operands: Vec<f64>, test_time: f64) -> Call {
        let deadline = host_now() + self.link.timeout.as_secs_f64() * 1e3;
        Call { id: None, record: None, test_time, operation, operands, deadline }
    }

    pub fn send(&self, lane: &Arc<Lane>, call: Call) {
        self.unsettled.update(|count| count + 1);
        self.link.submit(lane, call);
    }

    pub fn send_awaited<T>(&self, lane: &Arc<Lane>, call: Call) -> Asked<T> {
        // Ids stay small integers for V8.
        self.last_id.update(|id| (id + 1) % (1 << 30));
        self.send(lane, Call { id: Some(self.last_id.get()), ..call });
        Asked::Sent(self.last_id.get())
    }

    /// True if the call had not been sent, and so never is.
    pub fn withdraw(&self, lane: &Lane, id: u32) -> bool {
        let withdrawn = lane.withdraw(id);
        self.unsettled.update(|count| count - usize::from(withdrawn));
        withdrawn
    }
}

/// The clock of a name's server, carried on from its last reply by the host's.
pub struct ServerClock {
    offset_ms: f64,
}

impl Default for ServerClock {
    /// The wall clock stands in until there is a reply, so that an outage from the start has a time.
    fn default() -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { offset_ms: wall.as_secs_f64() * 1e3 - host_now() }
    }
}

impl ServerClock {
    pub fn now(&self, test_time: f64) -> f64 {
        if test_time.is_nan() { host_now() + self.offset_ms } else { test_time }
    }

    /// When the script decided that call.
    pub fn read(&mut self, reply: &Reply, call: &Call) -> f64 {
        self.offset_ms = reply.offset_ms;
        if call.test_time.is_nan() { reply.server_now } else { call.test_time }
    }
}
