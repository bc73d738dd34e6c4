//! What an operator learns of a name, in any scope.

use super::notes::Note;
use crate::core::breaker::{Circuit, State};
use crate::core::budget::{Attempts, Rules};

/// The least time that a record is kept after its pause, when the settings that would tell its debt are unknown.
pub const UNKNOWN_DEBT_MS: f64 = 86_400_000.0;

#[derive(Default)]
pub struct NameReading {
    /// The kind of the limiter or the breaker that has state under the name.
    pub kind: Option<String>,
    pub circuit: Option<CircuitReading>,
    pub notes: Vec<Note>,
}

pub struct CircuitReading {
    pub state: State,
    /// Set while the circuit is open.
    pub break_left_ms: Option<f64>,
}

impl CircuitReading {
    /// A break that is over shows as half-open, although no sharer has noticed yet.
    pub fn new(circuit: &Circuit, now: f64) -> Self {
        let state = circuit.due(now).unwrap_or(circuit.state());
        Self { state, break_left_ms: (state == State::Open).then(|| circuit.break_left_ms(now)) }
    }
}

pub struct BudgetReading {
    /// The retries that the window allows, whether or not they were made.
    pub allowed: f64,
    pub retries: f64,
}

impl BudgetReading {
    pub fn new(mut attempts: Attempts, rules: &Rules, now: f64) -> Self {
        attempts.rewind_to(now);
        let (balance, retries) = (attempts.balance(rules, now), attempts.retries());
        Self { allowed: balance + retries, retries }
    }
}
