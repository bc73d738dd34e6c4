//! The choice of calls to inject a fault into.

use napi_derive::napi;

use crate::core::chaos::Chaos;

#[napi]
pub struct ChaosPolicy {
    chaos: Chaos,
}

#[napi]
impl ChaosPolicy {
    /// A seed may be any number.
    #[napi(constructor)]
    pub fn new(rate: f64, seed: Option<f64>) -> Self {
        Self { chaos: Chaos::new(rate, seed.map(f64::to_bits)) }
    }

    #[napi]
    pub fn strikes(&mut self, random: f64) -> bool {
        self.chaos.strikes(random)
    }
}
