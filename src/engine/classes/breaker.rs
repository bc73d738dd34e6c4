//! A circuit in memory, and the types that a circuit in Redis shares with it.

use super::in_memory::InMemory;
use super::memory_scope::MemoryScopeCore;
use crate::core::breaker::{
    CallCounts, CircuitStatus, Counting, MAX_WINDOW_CALLS, Rate, Request, RequestKind, Rules,
    Snapshot, Span, State,
};
use crate::engine::protocol::class::{Text, class};
use crate::engine::protocol::error::{EngineError, Result};
use crate::engine::protocol::handles::Handle;
use crate::engine::protocol::wire::{record, wire_enum};
use crate::state::any::AnyTable;
use crate::state::kinds::breaker::Breaker;

wire_enum!(State as CircuitState);
wire_enum!(RequestKind as CircuitRequestKind);

record! {
    struct RateRule {
        /// The window is that many calls if this is set, and otherwise `windowMs` long.
        window_calls: Option<u32>,
        window_ms: f64,
        minimum_calls: f64,
        failure_threshold: f64,
        slow_threshold: f64,
        slower_than_ms: f64,
    }
}

record! {
    struct WindowRule {
        duration_ms: f64,
        rolling: bool,
    }
}

record! {
    struct CircuitRules {
        failure_threshold: f64,
        window: Option<WindowRule>,
        rate: Option<RateRule>,
        break_ms: f64,
        success_threshold: f64,
        max_probes: f64,
        probe_timeout_ms: f64,
    }
}

impl From<CircuitRules> for Rules {
    fn from(rules: CircuitRules) -> Self {
        let calls = |calls: u32| Span::Calls(MAX_WINDOW_CALLS.min(calls as usize));
        Self {
            failure_threshold: rules.failure_threshold,
            counting: match rules.window {
                None => Counting::Consecutive,
                Some(WindowRule { duration_ms, rolling: true }) => {
                    Counting::Rolling { duration_ms }
                }
                Some(WindowRule { duration_ms, rolling: false }) => Counting::Fixed { duration_ms },
            },
            rate: rules.rate.map(|rate| Rate {
                span: rate.window_calls.map_or(Span::Ms(rate.window_ms), calls),
                minimum_calls: rate.minimum_calls,
                failure_threshold: rate.failure_threshold,
                slow_threshold: rate.slow_threshold,
                slower_than_ms: rate.slower_than_ms,
            }),
            break_ms: rules.break_ms,
            success_threshold: rules.success_threshold,
            max_probes: rules.max_probes,
            probe_timeout_ms: rules.probe_timeout_ms,
        }
    }
}

record! {
    struct CircuitRequest {
        kind: RequestKind,
        /// For an outcome, the call's ticket. For `setBreak`, the ticket that the break began with.
        /// For `trip`, the ticket that the circuit must still have.
        ticket: Option<f64>,
        /// For an outcome, how long the call took. For `setBreak`, the length of the break. Default 0.
        ms: Option<f64>,
        /// For `enter` and `restart`.
        state: Option<State>,
    }
}

impl CircuitRequest {
    #[inline]
    pub fn checked(self) -> Result<Request> {
        let subject = match self.kind {
            RequestKind::Read | RequestKind::Admit => Some(0.0),
            RequestKind::Enter | RequestKind::Restart => self.state.map(|it| f64::from(it as u8)),
            RequestKind::Success
            | RequestKind::Failure
            | RequestKind::Ignored
            | RequestKind::SetBreak
            | RequestKind::Trip => self.ticket,
        };
        subject
            .and_then(|it| Request::from_numbers(self.kind as u8, it, self.ms.unwrap_or(0.0)))
            .ok_or_else(|| EngineError::new("A request lacks its ticket or its state"))
    }
}

record! {
    /// A circuit after a request.
    CircuitStatus as CircuitAnswer {
        state: State,
        /// The state before the request.
        before: State,
        /// The state that the circuit should now enter, if the request asked to defer that change.
        deferred: Option<State>,
        ticket: f64,
        /// Calls with an earlier ticket are no longer counted.
        oldest_ticket: f64,
        /// How long to stay away, unless the call was admitted or the next would be.
        refusal_ms: Option<f64>,
        /// Openings since it was last closed.
        trips: f64,
        /// Neither admitting a call nor its success could change anything.
        healthy: bool,
    }
}

record! {
    CallCounts as WindowCounts {
        calls: f64,
        failures: f64,
        slow_calls: f64,
    }
}

record! {
    Snapshot as CircuitCounts {
        state: State,
        failures: f64,
        window: CallCounts,
        successes: f64,
        probes: f64,
        trips: f64,
        retry_after_ms: f64,
    }
}

record! {
    struct MemoryCircuitAnswer {
        circuit: CircuitStatus,
        /// A shared breaker is working alone, because its scope has no room for it.
        found_table_full: bool,
    }
}

class! {
    /// A circuit in memory: an unshared one, or one of a scope's.
    BreakerCore {
        new(scope: Option<Handle<MemoryScopeCore>>, name: Text, rules: CircuitRules, now: Option<f64>);
        /// With `defer`, a change of state that time or an outcome calls for is reported and not made.
        fn ask(request: CircuitRequest, defer: bool, now: Option<f64>) -> MemoryCircuitAnswer;
        /// For an unshared circuit, which keeps its state.
        fn set_rules(rules: CircuitRules);
        /// Whether no sharer has changed the circuit since the last `ask`.
        fn is_current() -> bool;
        fn snapshot(now: Option<f64>) -> Snapshot;
    }
}

pub type BreakerCore = InMemory<Breaker<AnyTable>>;

impl BreakerCore {
    fn new(
        scope: Option<Handle<MemoryScopeCore>>,
        name: Text,
        rules: CircuitRules,
        now: Option<f64>,
    ) -> Result<Self> {
        Self::open(scope, name, &rules.into(), now)
    }

    fn ask(
        &mut self,
        request: CircuitRequest,
        defer: bool,
        now: Option<f64>,
    ) -> Result<MemoryCircuitAnswer> {
        let circuit = self.state.answer(request.checked()?, defer, self.location.clock(now))?;
        Ok(MemoryCircuitAnswer { circuit, found_table_full: self.state.found_table_full() })
    }

    fn set_rules(&mut self, rules: CircuitRules) {
        self.state.set_rules(rules.into());
    }

    fn is_current(&mut self) -> bool {
        self.state.is_current()
    }

    fn snapshot(&mut self, now: Option<f64>) -> Result<Snapshot> {
        Ok(self.state.snapshot(self.location.clock(now))?)
    }
}
