//! The settings of every property test: the same cases on each run.

use proptest::test_runner::{Config, RngSeed};

pub fn config() -> Config {
    Config { rng_seed: RngSeed::Fixed(0x5EED), failure_persistence: None, ..Config::default() }
}
