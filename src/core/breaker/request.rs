//! Everything that can be asked of a circuit, each as one atomic step.

use super::{Circuit, Outcome, Rules, State, Tally};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Read,
    Admit,
    Record {
        ticket: f64,
        outcome: Outcome,
        duration_ms: f64,
    },
    /// Does nothing in that state already.
    Enter(State),
    /// Starts that state afresh in any case.
    Restart(State),
    SetBreak {
        ticket: f64,
        break_ms: f64,
    },
}

impl Request {
    /// As `js/breaker/reading.ts` and the Redis script number them. `subject` is a ticket or a state.
    #[inline]
    pub fn from_numbers(code: u8, subject: f64, ms: f64) -> Self {
        let record = |outcome| Self::Record { ticket: subject, outcome, duration_ms: ms };
        match code {
            0 => Self::Read,
            1 => Self::Admit,
            2 => record(Outcome::Success),
            3 => record(Outcome::Failure),
            4 => record(Outcome::Ignored),
            5 => Self::Enter(State::from_code(subject as u64)),
            6 => Self::Restart(State::from_code(subject as u64)),
            _ => Self::SetBreak { ticket: subject, break_ms: ms },
        }
    }

    pub fn to_numbers(self) -> (u8, f64, f64) {
        match self {
            Self::Read => (0, 0.0, 0.0),
            Self::Admit => (1, 0.0, 0.0),
            Self::Record { ticket, outcome, duration_ms } => {
                (2 + outcome as u8, ticket, duration_ms)
            }
            Self::Enter(state) => (5, f64::from(state as u8), 0.0),
            Self::Restart(state) => (6, f64::from(state as u8), 0.0),
            Self::SetBreak { ticket, break_ms } => (7, ticket, break_ms),
        }
    }
}

/// The circuit after a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub state: State,
    /// The state before the request.
    pub before: State,
    /// A change that was left to the caller.
    pub deferred: Option<State>,
    pub ticket: f64,
    /// Calls with an earlier ticket are no longer counted.
    pub oldest_ticket: f64,
    /// `None` if the call was admitted, or the next would be.
    pub refusal_ms: Option<f64>,
    pub trips: f64,
    pub healthy: bool,
}

/// The counts, for a user to look at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Snapshot {
    pub state: State,
    pub failures: f64,
    pub window: Tally,
    pub successes: f64,
    pub probes: f64,
    pub trips: f64,
    pub retry_after_ms: f64,
}

impl Circuit {
    /// With `defer`, a change that time or an outcome calls for is reported and not made.
    #[inline]
    pub fn answer(&mut self, rules: &Rules, request: Request, defer: bool, now: f64) -> Reading {
        let before = self.state();
        let called_for = match request {
            Request::Read | Request::Admit => self.due(now),
            Request::Record { ticket, outcome, duration_ms } => {
                self.record(rules, ticket, outcome, duration_ms, now)
            }
            Request::Enter(state) => (state != before).then_some(state),
            Request::Restart(state) => Some(state),
            Request::SetBreak { ticket, break_ms } => {
                self.set_break(ticket, break_ms);
                None
            }
        };
        if let Some(state) = called_for.filter(|_| !defer) {
            self.enter(state, rules, now);
        }
        let admitted = request == Request::Admit && self.admit(rules, now);
        Reading {
            state: self.state(),
            before,
            deferred: called_for.filter(|_| defer),
            ticket: self.ticket(),
            oldest_ticket: self.opened_epoch,
            refusal_ms: if admitted { None } else { self.refusal_ms(rules, now) },
            trips: self.trips(),
            healthy: self.is_healthy(rules),
        }
    }

    /// A break that is over shows as half-open, though only a request makes that change.
    pub fn snapshot(&self, rules: &Rules, now: f64) -> Snapshot {
        Snapshot {
            state: self.due(now).unwrap_or(self.state()),
            failures: self.failures(rules, now),
            window: rules.rate.map(|rate| self.tally(rate.span, now)).unwrap_or_default(),
            successes: self.successes(),
            probes: self.probes(),
            trips: self.trips(),
            retry_after_ms: self.refusal_ms(rules, now).unwrap_or(0.0).ceil(),
        }
    }
}
