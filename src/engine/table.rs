//! The table of operations. An opcode is a class's index here, followed by the operation's in its class.

use super::classes::*;
use super::protocol::class::WasmModule::{self, Basic, Extended};
use super::protocol::class::{Class, ClassEntry};
use super::protocol::error::{EngineError, Result};
use super::protocol::operands::{OPCODE, Operands};

/// The low bits of an opcode number the operations of one class.
pub const OPERATION_BITS: u32 = 5;

/// Leaves a class's operations out of the other WebAssembly module. A class must be in the same module as
/// every class whose objects it is handed.
const fn held_by(module: WasmModule, entry: ClassEntry) -> ClassEntry {
    let is_held = cfg!(native) || matches!(module, Extended) == cfg!(wasm_extended);
    ClassEntry {
        operations: if is_held { entry.operations } else { &[] },
        #[cfg(test)]
        schema: entry.schema,
        #[cfg(test)]
        module,
    }
}

/// Classes that only the addon has come last, so that the others have the same opcodes in every build.
pub static CLASSES: &[ClassEntry] = &[
    held_by(Basic, backoff::BackoffCore::ENTRY),
    held_by(Basic, breaker::BreakerCore::ENTRY),
    held_by(Basic, budget::BudgetCore::ENTRY),
    held_by(Extended, bulkhead::BulkheadCore::ENTRY),
    held_by(Extended, cache::CacheCore::ENTRY),
    held_by(Basic, chaos::ChaosCore::ENTRY),
    held_by(Basic, hedging::HedgingCore::ENTRY),
    held_by(Extended, limiter::LimiterCore::ENTRY),
    held_by(Basic, retry::RetryCore::ENTRY),
    held_by(Extended, shedding::SheddingCore::ENTRY),
    held_by(Basic, throttle::ThrottleCore::ENTRY),
    held_by(Extended, wait_queue::WaitQueueCore::ENTRY),
    #[cfg(native)]
    memory_scope::MemoryScopeCore::ENTRY,
    #[cfg(native)]
    shared_budget::SharedBudgetCore::ENTRY,
    #[cfg(native)]
    votes::VotesCore::ENTRY,
    #[cfg(native)]
    redis_scope::RedisScopeCore::ENTRY,
    #[cfg(native)]
    redis_breaker::RedisBreakerCore::ENTRY,
    #[cfg(native)]
    redis_budget::RedisBudgetCore::ENTRY,
    #[cfg(native)]
    redis_votes::RedisVotesCore::ENTRY,
    #[cfg(native)]
    redis_limiter::RedisLimiterCore::ENTRY,
];

/// Runs the operation that `operands` names. Returns by how many bytes its object has grown, which the
/// caller passes on to the garbage collector.
#[inline]
pub fn run(operands: &mut Operands, texts: &[&[u16]]) -> Result<i64> {
    let opcode = operands[OPCODE] as u32;
    let operation = CLASSES
        .get((opcode >> OPERATION_BITS) as usize)
        .and_then(|class| class.operations.get(opcode as usize % (1 << OPERATION_BITS)))
        .filter(|_| f64::from(opcode) == operands[OPCODE])
        .ok_or_else(|| EngineError::unknown_code("operation", operands[OPCODE]))?;
    operation(operands, texts)
}
