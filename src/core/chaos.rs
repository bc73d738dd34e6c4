//! Which calls get a fault injected.

pub struct Chaos {
    rate: f64,
    seeded: Option<fastrand::Rng>,
}

impl Chaos {
    pub fn new(rate: f64, seed: Option<u64>) -> Self {
        Self { rate, seeded: seed.map(fastrand::Rng::with_seed) }
    }

    /// Whether to inject a fault into this call. `random` is in [0, 1), and is ignored if there is
    /// a seed.
    pub fn injects(&mut self, random: f64) -> bool {
        self.seeded.as_mut().map_or(random, fastrand::Rng::f64) < self.rate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(rate: f64, seed: u64) -> Vec<bool> {
        let mut chaos = Chaos::new(rate, Some(seed));
        (0..10_000).map(|_| chaos.injects(0.0)).collect()
    }

    #[test]
    fn a_seed_repeats_at_the_rate() {
        assert_eq!(run(0.3, 1), run(0.3, 1));
        assert_ne!(run(0.3, 1), run(0.3, 2));
        assert!((2850..3150).contains(&run(0.3, 1).iter().filter(|&&injected| injected).count()));
    }

    #[test]
    fn the_ends_of_the_range_are_never_and_always() {
        assert!(!Chaos::new(0.0, None).injects(0.0));
        assert!(Chaos::new(1.0, None).injects(0.999_999));
    }
}
