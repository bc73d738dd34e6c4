//! A limiter in any scope, with a clock that the test sets.

use std::rc::Rc;

use tempfile::TempDir;

use super::*;
use crate::core::limiter::RecordLayout;
use crate::state::any::AnyTable;
use crate::state::host::HostScope;
use crate::state::kinds::limiter::{Limiter, shape};
use crate::state::local::LocalTable;
use crate::state::process::ProcessScope;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Local,
    Process,
    Host,
}

pub const SCOPES: [Scope; 3] = [Scope::Local, Scope::Process, Scope::Host];
pub const SHARED_SCOPES: [Scope; 2] = [Scope::Process, Scope::Host];

/// Keeps one rig's shared state apart from every other's.
struct Home {
    scope: Scope,
    max_keys: usize,
    directory: TempDir,
}

impl Home {
    fn process_scope(&self) -> ProcessScope {
        ProcessScope::open(&self.directory.path().to_string_lossy())
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.process_scope().remove();
    }
}

pub struct Rig {
    pub limiter: Limiter<AnyTable>,
    pub now: f64,
    home: Rc<Home>,
}

impl Rig {
    pub fn new(scope: Scope, limits: &[Limit]) -> Self {
        Self::with_max_keys(scope, limits, KEYS.len() - 1)
    }

    pub fn with_max_keys(scope: Scope, limits: &[Limit], max_keys: usize) -> Self {
        // Unshared time starts at 0; a machine may have been up for a year.
        let now = if scope == Scope::Local { 0.0 } else { 3e10 };
        Self::join(
            Rc::new(Home { scope, max_keys, directory: TempDir::new().unwrap() }),
            limits,
            now,
        )
    }

    /// Another limiter of the same name.
    pub fn sharer(&self, limits: &[Limit]) -> Self {
        Self::join(self.home.clone(), limits, self.now)
    }

    fn join(home: Rc<Home>, limits: &[Limit], now: f64) -> Self {
        let layout = RecordLayout::new(limits, home.scope != Scope::Local);
        let shape = shape("limits", &layout, home.max_keys);
        let table = match home.scope {
            Scope::Local => AnyTable::Local(LocalTable::new(&shape)),
            Scope::Process => {
                AnyTable::Process(home.process_scope().table("item", &shape).unwrap())
            }
            Scope::Host => {
                let scope = HostScope::open("tests", Some(home.directory.path())).unwrap();
                AnyTable::Host(scope.table("item", &shape).unwrap())
            }
        };
        Self { limiter: Limiter::new(layout, table, || now).unwrap(), now, home }
    }

    pub fn ask(
        &mut self,
        key: Key,
        costs: &[f64],
        caller: Caller,
    ) -> (Option<Shortfall>, Vec<LimitStatus>) {
        let mut statuses = vec![LimitStatus::default(); costs.len()];
        let refusal = self.limiter.take(key, costs, caller, &mut statuses, || self.now);
        (refusal.unwrap(), statuses)
    }

    /// The same cost for each limit.
    pub fn costs(&self, cost: f64) -> Vec<f64> {
        vec![cost; self.limiter.limits()]
    }

    /// The advertised wait, or `None` for a grant.
    pub fn wait(&mut self, key: Key, cost: f64) -> Option<f64> {
        let (refusal, _) = self.ask(key, &self.costs(cost), Caller::Direct);
        refusal.map(|refusal| refusal.retry_after_ms)
    }

    pub fn take(&mut self, key: Key, cost: f64) -> bool {
        self.wait(key, cost).is_none()
    }

    pub fn peek(&mut self, key: Key) -> Vec<LimitStatus> {
        self.ask(key, &self.costs(0.0), Caller::Direct).1
    }

    /// Takes single permits until one is refused, and counts them.
    pub fn drain(&mut self, key: Key) -> f64 {
        (0..1000).take_while(|_| self.take(key, 1.0)).count() as f64
    }

    pub fn replay(mut self, key: Key, history: &[(f64, f64)]) -> Self {
        for &(gap_ms, cost) in history {
            self.now += gap_ms;
            self.take(key, cost);
        }
        self
    }

    pub fn adjust(&mut self, key: Key, costs: &[f64]) {
        self.limiter.adjust(key, costs, || self.now).unwrap();
    }

    pub fn pause(&mut self, key: Key, ms: f64) {
        self.limiter.pause(key, ms, || self.now).unwrap();
    }

    pub fn reset(&mut self, key: Key) {
        self.limiter.reset(key, || self.now).unwrap();
    }

    /// Changes the first limit.
    pub fn configure(&mut self, settings: Settings) {
        self.limiter.configure(|all| all[0] = settings, || self.now).unwrap();
    }
}
