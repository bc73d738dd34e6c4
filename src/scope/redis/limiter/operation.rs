//! What can be asked of a limiter, to and from the numbers of `lua/limiter.lua`.

use bytemuck::cast_slice;

use crate::core::limiter::{Asker, Settings};
use crate::scope::redis::link::Call;

const NEWCOMER: u8 = 0;
const OVERTAKER: u8 = 1;
const WAITER: u8 = 2;
const ADJUST: u8 = 3;
const PAUSE: u8 = 4;
const PAUSE_ALL: u8 = 5;
const RESET: u8 = 6;
const RESET_ALL: u8 = 7;
const CONFIGURE: u8 = 8;
const GIVE_UP: u8 = 9;
const START: u8 = 10;

/// As the methods of `scope::limiter::Limiter`. Each slice has an entry for each limit.
#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    Take {
        asker: Asker,
        costs: &'a [f64],
    },
    Adjust(&'a [f64]),
    Pause {
        ms: f64,
    },
    Reset,
    /// As `Settings::change` takes them. It has no key.
    Configure(&'a [Settings]),
    GiveUpTurn {
        since: f64,
    },
    Start,
}

impl Operation<'_> {
    pub(super) fn encode(self, keyed: bool, limits: usize) -> (u8, Vec<f64>) {
        let (code, operand, values): (_, _, &[f64]) = match self {
            Self::Take { asker: Asker::Newcomer, costs } => (NEWCOMER, 0.0, costs),
            Self::Take { asker: Asker::Overtaker, costs } => (OVERTAKER, 0.0, costs),
            Self::Take { asker: Asker::Waiter { since }, costs } => {
                (WAITER, since.unwrap_or(f64::NAN), costs)
            }
            Self::Adjust(costs) => (ADJUST, 0.0, costs),
            Self::Pause { ms } => (if keyed { PAUSE } else { PAUSE_ALL }, ms, &[]),
            Self::Reset => (if keyed { RESET } else { RESET_ALL }, 0.0, &[]),
            Self::Configure(changes) => (CONFIGURE, 0.0, cast_slice(changes)),
            Self::GiveUpTurn { since } => (GIVE_UP, since, &[]),
            Self::Start => (START, 0.0, &[]),
        };
        let mut operands = vec![0.0; 1 + limits.max(values.len())];
        operands[0] = operand;
        operands[1..=values.len()].copy_from_slice(values);
        (code, operands)
    }
}

/// What this side needs to know of a call that has been encoded.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Take { asker: Asker, costs: &'a [f64] },
    Adjust(&'a [f64]),
    Pause(f64),
    PauseAll(f64),
    Reset,
    ResetAll,
    Configure,
    Other,
}

impl<'a> Step<'a> {
    pub fn of(call: &'a Call) -> Self {
        let (operand, costs) = (call.operands[0], &call.operands[1..]);
        match call.operation {
            NEWCOMER => Self::Take { asker: Asker::Newcomer, costs },
            OVERTAKER => Self::Take { asker: Asker::Overtaker, costs },
            WAITER => {
                let since = (!operand.is_nan()).then_some(operand);
                Self::Take { asker: Asker::Waiter { since }, costs }
            }
            ADJUST => Self::Adjust(costs),
            PAUSE => Self::Pause(operand),
            PAUSE_ALL => Self::PauseAll(operand),
            RESET => Self::Reset,
            RESET_ALL => Self::ResetAll,
            CONFIGURE => Self::Configure,
            _ => Self::Other,
        }
    }
}
