//! The built-in backoffs.

use napi_derive::napi;

use crate::core::backoff::{Backoff, Curve};

#[napi(string_enum = "camelCase")]
pub enum BackoffCurve {
    Constant,
    Linear,
    Exponential,
    Full,
    Equal,
    Decorrelated,
    DecorrelatedV2,
}

impl From<BackoffCurve> for Curve {
    fn from(curve: BackoffCurve) -> Self {
        match curve {
            BackoffCurve::Constant => Self::Constant,
            BackoffCurve::Linear => Self::Linear,
            BackoffCurve::Exponential => Self::Exponential,
            BackoffCurve::Full => Self::FullJitter,
            BackoffCurve::Equal => Self::EqualJitter,
            BackoffCurve::Decorrelated => Self::Decorrelated,
            BackoffCurve::DecorrelatedV2 => Self::DecorrelatedV2,
        }
    }
}

macro_rules! backoff_classes {
    ($($class:ident),*) => {$(
        #[napi]
        pub struct $class {
            backoff: Backoff,
            carry: Option<f64>,
        }

        #[napi]
        impl $class {
            #[napi(constructor, ts_args_type = "curve: `${BackoffCurve}`, initialMs: number, maxMs: number, multiplier: number")]
            pub fn new(curve: BackoffCurve, initial_ms: f64, max_ms: f64, multiplier: f64) -> Self {
                Self { backoff: Backoff { curve: curve.into(), initial_ms, max_ms, multiplier }, carry: None }
            }

            /// `attempt` may be any number.
            #[napi]
            pub fn get_delay(&mut self, attempt: f64, random: f64) -> f64 {
                self.backoff.delay(attempt, random, &mut self.carry)
            }

            /// Replaces what links one delay to the next, and returns what it was.
            #[napi]
            pub fn swap_carry(&mut self, carry: Option<f64>) -> Option<f64> {
                std::mem::replace(&mut self.carry, carry)
            }
        }
    )*};
}

backoff_classes!(ConstantBackoff, LinearBackoff, ExponentialBackoff, ExponentialBackoffWithJitter);
