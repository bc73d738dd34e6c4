//! A limiter in memory.

use super::in_memory::InMemory;
use super::limiter_types::{
    CorrectedCosts, LimitSpec, LimiterSettings, PerLimit, SettingsChange, TakeAnswer, correction,
    limiter_spec, per_limit,
};
use super::memory_scope::MemoryScopeCore;
use super::wait_queue::{Costs, WaitQueueCore};
use crate::core::limiter::{Caller, LimitStatus, MAX_LIMITS, PrepaidPermits, Settings, Shortfall};
use crate::engine::protocol::class::{Numbers, Shared, Text, class};
use crate::engine::protocol::error::Result;
use crate::engine::protocol::handles::Handle;
use crate::engine::protocol::wire::record;
use crate::state::any::AnyTable;
use crate::state::kinds::limiter::Limiter;
use crate::state::table::Key;

record! {
    struct Charge {
        /// On the store's clock.
        charged_at: f64,
        refusal: Option<Shortfall>,
    }
}

/// Wraps a clock, so that `time` is left with its last reading.
#[inline]
fn noting(time: &mut f64, mut clock: impl FnMut() -> f64) -> impl FnMut() -> f64 {
    move || {
        *time = clock();
        *time
    }
}

record! {
    /// Answers given in advance: for the next `ms`, so many requests of cost 1 pass, and no more.
    PrepaidPermits as PrepaidAnswer {
        permits: f64,
        ms: f64,
    }
}

class! {
    /// A limiter in memory: an unshared one, or one of a scope's. A caller behind its own thread's
    /// waiters has a `priority` of `-Infinity`.
    LimiterCore {
        new(
            scope: Option<Handle<MemoryScopeCore>>,
            name: Text,
            kind: Text,
            limits: PerLimit<LimitSpec>,
            settings: LimiterSettings,
            now: Option<f64>,
        );
        fn take(key: Key, priority: f64, now: Option<f64>, costs: Costs) -> TakeAnswer;
        /// What `take` would answer, with nothing spent.
        fn peek(key: Key, priority: f64, now: Option<f64>, costs: Costs) -> TakeAnswer;
        /// A cheaper `take`, which gives only the refusal.
        fn acquire(key: Key, priority: f64, now: Option<f64>, costs: Costs) -> Option<Shortfall>;
        /// Like `acquire`, with the time that `correct` needs.
        fn charge(key: Key, priority: f64, now: Option<f64>, costs: Costs) -> Charge;
        /// Frees a lease's slots and corrects its charge. `costs` has each limit's charge, then each actual cost.
        fn correct(key: Key, charged_at: f64, now: Option<f64>, costs: CorrectedCosts);
        /// Leaves no limit with more than its entry.
        fn lower_to(key: Key, remaining: Costs, now: Option<f64>);
        /// Answers the queue's ask for that key.
        fn serve(key: Key, queue: Shared<WaitQueueCore>, key_id: f64, now: Option<f64>);
        /// Whether no key of an unshared limiter owes anything or is paused.
        fn is_idle(now: Option<f64>) -> bool;
        /// For the calls without a key.
        fn prepay(now: Option<f64>) -> PrepaidPermits;
        /// A cost may be negative.
        fn adjust(key: Key, costs: Costs, now: Option<f64>);
        fn pause(key: Key, ms: f64, now: Option<f64>);
        fn reset(key: Key, now: Option<f64>);
        fn configure(changes: PerLimit<SettingsChange>, now: Option<f64>);
        fn give_up_turn(key: Key, since: f64, now: Option<f64>);
        /// The settings in force for the key.
        fn settings(key: Key, now: Option<f64>) -> PerLimit<Settings>;
    }
}

enum Spending {
    Take,
    Peek,
}

pub type LimiterCore = InMemory<Limiter<AnyTable>>;

impl LimiterCore {
    fn new(
        scope: Option<Handle<MemoryScopeCore>>,
        name: Text,
        kind: Text,
        limits: PerLimit<LimitSpec>,
        settings: LimiterSettings,
        now: Option<f64>,
    ) -> Result<Self> {
        Self::open(scope, name, &limiter_spec(kind, limits, settings)?, now)
    }

    #[inline]
    fn take(
        &mut self,
        key: Key,
        priority: f64,
        now: Option<f64>,
        costs: Costs,
    ) -> Result<TakeAnswer> {
        self.decide(Spending::Take, key, priority, now, costs)
    }

    fn peek(
        &mut self,
        key: Key,
        priority: f64,
        now: Option<f64>,
        costs: Costs,
    ) -> Result<TakeAnswer> {
        self.decide(Spending::Peek, key, priority, now, costs)
    }

    #[inline(always)]
    fn decide(
        &mut self,
        spending: Spending,
        key: Key,
        priority: f64,
        now: Option<f64>,
        Numbers(costs): Costs,
    ) -> Result<TakeAnswer> {
        let (costs, caller) = (per_limit(costs, self.state.limits())?, Caller::of(priority));
        let statuses = &mut [LimitStatus::default(); MAX_LIMITS][..costs.len()];
        let mut time = 0.0;
        let clock = noting(&mut time, self.location.clock(now));
        let refusal = match spending {
            Spending::Take => self.state.take(key, costs, caller, statuses, clock)?,
            Spending::Peek => self.state.peek(key, costs, caller, statuses, clock)?,
        };
        Ok(TakeAnswer::new(refusal, statuses, costs, time))
    }

    #[inline]
    fn acquire(
        &mut self,
        key: Key,
        priority: f64,
        now: Option<f64>,
        Numbers(costs): Costs,
    ) -> Result<Option<Shortfall>> {
        let costs = per_limit(costs, self.state.limits())?;
        Ok(self.state.take(key, costs, Caller::of(priority), &mut [], self.location.clock(now))?)
    }

    #[inline]
    fn charge(
        &mut self,
        key: Key,
        priority: f64,
        now: Option<f64>,
        Numbers(costs): Costs,
    ) -> Result<Charge> {
        let (costs, mut charged_at) = (per_limit(costs, self.state.limits())?, 0.0);
        let clock = noting(&mut charged_at, self.location.clock(now));
        let refusal = self.state.take(key, costs, Caller::of(priority), &mut [], clock)?;
        Ok(Charge { charged_at, refusal })
    }

    #[inline]
    fn correct(
        &mut self,
        key: Key,
        charged_at: f64,
        now: Option<f64>,
        Numbers(costs): CorrectedCosts,
    ) -> Result<()> {
        let correction = correction(charged_at, costs, self.state.limits())?;
        Ok(self.state.correct(key, correction, self.location.clock(now))?)
    }

    fn lower_to(&mut self, key: Key, Numbers(remaining): Costs, now: Option<f64>) -> Result<()> {
        let remaining = per_limit(remaining, self.state.limits())?;
        Ok(self.state.lower_to(key, remaining, self.location.clock(now))?)
    }

    fn serve(
        &mut self,
        key: Key,
        Shared(queue): Shared<WaitQueueCore>,
        key_id: f64,
        now: Option<f64>,
    ) -> Result<()> {
        let clock = self.location.clock(now);
        let served = queue.with_ask(key_id, None, now, |ask| self.state.serve(key, ask, clock))?;
        queue.finish_ask(key_id, served, now);
        Ok(())
    }

    fn is_idle(&mut self, now: Option<f64>) -> Result<bool> {
        Ok(self.state.is_idle(self.location.clock(now))?)
    }

    fn prepay(&mut self, now: Option<f64>) -> Result<PrepaidPermits> {
        Ok(self.state.prepaid_permits(self.location.clock(now))?)
    }

    fn adjust(&mut self, key: Key, Numbers(costs): Costs, now: Option<f64>) -> Result<()> {
        let costs = per_limit(costs, self.state.limits())?;
        Ok(self.state.adjust(key, costs, self.location.clock(now))?)
    }

    fn pause(&mut self, key: Key, ms: f64, now: Option<f64>) -> Result<()> {
        Ok(self.state.pause(key, ms, self.location.clock(now))?)
    }

    fn reset(&mut self, key: Key, now: Option<f64>) -> Result<()> {
        Ok(self.state.reset(key, self.location.clock(now))?)
    }

    fn configure(&mut self, changes: PerLimit<SettingsChange>, now: Option<f64>) -> Result<()> {
        let changes = per_limit(&changes, self.state.limits())?;
        let apply = |all: &mut [Settings]| {
            for (settings, change) in all.iter_mut().zip(changes) {
                settings.change(change.with_nan_for_unchanged());
            }
        };
        self.state.configure(apply, self.location.clock(now))?;
        #[cfg(native)]
        self.state.keep_overridden_records(self.location.clock(now))?;
        Ok(())
    }

    fn give_up_turn(&mut self, key: Key, since: f64, now: Option<f64>) -> Result<()> {
        Ok(self.state.give_up_turn(key, since, self.location.clock(now))?)
    }

    fn settings(&mut self, key: Key, now: Option<f64>) -> Result<PerLimit<Settings>> {
        Ok(self.state.settings(key, self.location.clock(now))?.into_iter().collect())
    }
}
