//! The limiters and breakers of a Redis scope. A `now` is a test's time, or `NaN` for the server's.

use std::rc::Rc;

use bytemuck::cast_slice;
use napi::bindgen_prelude::Utf16String;
use napi::{Env, Result};
use napi_derive::napi;

use super::{Core, RedisScope, report};
use crate::binding::breaker::{CircuitCounts, CircuitRules, reading_numbers};
use crate::binding::handles::{self, Handle};
use crate::binding::hot::Call;
use crate::binding::limiter::{LimitSettings, LimiterSpec, asker, write_verdict};
use crate::core::breaker::{Reading, Request};
use crate::core::limiter::Settings;
use crate::scope::redis::limiter::{self, Answer, Decision, Operation};
use crate::scope::redis::{Shared, breaker};

type Member<T> = (Rc<Core>, Shared<T>);

#[napi]
pub struct RedisLimiter {
    handle: Handle,
}

#[napi]
impl RedisLimiter {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, scope: &RedisScope, spec: LimiterSpec, now: f64) -> Result<Self> {
        let name: Vec<u16> = spec.name.encode_utf16().collect();
        let (limits, max_keys) = (spec.limits()?, spec.max_keys as usize);
        let limiter = scope
            .core
            .with(env, |scope| scope.limiter(&name, &spec.kind, &limits, max_keys, now))??;
        Ok(Self { handle: Handle::new((scope.core.clone(), limiter))? })
    }

    #[napi]
    pub fn handle(&self) -> u32 {
        self.handle.number()
    }

    /// True if the call had not been sent, and so gets no answer.
    #[napi(catch_unwind)]
    pub fn cancel(&self, env: &Env, id: u32) -> Result<bool> {
        handles::with(
            self.handle.number(),
            |(core, limiter): &mut Member<limiter::RedisLimiter>| {
                core.with(env, |_| limiter.borrow().cancel(id))
            },
        )
    }

    /// As last seen.
    #[napi(catch_unwind)]
    pub fn settings(&self) -> Result<Vec<LimitSettings>> {
        handles::with(self.handle.number(), |(_, limiter): &mut Member<limiter::RedisLimiter>| {
            let to_js = |&Settings { limit, period_ms, burst, initial }| LimitSettings {
                limit,
                period_ms,
                burst,
                initial,
            };
            Ok(limiter.borrow().settings().iter().map(to_js).collect())
        })
    }
}

#[napi]
pub struct RedisBreaker {
    handle: Handle,
}

#[napi]
impl RedisBreaker {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        scope: &RedisScope,
        name: Utf16String,
        rules: CircuitRules,
    ) -> Result<Self> {
        let breaker = scope.core.with(env, |scope| scope.breaker(&name, rules.into()))??;
        Ok(Self { handle: Handle::new((scope.core.clone(), breaker))? })
    }

    #[napi]
    pub fn handle(&self) -> u32 {
        self.handle.number()
    }

    /// For an admission. True if it had not been sent, and so gets no answer.
    #[napi(catch_unwind)]
    pub fn cancel(&self, env: &Env, id: u32) -> Result<bool> {
        handles::with(
            self.handle.number(),
            |(core, breaker): &mut Member<breaker::RedisBreaker>| {
                core.with(env, |_| breaker.borrow_mut().cancel(id))
            },
        )
    }

    /// As last seen.
    #[napi(catch_unwind)]
    pub fn snapshot(&self, now: f64) -> Result<CircuitCounts> {
        handles::with(self.handle.number(), |(_, breaker): &mut Member<breaker::RedisBreaker>| {
            Ok(breaker.borrow().snapshot(now).into())
        })
    }
}

pub(super) fn write_answer(numbers: &mut [f64], answer: Answer) {
    if let Some(Decision { refusal, now, standings, costs }) = answer {
        write_verdict(numbers, refusal, now, &standings, &costs);
    }
}

pub(super) fn write_reading(numbers: &mut [f64], reading: Reading) {
    numbers[..8].copy_from_slice(&reading_numbers(reading));
}

/// Takes an operation of `js/redis/limiter.ts`, its operand, and its values. A take gives a verdict.
pub fn ask_limiter(Call { env, handle, now, key, numbers }: Call) -> Result<()> {
    handles::with(handle, |(core, limiter): &mut Member<limiter::RedisLimiter>| {
        let limiter = &mut *limiter.borrow_mut();
        let (code, operand, costs) = (numbers[0], numbers[1], &numbers[2..][..limiter.limits()]);
        let operation = match code as u8 {
            0..=2 => Operation::Take { asker: asker(code, operand), costs },
            3 => Operation::Adjust(costs),
            4 => Operation::Pause { ms: operand },
            5 => Operation::Reset,
            6 => Operation::Configure(cast_slice(&numbers[2..][..4 * costs.len()])),
            _ => Operation::GiveUpTurn { since: operand },
        };
        let asked = core.with(&env, |_| limiter.ask(key, operation, now))?;
        report(numbers, asked, write_answer)
    })
}

/// Takes a request's three numbers, and gives a reading.
pub fn ask_circuit(Call { env, handle, now, numbers, .. }: Call) -> Result<()> {
    handles::with(handle, |(core, breaker): &mut Member<breaker::RedisBreaker>| {
        let request = Request::from_numbers(numbers[0] as u8, numbers[1], numbers[2]);
        let asked = core.with(&env, |_| breaker.borrow_mut().ask(request, now))?;
        report(numbers, asked, write_reading)
    })
}
