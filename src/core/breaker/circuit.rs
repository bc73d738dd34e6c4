//! The state machine of one circuit. `Circuit` is stored as it is, so its fields are part of the
//! host file's format and of the Redis script's.

use bytemuck::{Pod, Zeroable};

use super::rules::{Counting, Rate, Rules, Span};
use super::window::{CallCounts, CountWindow, FailureLog, TimeWindow};

/// How long an unused circuit keeps state that has no time window of its own, such as a count of
/// consecutive failures. After that, its slot may go to another key.
pub const KEEP_MS: f64 = 600_000.0;

/// The numbers are part of the stored formats, and must not change.
#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "camelCase")]
pub enum State {
    Closed = 0,
    Open = 1,
    HalfOpen = 2,
    Isolated = 3,
}

impl State {
    pub fn from_code(code: u64) -> Self {
        [Self::Closed, Self::Open, Self::HalfOpen, Self::Isolated][code as usize % 4]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Success,
    Failure,
    /// The call says nothing about the dependency's health. If it was a probe, another may start.
    Ignored,
}

/// What has been counted since the state last changed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Counts {
    /// Successes while half-open.
    successes: f64,
    /// Trial calls in flight while half-open.
    probes: f64,
    /// While half-open, when the probes in flight time out, so that others may start. While closed, the
    /// `Rules::counting_tag` of the sharers that these counts belong to, or 0 if none has claimed them.
    probe_deadline: f64,
    /// Consecutive failures, or failures in the fixed window, as `Rules::counting` says.
    failures: f64,
    window_start: f64,
    log: FailureLog,
    by_time: TimeWindow,
    by_count: CountWindow,
}

/// All zeros is a closed circuit with nothing counted.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Circuit {
    state: u64,
    /// The ticket of a call that is admitted now. Each change of state raises it, at least to the
    /// current time, so that it also passes the tickets of an earlier record for the same key.
    epoch: f64,
    /// The epoch at which the circuit last opened. Calls with an earlier ticket are not counted.
    pub(super) opened_epoch: f64,
    opened_at: f64,
    break_ms: f64,
    /// How often the circuit has opened since it was last closed.
    trips: f64,
    counts: Counts,
}

impl Circuit {
    pub fn state(&self) -> State {
        State::from_code(self.state)
    }

    pub fn ticket(&self) -> f64 {
        self.epoch
    }

    pub fn trips(&self) -> f64 {
        self.trips
    }

    pub fn successes(&self) -> f64 {
        self.counts.successes
    }

    pub fn probes(&self) -> f64 {
        self.counts.probes
    }

    /// True if admitting a call and recording its success would both leave the circuit unchanged.
    pub fn is_healthy(&self, rules: &Rules) -> bool {
        self.state() == State::Closed
            && rules.rate.is_none()
            && (rules.counting != Counting::Consecutive || self.counts.failures == 0.0)
    }

    /// The state to enter because time has passed: half-open, once the break is over.
    pub fn due(&self, now: f64) -> Option<State> {
        (self.state() == State::Open && now - self.opened_at >= self.break_ms)
            .then_some(State::HalfOpen)
    }

    /// Clears the counts and starts a new epoch, even if the circuit is already in `state`.
    pub fn enter(&mut self, state: State, rules: &Rules, now: f64) {
        self.state = state as u64;
        self.counts = Counts::zeroed();
        self.next_epoch(now);
        match state {
            State::Closed => self.trips = 0.0,
            State::Open => {
                (self.opened_epoch, self.opened_at, self.break_ms) =
                    (self.epoch, now, rules.break_ms);
                self.trips += 1.0;
            }
            State::HalfOpen | State::Isolated => {}
        }
    }

    /// Empties a closed circuit's counts, and leaves the tickets of the calls in flight valid.
    pub fn forget_calls(&mut self) {
        if self.state() == State::Closed {
            self.counts = Counts::zeroed();
        }
    }

    /// Sets the length of the break that began with `ticket`, if it is still running.
    pub fn set_break(&mut self, ticket: f64, break_ms: f64) {
        if self.state() == State::Open && self.epoch == ticket {
            self.break_ms = break_ms;
        }
    }

    /// Only for an open circuit.
    pub fn break_left_ms(&self, now: f64) -> f64 {
        (self.break_ms - (now - self.opened_at)).max(0.0)
    }

    /// `None` if a call would be admitted, otherwise how long the caller should wait.
    pub fn refusal_ms(&self, rules: &Rules, now: f64) -> Option<f64> {
        match self.state() {
            State::Closed => None,
            State::Open => Some(self.break_left_ms(now)),
            State::Isolated => Some(rules.break_ms),
            State::HalfOpen => {
                let Counts { probes, successes, probe_deadline, .. } = self.counts;
                // Successes count too, so that no more probes are sent than are needed to close.
                let full = probes >= rules.max_probes
                    || probes + successes >= rules.max_probes.max(rules.success_threshold);
                (full && now < probe_deadline && probes > 0.0).then_some(probe_deadline - now)
            }
        }
    }

    /// Returns true if the call is admitted. Its ticket is then `ticket()`.
    pub fn admit(&mut self, rules: &Rules, now: f64) -> bool {
        if self.refusal_ms(rules, now).is_some() {
            return false;
        }
        if self.state() == State::HalfOpen && rules.max_probes.is_finite() {
            if self.counts.probes > 0.0 && now >= self.counts.probe_deadline {
                // With a new epoch, a timed-out probe that still ends cannot lower the new count.
                self.counts.probes = 0.0;
                self.next_epoch(now);
            }
            self.counts.probes += 1.0;
            self.counts.probe_deadline = now + rules.probe_timeout_ms;
        }
        true
    }

    /// Counts an outcome. Returns the state that the circuit should now enter, if any.
    pub fn record(
        &mut self,
        rules: &Rules,
        ticket: f64,
        outcome: Outcome,
        duration_ms: f64,
        now: f64,
    ) -> Option<State> {
        if ticket < self.opened_epoch {
            return None;
        }
        if ticket == self.epoch {
            self.counts.probes = (self.counts.probes - 1.0).max(0.0);
        }
        let failed = outcome == Outcome::Failure;
        let slow = rules.rate.is_some_and(|rate| duration_ms > rate.slower_than_ms);
        match self.state() {
            _ if outcome == Outcome::Ignored => None,
            State::Open | State::Isolated => None,
            State::HalfOpen if failed || slow => Some(State::Open),
            State::HalfOpen => {
                self.counts.successes += 1.0;
                (self.counts.successes >= rules.success_threshold).then_some(State::Closed)
            }
            State::Closed => {
                let too_many = self.count_failure(rules, failed, now);
                let too_often =
                    rules.rate.is_some_and(|rate| self.count_call(&rate, failed, slow, now));
                (too_many || too_often).then_some(State::Open)
            }
        }
    }

    /// The failures that count towards the threshold.
    pub fn failures(&self, rules: &Rules, now: f64) -> f64 {
        match rules.counting {
            Counting::Fixed { duration_ms } if now - self.counts.window_start >= duration_ms => 0.0,
            Counting::Consecutive | Counting::Fixed { .. } => self.counts.failures,
            Counting::Rolling { duration_ms } => self.counts.log.count(duration_ms, now),
        }
    }

    /// The calls in the rate's window.
    pub fn call_counts(&self, span: Span, now: f64) -> CallCounts {
        match span {
            Span::Ms(window_ms) => self.counts.by_time.call_counts(window_ms, now),
            Span::Calls(size) => self.counts.by_count.call_counts(size),
        }
    }

    /// When a circuit that is not used from `now` on may be forgotten.
    pub fn idle_at(&self, rules: &Rules, now: f64) -> f64 {
        let for_failures = match rules.counting {
            _ if self.failures(rules, now) == 0.0 => 0.0,
            Counting::Consecutive => KEEP_MS,
            Counting::Fixed { duration_ms } | Counting::Rolling { duration_ms } => duration_ms,
        };
        // Successes are kept too: without them, the next few failures would be the whole rate.
        let for_rate = match rules.rate.map(|rate| rate.span) {
            Some(span) if self.call_counts(span, now).calls == 0.0 => 0.0,
            Some(Span::Ms(window_ms)) => window_ms,
            Some(Span::Calls(_)) => KEEP_MS,
            None => 0.0,
        };
        match self.state() {
            State::Closed => now + for_failures.max(for_rate),
            State::Open => (self.opened_at + self.break_ms).max(now) + KEEP_MS,
            State::HalfOpen => now + KEEP_MS,
            State::Isolated => f64::INFINITY,
        }
    }

    /// Whether the counts belong to sharers that count by other rules than `tag`'s. A sharer must then work
    /// on `with_counts_of` a record of its own.
    pub fn is_claimed_by_others(&self, tag: f64) -> bool {
        self.state() == State::Closed && ![0.0, tag].contains(&self.counts.probe_deadline)
    }

    /// Marks the counts as `tag`'s, if the circuit is closed and has counted anything.
    pub fn claim_counts(&mut self, tag: f64) {
        let Counts { failures, log, by_time, by_count, .. } = &self.counts;
        if self.state() == State::Closed
            && self.counts.probe_deadline == 0.0
            && (*failures > 0.0 || !log.is_empty() || !by_time.is_empty() || !by_count.is_empty())
        {
            self.counts.probe_deadline = tag;
        }
    }

    /// This circuit with the counts of `other`, or with none if its state has changed since those were made.
    pub fn with_counts_of(&self, other: &Self) -> Self {
        let counts = if other.epoch == self.epoch { other.counts } else { Counts::zeroed() };
        Self { counts, ..*self }
    }

    /// For a clock that can step back: moves what seems to have happened in the future to `now`, so that
    /// the step costs one break or window at most.
    pub fn rewind_to(&mut self, rules: &Rules, now: f64) {
        let (state, counts) = (self.state(), &mut self.counts);
        match state {
            State::Closed => {
                counts.window_start = counts.window_start.min(now);
                counts.log.rewind_to(now);
                counts.by_time.rewind_to(now);
            }
            State::Open => self.opened_at = self.opened_at.min(now),
            State::HalfOpen if now < self.opened_at + self.break_ms => {
                counts.probe_deadline = counts.probe_deadline.min(now + rules.probe_timeout_ms);
            }
            State::HalfOpen | State::Isolated => {}
        }
    }

    fn next_epoch(&mut self, now: f64) {
        self.epoch = (self.epoch + 1.0).max(now.floor());
    }

    /// True if this call reaches the threshold.
    fn count_failure(&mut self, rules: &Rules, failed: bool, now: f64) -> bool {
        match rules.counting {
            Counting::Consecutive if !failed => self.counts.failures = 0.0,
            _ if !failed => {}
            Counting::Consecutive => self.counts.failures += 1.0,
            Counting::Fixed { .. } => {
                self.counts.failures = self.failures(rules, now) + 1.0;
                if self.counts.failures == 1.0 {
                    self.counts.window_start = now;
                }
            }
            Counting::Rolling { duration_ms } => {
                self.counts.log.add(rules.failure_threshold, duration_ms, now)
            }
        }
        failed && self.failures(rules, now) >= rules.failure_threshold
    }

    /// True if a rate has reached its threshold.
    fn count_call(&mut self, rate: &Rate, failed: bool, slow: bool, now: f64) -> bool {
        let call = CallCounts { calls: 1.0, failures: failed.into(), slow_calls: slow.into() };
        match rate.span {
            Span::Ms(window_ms) => self.counts.by_time.add(call, window_ms, now),
            Span::Calls(_) => self.counts.by_count.add(call),
        }
        let CallCounts { calls, failures, slow_calls } = self.call_counts(rate.span, now);
        let reached = |bad: f64, threshold: f64| bad > 0.0 && bad / calls >= threshold;
        calls >= rate.minimum_calls
            && (reached(failures, rate.failure_threshold)
                || reached(slow_calls, rate.slow_threshold))
    }
}
