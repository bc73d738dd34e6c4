//! The retry decision, and the budget that retries and hedges share.

use napi::Either;
use napi_derive::napi;

use crate::core::budget::Budget;
use crate::core::retry::{Plan, Proposal, Retry};
use crate::scope::steady_clock::SteadyClock;

#[napi]
pub struct RetryPolicy {
    retry: Retry,
}

#[napi]
impl RetryPolicy {
    #[napi(constructor)]
    pub fn new(max_attempts: f64, max_duration_ms: f64, max_hint_ms: f64) -> Self {
        Self { retry: Retry { max_attempts, max_duration_ms, max_hint_ms } }
    }

    #[napi]
    pub fn may_start(&self, elapsed_ms: f64) -> bool {
        self.retry.may_start(elapsed_ms)
    }

    #[napi]
    pub fn has_retry_after(&self, attempt: f64) -> bool {
        self.retry.has_retry_after(attempt)
    }

    /// The delay, or why there is no retry. Any of the numbers may be `NaN` or negative.
    #[napi(ts_return_type = "number | 'pastMaxDuration' | 'pastDeadline'")]
    pub fn plan(
        &self,
        backoff_ms: f64,
        hint_ms: f64,
        elapsed_ms: f64,
        time_left_ms: f64,
        waits_in_full: bool,
    ) -> Either<f64, &'static str> {
        match self.retry.plan(Proposal {
            backoff_ms,
            hint_ms,
            elapsed_ms,
            time_left_ms,
            waits_in_full,
        }) {
            Plan::Wait(delay_ms) => Either::A(delay_ms),
            Plan::PastMaxDuration => Either::B("pastMaxDuration"),
            Plan::PastDeadline => Either::B("pastDeadline"),
        }
    }
}

#[napi]
pub struct RetryBudget {
    budget: Budget,
    clock: SteadyClock,
}

#[napi]
impl RetryBudget {
    #[napi(constructor)]
    pub fn new(ratio: f64, min_per_second: f64, window_ms: f64) -> Self {
        Self {
            budget: Budget::new(ratio, min_per_second, window_ms),
            clock: SteadyClock::default(),
        }
    }

    #[napi]
    pub fn deposit(&mut self, now: f64) {
        self.budget.deposit(self.clock.read(now));
    }

    #[napi]
    pub fn withdraw(&mut self, now: f64) -> bool {
        self.budget.withdraw(self.clock.read(now))
    }

    #[napi]
    pub fn balance(&mut self, now: f64) -> f64 {
        self.budget.balance(self.clock.read(now))
    }
}
