//! Shared by the unit tests.

use proptest::test_runner::{Config, RngSeed};

/// Property tests see the same cases in every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
