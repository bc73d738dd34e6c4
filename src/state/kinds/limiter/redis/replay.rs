//! Works out an operation's answer with the core, from a record that the client has at hand.

use super::decision::{Answer, Decision};
use super::operation::Operation;
use crate::core::limiter::{KeyState, LimitStatus};

/// What an operation on one key does to its record, and whether a take changed it.
pub fn replay(key_state: &mut KeyState, operation: Operation) -> (Answer, bool) {
    let mut changed = false;
    let answer = match operation {
        Operation::Take { caller, costs } | Operation::Peek { caller, costs } => {
            let mut statuses = vec![LimitStatus::default(); costs.len()];
            let refusal = if let Operation::Peek { .. } = operation {
                key_state.peek(costs, caller, &mut statuses)
            } else {
                let result = key_state.take(costs, caller, &mut statuses);
                changed = result.changed;
                result.refusal
            };
            let (costs, decided_at) = (costs.to_vec(), key_state.now());
            Answer::Decision(Decision { refusal, statuses, costs, decided_at })
        }
        Operation::Serve(ask) => Answer::Served(key_state.serve(ask).0),
        Operation::Adjust(costs) => {
            key_state.adjust(costs);
            Answer::Done
        }
        Operation::Correct(correction) => {
            key_state.correct(correction);
            Answer::Done
        }
        Operation::LowerTo(remaining) => {
            key_state.lower_to(remaining);
            Answer::Done
        }
        Operation::Pause { ms } => {
            key_state.pause(ms);
            Answer::Done
        }
        Operation::ReadUse => Answer::Use(key_state.usage()),
        Operation::Reset
        | Operation::Override { .. }
        | Operation::ListOverrides { .. }
        | Operation::KeepRecords { .. }
        | Operation::Configure(_)
        | Operation::GiveUpTurn { .. }
        | Operation::Start => Answer::Done,
    };
    (answer, changed)
}
