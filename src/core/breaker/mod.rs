//! The circuit breaker: ask for a ticket, then report the outcome with it.

mod request;
mod rules;
#[cfg(test)]
mod tests;
mod window;

use bytemuck::{Pod, Zeroable};

pub use request::{Reading, Request, Snapshot};
pub use rules::{Counting, Rate, Rules, Span};
use window::{CountWindow, FailureLog, TimeWindow};
pub use window::{MAX_WINDOW_CALLS, Tally};

/// How long an unused circuit keeps what no window bounds, when its place is wanted for another.
pub const KEEP_MS: f64 = 600_000.0;

/// The numbers are stored, and known to the JS layer.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// It says nothing about the dependency, and only frees its probe.
    Ignored,
}

/// What has been counted since the state last changed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Counts {
    successes: f64,
    probes: f64,
    /// When the probes in flight are taken for lost.
    probe_deadline: f64,
    /// In a row, or in the fixed window.
    failures: f64,
    window_start: f64,
    log: FailureLog,
    by_time: TimeWindow,
    by_count: CountWindow,
}

/// Closed, with nothing counted, when zeroed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Circuit {
    state: u64,
    /// A call's ticket. It rises with each change of state, and at least to the time, so that it
    /// also rises past the tickets of a record that was dropped.
    epoch: f64,
    opened_epoch: f64,
    opened_at: f64,
    break_ms: f64,
    /// Openings since it was last closed.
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

    /// Whether neither admitting a call nor its success could change anything.
    pub fn is_healthy(&self, rules: &Rules) -> bool {
        self.state() == State::Closed
            && rules.rate.is_none()
            && (rules.counting != Counting::Consecutive || self.counts.failures == 0.0)
    }

    /// The change that time alone calls for.
    pub fn due(&self, now: f64) -> Option<State> {
        (self.state() == State::Open && now - self.opened_at >= self.break_ms)
            .then_some(State::HalfOpen)
    }

    /// Entering the state that it is in starts that state afresh.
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

    /// Sets the length of the break that began with `ticket`, if it is still running.
    pub fn set_break(&mut self, ticket: f64, break_ms: f64) {
        if self.state() == State::Open && self.epoch == ticket {
            self.break_ms = break_ms;
        }
    }

    /// `None` if a call would be admitted, otherwise how long to stay away.
    pub fn refusal_ms(&self, rules: &Rules, now: f64) -> Option<f64> {
        match self.state() {
            State::Closed => None,
            State::Open => Some((self.break_ms - (now - self.opened_at)).max(0.0)),
            State::Isolated => Some(rules.break_ms),
            State::HalfOpen => {
                let Counts { probes, successes, probe_deadline, .. } = self.counts;
                // Successes count too, so that a half-open spell sends no more probes than closing takes.
                let full = probes >= rules.max_probes
                    || probes + successes >= rules.max_probes.max(rules.success_threshold);
                (full && now < probe_deadline && probes > 0.0).then_some(probe_deadline - now)
            }
        }
    }

    /// On success the call holds `ticket()`.
    pub fn admit(&mut self, rules: &Rules, now: f64) -> bool {
        if self.refusal_ms(rules, now).is_some() {
            return false;
        }
        if self.state() == State::HalfOpen && rules.max_probes.is_finite() {
            if self.counts.probes > 0.0 && now >= self.counts.probe_deadline {
                // A new epoch stops a lost probe that turns up from freeing a later one's place.
                self.counts.probes = 0.0;
                self.next_epoch(now);
            }
            self.counts.probes += 1.0;
            self.counts.probe_deadline = now + rules.probe_timeout_ms;
        }
        true
    }

    /// Counts an outcome, and returns the state that it calls for.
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
    pub fn tally(&self, span: Span, now: f64) -> Tally {
        match span {
            Span::Ms(window_ms) => self.counts.by_time.tally(window_ms, now),
            Span::Calls(size) => self.counts.by_count.tally(size),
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
            Some(span) if self.tally(span, now).calls == 0.0 => 0.0,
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
        let call = Tally { calls: 1.0, failures: failed.into(), slow_calls: slow.into() };
        match rate.span {
            Span::Ms(window_ms) => self.counts.by_time.add(call, window_ms, now),
            Span::Calls(_) => self.counts.by_count.add(call),
        }
        let Tally { calls, failures, slow_calls } = self.tally(rate.span, now);
        let reached = |bad: f64, threshold: f64| bad > 0.0 && bad / calls >= threshold;
        calls >= rate.minimum_calls
            && (reached(failures, rate.failure_threshold)
                || reached(slow_calls, rate.slow_threshold))
    }
}
