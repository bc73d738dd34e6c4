use crate::core::budget::{Attempts, Rules};
use crate::engine::protocol::class::class;
use crate::engine::protocol::handles::Object;
use crate::state::steady_clock::SteadyClock;

class! {
    /// The budget that retries and hedges share.
    BudgetCore {
        new(ratio: f64, min_per_second: f64, window_ms: f64);
        /// Keeps the attempts that have been counted.
        fn set_rules(ratio: f64, min_per_second: f64, window_ms: f64);
        /// Counts a first attempt.
        fn deposit(now: f64);
        /// Counts a retry, if one is allowed.
        fn withdraw(now: f64) -> bool;
        /// How many retries it would allow.
        fn balance(now: f64) -> f64;
    }
}

pub struct BudgetCore {
    rules: Rules,
    attempts: Attempts,
    clock: SteadyClock,
}

impl Object for BudgetCore {}

impl BudgetCore {
    fn new(ratio: f64, min_per_second: f64, window_ms: f64) -> Self {
        Self {
            rules: Rules::new(ratio, min_per_second, window_ms),
            attempts: Attempts::default(),
            clock: SteadyClock::default(),
        }
    }

    fn set_rules(&mut self, ratio: f64, min_per_second: f64, window_ms: f64) {
        self.rules = Rules::new(ratio, min_per_second, window_ms);
    }

    fn deposit(&mut self, now: f64) {
        self.attempts.deposit(&self.rules, self.clock.read(now));
    }

    fn withdraw(&mut self, now: f64) -> bool {
        self.attempts.withdraw(&self.rules, self.clock.read(now))
    }

    fn balance(&mut self, now: f64) -> f64 {
        self.attempts.balance(&self.rules, self.clock.read(now))
    }
}
