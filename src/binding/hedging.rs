//! The schedule of hedges.

use napi_derive::napi;

use crate::core::hedging::Hedging;

#[napi]
pub struct HedgingPolicy {
    hedging: Hedging,
}

#[napi]
impl HedgingPolicy {
    #[napi(constructor)]
    pub fn new(delay_ms: f64, max_hedges: f64) -> Self {
        Self { hedging: Hedging { delay_ms, max_hedges } }
    }

    #[napi]
    pub fn next_due_ms(&self, started: f64, anchor: f64) -> Option<f64> {
        self.hedging.next_due_ms(started, anchor)
    }
}
