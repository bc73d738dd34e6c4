//! A budget in Redis. First attempts are counted here, and reach Redis with the next request of any sort.

use std::rc::Rc;
use std::sync::Arc;

use bytemuck::{bytes_of, try_pod_read_unaligned};

use crate::core::budget::{Attempts, Report, Rules};
use crate::state::error::ScopeError;
use crate::state::redis::script::{BUCKETS, Script, declare_codes};
use crate::state::redis::{
    BatchQueue, Client, RedisDriver, RedisError, RedisRequest, Reply, ScriptTarget, ServerClock,
    Submitted, WhenUnavailable, keys,
};

pub const KIND: &str = "retryBudget";

#[derive(Clone, Copy, strum::VariantNames)]
enum Operation {
    Report,
    /// Reports, and then counts a retry if one is allowed.
    Withdraw,
}

pub struct RedisBudget {
    client: Rc<Client>,
    queue: Arc<BatchQueue>,
    rules: Rules,
    clock: ServerClock,
    /// Every sharer's attempts, as last seen.
    seen: Attempts,
    seen_at: f64,
    /// This sharer's attempts alone, for an outage.
    own: Attempts,
    /// First attempts that have not been sent, and the time of the oldest.
    unsent: f64,
    unsent_since: f64,
    /// The sums of the reports in flight, which `seen` lacks.
    in_flight: Report,
}

impl RedisDriver for RedisBudget {
    type Spec = Rules;
    type Answer = bool;

    fn target(name_key: Vec<u8>, rules: &Rules) -> ScriptTarget {
        ScriptTarget {
            control: keys::budget(&name_key, rules.window_ms),
            kind: KIND.into(),
            constants: bytes_of(&[rules.ratio, rules.floor, rules.window_ms]).to_vec(),
            companion_suffix: None,
        }
    }

    fn new(client: Rc<Client>, target: ScriptTarget, rules: &Rules, _: Option<f64>) -> Self {
        let script = Script::named(KIND, || {
            [BUCKETS, &declare_codes::<Operation>(), include_str!("budget.lua")].concat()
        });
        Self {
            client,
            queue: BatchQueue::new(target, script),
            rules: *rules,
            clock: ServerClock::default(),
            seen: Attempts::default(),
            seen_at: f64::NEG_INFINITY,
            own: Attempts::default(),
            unsent: 0.0,
            unsent_since: 0.0,
            in_flight: Report::default(),
        }
    }

    fn queue(&self) -> &Arc<BatchQueue> {
        &self.queue
    }

    /// The script's one answer is the attempts as the batch found them. The core repeats each step on those.
    fn settle(
        &mut self,
        requests: &[RedisRequest],
        outcome: Result<&Reply, &RedisError>,
    ) -> Vec<Result<bool, RedisError>> {
        let reply = outcome.ok().filter(|reply| self.adopt(reply).is_some());
        let settle = |sent: &RedisRequest| {
            let [first_attempts, age_ms, retries] = [0, 1, 2].map(|index| sent.operands[index]);
            self.in_flight.first_attempts -= first_attempts;
            self.in_flight.retries -= retries;
            let withdraws = sent.operation == Operation::Withdraw as u8;
            if let Err(error @ RedisError::Scope(_)) = outcome {
                return Err(error.clone());
            }
            let Some(reply) = reply else {
                return Ok(withdraws && self.withdraw_unasked(None, sent.test_time));
            };
            let now = self.clock.read(reply, sent);
            self.seen_at = now;
            self.seen.rewind_to(now);
            self.seen.add(&self.rules, Report { first_attempts, age_ms, retries }, now);
            let allowed = withdraws && self.seen.withdraw(&self.rules, now);
            self.count_own(0.0, allowed.into(), now);
            Ok(allowed)
        };
        requests.iter().map(settle).collect()
    }

    /// A request carries other calls' first attempts, so none is taken back.
    fn cancel(&mut self, _: u32) -> bool {
        false
    }
}

impl RedisBudget {
    /// Counts a first attempt, and sends nothing.
    pub fn deposit(&mut self, test_time: Option<f64>) -> Result<(), ScopeError> {
        self.client.check_open()?;
        let now = self.clock.now(test_time);
        if self.unsent == 0.0 {
            self.unsent_since = now;
        }
        self.unsent += 1.0;
        self.count_own(1.0, 0.0, now);
        Ok(())
    }

    /// Sends the first attempts in the background. In an outage, Redis never learns of them.
    pub fn report(&mut self, test_time: Option<f64>) -> Result<(), ScopeError> {
        self.client.check_open()?;
        if self.client.is_down(&self.queue) {
            self.unsent = 0.0;
        } else if self.unsent > 0.0 {
            let request = self.encode_and_count(Operation::Report, 0.0, test_time);
            self.client.send(&self.queue, request);
        }
        Ok(())
    }

    /// Has Redis count a retry, if one is allowed. A recent copy may refuse it without asking.
    pub fn withdraw(&mut self, test_time: Option<f64>) -> Result<Submitted<bool>, RedisError> {
        self.client.check_open()?;
        if self.client.is_down(&self.queue) {
            return Ok(Submitted::Answered(self.withdraw_unasked(None, test_time)));
        }
        let now = self.clock.now(test_time);
        if (now - self.seen_at).abs() < self.client.max_staleness_ms && self.estimate(now) < 1.0 {
            return Ok(Submitted::Answered(false));
        }
        let request = self.encode_and_count(Operation::Withdraw, 0.0, test_time);
        Ok(self.client.send_awaited(&self.queue, request))
    }

    /// Decides by what was last seen, and tells Redis in the background.
    pub fn withdraw_at_once(&mut self, test_time: Option<f64>) -> Result<bool, ScopeError> {
        self.client.check_open()?;
        if self.client.is_down(&self.queue) {
            return Ok(self.withdraw_unasked(None, test_time));
        }
        let allowed =
            self.withdraw_unasked(Some(self.estimate(self.clock.now(test_time))), test_time);
        if allowed {
            let request = self.encode_and_count(Operation::Report, 1.0, test_time);
            self.client.send(&self.queue, request);
        }
        Ok(allowed)
    }

    /// As last seen.
    pub fn balance(&self, test_time: Option<f64>) -> Result<f64, ScopeError> {
        self.client.check_open()?;
        let now = self.clock.now(test_time);
        let is_down = self.client.is_down(&self.queue);
        Ok(if is_down { self.balance_in_outage(now) } else { self.estimate(now) })
    }

    /// `None` if the reply holds no attempts.
    fn adopt(&mut self, reply: &Reply) -> Option<()> {
        self.seen = try_pod_read_unaligned(reply.answers.first()?).ok()?;
        Some(())
    }

    /// The balance as last seen, with this sharer's attempts since.
    fn estimate(&self, now: f64) -> f64 {
        let mut attempts = self.seen;
        attempts.add(&self.rules, self.in_flight, now);
        attempts.add(&self.rules, self.unsent_report(now), now);
        attempts.balance(&self.rules, now)
    }

    fn balance_in_outage(&self, now: f64) -> f64 {
        match self.client.when_unavailable {
            WhenUnavailable::Local { share } => {
                let rules = Rules { floor: (self.rules.floor * share).max(0.0), ..self.rules };
                { self.own }.balance(&rules, now)
            }
            WhenUnavailable::Reject => 0.0,
            WhenUnavailable::Allow => f64::INFINITY,
        }
    }

    /// Decides by `estimate`, or without one as in an outage.
    fn withdraw_unasked(&mut self, estimate: Option<f64>, test_time: Option<f64>) -> bool {
        let now = self.clock.now(test_time);
        let allowed = estimate.unwrap_or_else(|| self.balance_in_outage(now)) >= 1.0;
        self.count_own(0.0, allowed.into(), now);
        allowed
    }

    fn count_own(&mut self, first_attempts: f64, retries: f64, now: f64) {
        self.own.rewind_to(now);
        self.own.add(&self.rules, Report { first_attempts, age_ms: 0.0, retries }, now);
    }

    fn unsent_report(&self, now: f64) -> Report {
        Report {
            first_attempts: self.unsent,
            age_ms: (now - self.unsent_since).max(0.0),
            retries: 0.0,
        }
    }

    /// The request takes the unsent first attempts and counts as in flight, so it must be sent.
    fn encode_and_count(
        &mut self,
        operation: Operation,
        retries: f64,
        test_time: Option<f64>,
    ) -> RedisRequest {
        let Report { first_attempts, age_ms, .. } = self.unsent_report(self.clock.now(test_time));
        self.unsent = 0.0;
        self.in_flight.first_attempts += first_attempts;
        self.in_flight.retries += retries;
        self.client.request(operation as u8, vec![first_attempts, age_ms, retries], test_time)
    }
}
