use crate::core::chaos::Chaos;
use crate::engine::protocol::class::class;
use crate::engine::protocol::handles::Object;

class! {
    /// Chooses the calls to inject a fault into. A seed may be any number.
    ChaosCore {
        new(rate: f64, seed: Option<f64>);
        /// `random` is in [0, 1), and is used only with no seed.
        fn injects(random: f64) -> bool;
    }
}

pub struct ChaosCore(Chaos);

impl Object for ChaosCore {}

impl ChaosCore {
    fn new(rate: f64, seed: Option<f64>) -> Self {
        Self(Chaos::new(rate, seed.map(f64::to_bits)))
    }

    fn injects(&mut self, random: f64) -> bool {
        self.0.injects(random)
    }
}
