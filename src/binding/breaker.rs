//! The circuits of the in-memory scopes.

use napi::Result;
use napi_derive::napi;

use super::handles::{self, Handle};
use super::hot::Call;
use super::scope::{Home, Scope};
use crate::core::breaker::{
    Counting, MAX_WINDOW_CALLS, Rate, Reading, Request, Rules, Snapshot, Span, State,
};
use crate::scope::any::AnyTable;
use crate::scope::breaker::Breaker;

#[napi(object)]
pub struct RateRule {
    /// With none, the window is `window_ms`.
    pub window_calls: Option<u32>,
    pub window_ms: f64,
    pub minimum_calls: f64,
    pub failure_threshold: f64,
    pub slow_threshold: f64,
    pub slower_than_ms: f64,
}

#[napi(object)]
pub struct WindowRule {
    pub duration_ms: f64,
    pub rolling: bool,
}

#[napi(object)]
pub struct CircuitRules {
    pub failure_threshold: f64,
    pub window: Option<WindowRule>,
    pub rate: Option<RateRule>,
    pub break_ms: f64,
    pub success_threshold: f64,
    pub max_probes: f64,
    pub probe_timeout_ms: f64,
}

impl From<CircuitRules> for Rules {
    fn from(rules: CircuitRules) -> Self {
        let CircuitRules {
            failure_threshold,
            window,
            rate,
            break_ms,
            success_threshold,
            max_probes,
            probe_timeout_ms,
        } = rules;
        let counting = match window {
            None => Counting::Consecutive,
            Some(WindowRule { duration_ms, rolling: true }) => Counting::Rolling { duration_ms },
            Some(WindowRule { duration_ms, rolling: false }) => Counting::Fixed { duration_ms },
        };
        let calls = |calls: u32| Span::Calls(MAX_WINDOW_CALLS.min(calls as usize));
        let rate = rate.map(|rate| Rate {
            span: rate.window_calls.map_or(Span::Ms(rate.window_ms), calls),
            minimum_calls: rate.minimum_calls,
            failure_threshold: rate.failure_threshold,
            slow_threshold: rate.slow_threshold,
            slower_than_ms: rate.slower_than_ms,
        });
        Self {
            failure_threshold,
            counting,
            rate,
            break_ms,
            success_threshold,
            max_probes,
            probe_timeout_ms,
        }
    }
}

#[napi(object)]
pub struct CircuitCounts {
    pub state: u32,
    pub failures: f64,
    pub window_calls: f64,
    pub window_failures: f64,
    pub window_slow_calls: f64,
    pub successes: f64,
    pub probes: f64,
    pub trips: f64,
    pub retry_after_ms: f64,
}

impl From<Snapshot> for CircuitCounts {
    fn from(
        Snapshot { state, failures, window, successes, probes, trips, retry_after_ms }: Snapshot,
    ) -> Self {
        let (window_calls, window_failures, window_slow_calls) =
            (window.calls, window.failures, window.slow_calls);
        Self {
            state: state as u32,
            failures,
            window_calls,
            window_failures,
            window_slow_calls,
            successes,
            probes,
            trips,
            retry_after_ms,
        }
    }
}

pub struct BreakerCore {
    pub breaker: Breaker<AnyTable>,
    pub home: Home,
}

#[napi]
pub struct CircuitBreakerPolicy {
    handle: Handle,
}

#[napi]
impl CircuitBreakerPolicy {
    #[napi(constructor, catch_unwind)]
    pub fn new(rules: CircuitRules, name: String, scope: Option<&Scope>, now: f64) -> Result<Self> {
        let mut home = Home::of(scope);
        let breaker = match scope {
            Some(scope) => Breaker::shared(
                rules.into(),
                scope.open()?.breaker_table(&name)?,
                &name,
                home.clock(now),
            )?,
            None => Breaker::unshared(rules.into()),
        };
        Ok(Self { handle: Handle::new(BreakerCore { breaker, home })? })
    }

    #[napi]
    pub fn handle(&self) -> u32 {
        self.handle.number()
    }

    #[napi(catch_unwind)]
    pub fn snapshot(&self, now: f64) -> Result<CircuitCounts> {
        handles::with(self.handle.number(), |core: &mut BreakerCore| {
            Ok(core.breaker.snapshot(core.home.clock(now))?.into())
        })
    }
}

/// As `js/breaker/reading.ts` reads it, with −1 for none.
#[inline]
pub fn reading_numbers(reading: Reading) -> [f64; 8] {
    let code = |state: State| f64::from(state as u8);
    [
        code(reading.state),
        code(reading.before),
        reading.deferred.map_or(-1.0, code),
        reading.ticket,
        reading.oldest_ticket,
        reading.refusal_ms.map_or(-1.0, f64::ceil),
        reading.trips,
        reading.healthy.into(),
    ]
}

/// Takes a request's three numbers and whether to defer. Gives a reading, and whether the breaker is crowded out.
pub fn ask(Call { handle, now, numbers, .. }: Call) -> Result<()> {
    handles::with(handle, |BreakerCore { breaker, home }| {
        let reading = breaker.answer(
            Request::from_numbers(numbers[0] as u8, numbers[1], numbers[2]),
            numbers[3] != 0.0,
            home.clock(now),
        )?;
        numbers[..8].copy_from_slice(&reading_numbers(reading));
        numbers[8] = breaker.is_crowded_out().into();
        Ok(())
    })
}

/// Gives whether the last reading still holds.
pub fn is_current(Call { handle, numbers, .. }: Call) -> Result<()> {
    numbers[0] =
        handles::with(handle, |core: &mut BreakerCore| Ok(core.breaker.is_current()))?.into();
    Ok(())
}
