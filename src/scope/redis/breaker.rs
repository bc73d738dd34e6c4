//! A breaker whose circuit is in Redis. A recent copy answers what would not change its state.

use std::rc::Rc;
use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice, try_pod_read_unaligned, zeroed_box};

use super::client::{Asked, Client, RedisError, ServerClock, WhenUnavailable};
use super::link::{Call, Lane, Reply, Subject};
use super::script::Script;
use crate::core::breaker::{
    Circuit, Counting, Outcome, Reading, Request, Rules, Snapshot, Span, State,
};
use crate::scope::breaker::KIND;

/// With this many calls on their way, successes wait too, so that they cannot outrun the server.
const MAX_UNSETTLED: usize = 1024;

pub struct RedisBreaker {
    client: Rc<Client>,
    pub lane: Arc<Lane>,
    rules: Rules,
    clock: ServerClock,
    /// As last seen, with the successes that have been sent since. In an outage it goes on alone.
    circuit: Box<Circuit>,
    seen_at: f64,
    unsettled: usize,
    /// Those of them that set the state outright, which no later call may overtake.
    unsettled_orders: usize,
    /// Those that report a failure, whose run a later success must end.
    unsettled_failures: usize,
}

impl RedisBreaker {
    /// The constants are as `lua/breaker.lua` reads them.
    pub(super) fn subject(control: Vec<u8>, rules: &Rules) -> Subject {
        let (counting, duration_ms) = match rules.counting {
            Counting::Consecutive => (0.0, 0.0),
            Counting::Fixed { duration_ms } => (1.0, duration_ms),
            Counting::Rolling { duration_ms } => (2.0, duration_ms),
        };
        let Rules { failure_threshold, break_ms, success_threshold, max_probes, .. } = *rules;
        let mut numbers = vec![failure_threshold, counting, duration_ms, break_ms];
        numbers.extend([success_threshold, max_probes, rules.probe_timeout_ms]);
        numbers.extend(rules.rate.map_or([0.0; 6], |rate| {
            let (by, span) = match rate.span {
                Span::Ms(window_ms) => (1.0, window_ms),
                Span::Calls(size) => (2.0, size as f64),
            };
            let (failures, slow_calls) = (rate.failure_threshold, rate.slow_threshold);
            [by, span, rate.minimum_calls, failures, slow_calls, rate.slower_than_ms]
        }));
        Subject { control, kind: KIND.into(), constants: cast_slice(&numbers).to_vec() }
    }

    pub(super) fn new(client: Rc<Client>, subject: Subject, rules: Rules) -> Self {
        Self {
            client,
            lane: Lane::new(subject, Script::breaker()),
            rules,
            clock: ServerClock::default(),
            circuit: zeroed_box(),
            seen_at: f64::NEG_INFINITY,
            unsettled: 0,
            unsettled_orders: 0,
            unsettled_failures: 0,
        }
    }

    /// As last seen.
    pub fn snapshot(&self, test_time: f64) -> Snapshot {
        self.circuit.snapshot(&self.rules, self.clock.now(test_time))
    }

    pub fn ask(&mut self, request: Request, test_time: f64) -> Result<Asked<Reading>, RedisError> {
        self.client.check_open()?;
        if self.client.is_down(&self.lane) {
            return self.decide_alone(request, test_time).map(Asked::Answered);
        }
        if let Some(reading) = self.answer_from_copy(request, test_time) {
            return Ok(Asked::Answered(reading));
        }
        let call = self.call(request, test_time);
        Ok(self.client.send_awaited(&self.lane, call))
    }

    /// Only an admission may be cancelled.
    pub fn cancel(&mut self, id: u32) -> bool {
        let withdrawn = self.client.withdraw(&self.lane, id);
        self.unsettled -= usize::from(withdrawn);
        withdrawn
    }

    /// Takes the circuit as a batch found it. Each of its calls is then settled in turn.
    pub(super) fn receive(&mut self, found: &[u8]) -> Option<()> {
        *self.circuit = try_pod_read_unaligned(found).ok()?;
        Some(())
    }

    /// `reply` is `None` if Redis did not decide the call.
    pub(super) fn settle(
        &mut self,
        call: &Call,
        reply: Option<&Reply>,
    ) -> Result<Reading, RedisError> {
        let request = self.strike_off(call);
        let Some(reply) = reply else {
            // A success that nobody waited for is in the copy already.
            let request = if call.id.is_some() { request } else { Request::Read };
            return self.decide_alone(request, call.test_time);
        };
        self.seen_at = self.clock.read(reply, call);
        Ok(self.circuit.answer(&self.rules, request, false, self.seen_at))
    }

    fn strike_off(&mut self, call: &Call) -> Request {
        let request = Request::from_numbers(call.operation, call.operands[0], call.operands[1]);
        self.unsettled -= 1;
        self.unsettled_orders -= usize::from(is_order(request));
        self.unsettled_failures -= usize::from(is_failure(request));
        request
    }

    fn answer_from_copy(&mut self, request: Request, test_time: f64) -> Option<Reading> {
        let (now, limit_ms) = (self.clock.now(test_time), self.client.max_staleness_ms);
        let age_ms = (now - self.seen_at).abs();
        if limit_ms == 0.0 || self.unsettled_orders > 0 {
            return None;
        }
        let mut copy = *self.circuit;
        let reading = copy.answer(&self.rules, request, false, now);
        let unchanged = bytes_of(&copy) == bytes_of(&*self.circuit);
        let to_send = match request {
            // Asking again at half the limit keeps steady traffic from ever waiting.
            Request::Admit if unchanged && age_ms < limit_ms => {
                (age_ms >= limit_ms / 2.0 && self.unsettled == 0).then_some(Request::Read)
            }
            Request::Record { outcome: Outcome::Success | Outcome::Ignored, .. }
                if (reading.before, reading.state) == (State::Closed, State::Closed)
                    && self.unsettled < MAX_UNSETTLED =>
            {
                *self.circuit = copy;
                let idle = unchanged && age_ms < limit_ms && self.unsettled_failures == 0;
                (!idle).then_some(request)
            }
            _ => return None,
        };
        if let Some(request) = to_send {
            let call = self.call(request, test_time);
            self.client.send(&self.lane, call);
        }
        Some(reading)
    }

    fn decide_alone(&mut self, request: Request, test_time: f64) -> Result<Reading, RedisError> {
        let now = self.clock.now(test_time);
        self.seen_at = f64::NEG_INFINITY;
        match (self.client.when_unavailable, request) {
            // These are meant for every sharer, so the caller must learn that they reached none.
            (_, Request::Enter(_) | Request::Restart(_)) => Err(RedisError::Unavailable),
            (WhenUnavailable::Local { .. }, _) => {
                Ok(self.circuit.answer(&self.rules, request, false, now))
            }
            (WhenUnavailable::Reject, Request::Admit) => Err(RedisError::Unavailable),
            (WhenUnavailable::Reject | WhenUnavailable::Allow, _) => {
                let reading = self.circuit.answer(&self.rules, Request::Read, true, now);
                Ok(Reading { deferred: None, refusal_ms: None, ..reading })
            }
        }
    }

    fn call(&mut self, request: Request, test_time: f64) -> Call {
        self.unsettled += 1;
        self.unsettled_orders += usize::from(is_order(request));
        self.unsettled_failures += usize::from(is_failure(request));
        let (code, subject, ms) = request.to_numbers();
        self.client.call(code, vec![subject, ms], test_time)
    }
}

fn is_order(request: Request) -> bool {
    matches!(request, Request::Enter(_) | Request::Restart(_) | Request::SetBreak { .. })
}

fn is_failure(request: Request) -> bool {
    matches!(request, Request::Record { outcome: Outcome::Failure, .. })
}
