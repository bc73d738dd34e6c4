//! What can be asked of a limiter, to and from the numbers that `limiter.lua` reads.

use bytemuck::cast_slice;
use strum::{FromRepr, VariantNames};

use crate::core::limiter::{Ask, Caller, Correction, NewOverride, Settings};
use crate::state::error::ScopeError;
use crate::state::redis::RedisRequest;

pub type LeaseId = u64;

/// The id in a request that is about no lease.
pub const NO_LEASE: LeaseId = 0;

/// The script gets its codes from this list.
#[derive(Clone, Copy, PartialEq, FromRepr, VariantNames)]
#[repr(u8)]
pub enum Opcode {
    Take,
    Peek,
    Serve,
    Adjust,
    Correct,
    LowerTo,
    Pause,
    PauseAll,
    Reset,
    ResetAll,
    Configure,
    GiveUpTurn,
    Start,
    /// Sent by the I/O thread alone, so it is no `Operation`.
    Renew,
    ReadUse,
    /// From here on, an operation needs the name's overrides even if it has none yet.
    Override,
    OverrideAll,
    ListOverrides,
    KeepRecords,
}

/// One variant for each method of the in-memory `Limiter`. Each slice has an entry for each limit.
#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    Take {
        caller: Caller,
        costs: &'a [f64],
    },
    Peek {
        caller: Caller,
        costs: &'a [f64],
    },
    /// Redis is asked early rather than late, so the ask's `late_ms` is not used.
    Serve(Ask<'a>),
    Adjust(&'a [f64]),
    Correct(Correction<'a>),
    LowerTo(&'a [f64]),
    Pause {
        ms: f64,
    },
    Reset,
    /// Changes as `Settings::change` takes them. This operation has no key.
    Configure(&'a [Settings]),
    GiveUpTurn {
        since: f64,
    },
    Start,
    ReadUse,
    Override {
        new: NewOverride<'a>,
        history_ms: f64,
    },
    /// Reads one page of the overrides. A cursor is the digits of Redis's own, each as a number.
    ListOverrides {
        cursor: &'a [f64],
    },
    /// Makes one page of the records last as long as they owe under the settings in force.
    KeepRecords {
        cursor: &'a [f64],
    },
}

impl<'a> Operation<'a> {
    /// True if it concerns every sharer, so that the caller must learn when Redis was not reached.
    pub(super) fn needs_redis(self) -> bool {
        self.walks_keys()
            || matches!(
                self,
                Self::Reset | Self::Configure(_) | Self::ReadUse | Self::Override { .. }
            )
    }

    pub(super) fn walks_keys(self) -> bool {
        matches!(self, Self::ListOverrides { .. } | Self::KeepRecords { .. })
    }

    /// The code, and the operands: one number, then at least one for each limit.
    pub(super) fn encode(self, keyed: bool, limits: usize) -> (u8, Vec<f64>) {
        let (code, operand, values): (_, _, &[f64]) = match self {
            Self::Take { caller, costs } => (Opcode::Take, caller.priority(), costs),
            Self::Peek { caller, costs } => (Opcode::Peek, caller.priority(), costs),
            Self::Serve(Ask { since, horizon_ms, renew_ms, waiters, .. }) => {
                let head = [since.unwrap_or(f64::NAN), horizon_ms, renew_ms];
                return (Opcode::Serve as u8, [&head, waiters].concat());
            }
            Self::Adjust(costs) => (Opcode::Adjust, 0.0, costs),
            Self::Correct(Correction { charged_at, charged, actual }) => {
                return (Opcode::Correct as u8, [&[charged_at], charged, actual].concat());
            }
            Self::LowerTo(remaining) => (Opcode::LowerTo, 0.0, remaining),
            Self::Pause { ms } => (if keyed { Opcode::Pause } else { Opcode::PauseAll }, ms, &[]),
            Self::Reset => (if keyed { Opcode::Reset } else { Opcode::ResetAll }, 0.0, &[]),
            Self::Configure(changes) => (Opcode::Configure, 0.0, cast_slice(changes)),
            Self::GiveUpTurn { since } => (Opcode::GiveUpTurn, since, &[]),
            Self::Start => (Opcode::Start, 0.0, &[]),
            Self::ReadUse => (Opcode::ReadUse, 0.0, &[]),
            Self::Override { new: NewOverride { changes, ttl_ms }, history_ms } => {
                let code = if keyed { Opcode::Override } else { Opcode::OverrideAll };
                return (code as u8, [&[ttl_ms, history_ms], cast_slice(changes)].concat());
            }
            Self::ListOverrides { cursor } => (Opcode::ListOverrides, cursor.len() as f64, cursor),
            Self::KeepRecords { cursor } => (Opcode::KeepRecords, cursor.len() as f64, cursor),
        };
        let mut operands = vec![0.0; 1 + limits.max(values.len())];
        operands[0] = operand;
        operands[1..=values.len()].copy_from_slice(values);
        (code as u8, operands)
    }

    /// The operation that `request` was encoded from. With slots, a lease's id follows its operands.
    pub(super) fn of(request: &'a RedisRequest, has_slots: bool) -> Result<Self, ScopeError> {
        let end = request.operands.len() - usize::from(has_slots);
        let (operand, values) = (request.operands[0], &request.operands[1..end]);
        let code = Opcode::from_repr(request.operation);
        Ok(match code.ok_or(ScopeError::UnknownOperation(request.operation))? {
            Opcode::Take => Self::Take { caller: Caller::of(operand), costs: values },
            Opcode::Peek => Self::Peek { caller: Caller::of(operand), costs: values },
            Opcode::Serve => Self::Serve(Ask {
                since: (!operand.is_nan()).then_some(operand),
                late_ms: 0.0,
                horizon_ms: values[0],
                renew_ms: values[1],
                waiters: &values[2..],
            }),
            Opcode::Adjust => Self::Adjust(values),
            Opcode::Correct => {
                let (charged, actual) = values.split_at(values.len() / 2);
                Self::Correct(Correction { charged_at: operand, charged, actual })
            }
            Opcode::LowerTo => Self::LowerTo(values),
            Opcode::Pause | Opcode::PauseAll => Self::Pause { ms: operand },
            Opcode::Reset | Opcode::ResetAll => Self::Reset,
            Opcode::Configure => Self::Configure(cast_slice(values)),
            Opcode::GiveUpTurn => Self::GiveUpTurn { since: operand },
            Opcode::Start => Self::Start,
            Opcode::ReadUse => Self::ReadUse,
            Opcode::Override | Opcode::OverrideAll => Self::Override {
                new: NewOverride { changes: cast_slice(&values[1..]), ttl_ms: operand },
                history_ms: values[0],
            },
            Opcode::ListOverrides => Self::ListOverrides { cursor: &values[..operand as usize] },
            Opcode::KeepRecords => Self::KeepRecords { cursor: &values[..operand as usize] },
            Opcode::Renew => return Err(ScopeError::UnknownOperation(request.operation)),
        })
    }
}

/// The lease that a request of a limiter with slots releases, or the first that it asks for.
pub(super) fn lease_id(request: &RedisRequest) -> LeaseId {
    request.operands.last().map_or(NO_LEASE, |&id| id as LeaseId)
}

/// Renews the leases in `kept`, and removes those in `unwanted`.
pub(super) fn renewal(
    record: &[u8],
    kept: &[LeaseId],
    unwanted: &[LeaseId],
    limits: usize,
) -> RedisRequest {
    let mut operands = vec![0.0; 1 + limits];
    operands[0] = kept.len() as f64;
    operands.extend(kept.iter().chain(unwanted).chain(&[NO_LEASE]).map(|&id| id as f64));
    let (record, operation) = (Some(record.to_vec()), Opcode::Renew as u8);
    RedisRequest { id: None, record, test_time: None, operation, operands }
}

pub(super) fn affects_every_key(request: &RedisRequest) -> bool {
    let code = Opcode::from_repr(request.operation);
    matches!(
        code,
        Some(Opcode::PauseAll | Opcode::ResetAll | Opcode::Configure | Opcode::OverrideAll)
    )
}
