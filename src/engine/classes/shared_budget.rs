use super::in_memory::InMemory;
use super::memory_scope::MemoryScopeCore;
use crate::core::budget::{Attempts, Rules};
use crate::engine::protocol::class::{Text, class};
use crate::engine::protocol::error::Result;
use crate::engine::protocol::handles::Handle;
use crate::engine::protocol::wire::record;
use crate::state::kinds::budget::Budget;
use crate::state::kinds::listed_name::apart_name;

record! {
    struct BudgetRules {
        ratio: f64,
        min_per_second: f64,
        window_ms: f64,
    }
}

impl From<BudgetRules> for Rules {
    fn from(rules: BudgetRules) -> Self {
        Self::new(rules.ratio, rules.min_per_second, rules.window_ms)
    }
}

class! {
    /// A retry budget in a process's or a host's scope.
    SharedBudgetCore {
        new(scope: Option<Handle<MemoryScopeCore>>, name: Text, rules: BudgetRules, now: Option<f64>);
        fn deposit(now: Option<f64>);
        fn withdraw(now: Option<f64>) -> bool;
        fn balance(now: Option<f64>) -> f64;
    }
}

pub type SharedBudgetCore = InMemory<Budget>;

impl SharedBudgetCore {
    fn new(
        scope: Option<Handle<MemoryScopeCore>>,
        Text(name): Text,
        rules: BudgetRules,
        now: Option<f64>,
    ) -> Result<Self> {
        Self::open(scope, Text(&apart_name(name)), &rules.into(), now)
    }

    fn deposit(&mut self, now: Option<f64>) -> Result<()> {
        Ok(self.state.update(self.location.clock(now), Attempts::deposit)?)
    }

    fn withdraw(&mut self, now: Option<f64>) -> Result<bool> {
        Ok(self.state.update(self.location.clock(now), Attempts::withdraw)?)
    }

    fn balance(&mut self, now: Option<f64>) -> Result<f64> {
        Ok(self.state.update(self.location.clock(now), Attempts::balance)?)
    }
}
