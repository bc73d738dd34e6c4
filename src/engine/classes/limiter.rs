//! A limiter in memory, and the types that a limiter in Redis shares with it.

use arrayvec::ArrayVec;

use super::memory_scope::{InMemory, MemoryScopeCore};
use super::wait_queue::{Costs, WaitQueueCore};
use crate::core::limiter::{
    AlgorithmKind, Caller, Correction, LimitStatus, MAX_LIMITS, MAX_SEGMENTS, PrepaidPermits,
    Settings, Shortfall, most_restrictive,
};
use crate::engine::protocol::class::{Numbers, Shared, Text, class};
use crate::engine::protocol::error::{EngineError, Result};
use crate::engine::protocol::handles::Handle;
use crate::engine::protocol::wire::{record, wire_enum};
use crate::state::any::AnyTable;
use crate::state::kinds::limiter::{Limiter, LimiterSpec};
use crate::state::table::Key;

/// One entry for each of a limiter's limits, in order.
pub type PerLimit<T> = ArrayVec<T, MAX_LIMITS>;

/// The entries, having checked that there is one for each of so many limits.
#[inline]
pub fn per_limit<T>(entries: &[T], limits: usize) -> Result<&[T]> {
    if entries.len() == limits {
        return Ok(entries);
    }
    Err(EngineError::new("A list must have an entry for each limit"))
}

wire_enum!(AlgorithmKind as Algorithm);

record! {
    /// The numbers of one limit, whatever its algorithm.
    Settings as CoreSettings {
        /// Permits that each period brings.
        limit: f64,
        period_ms: f64,
        /// Permits that can be saved up. The windows ignore it.
        burst: f64,
        /// Permits of a new key. Only the token bucket reads it.
        initial: f64,
    }
}

record! {
    /// A setting that is left out stays as it is.
    struct SettingsChange {
        limit: Option<f64>,
        period_ms: Option<f64>,
        burst: Option<f64>,
        initial: Option<f64>,
    }
}

impl SettingsChange {
    /// The form that `Settings::change` and the Redis script take.
    pub fn with_nan_for_unchanged(&self) -> Settings {
        let [limit, period_ms, burst, initial] =
            [self.limit, self.period_ms, self.burst, self.initial].map(|it| it.unwrap_or(f64::NAN));
        Settings { limit, period_ms, burst, initial }
    }
}

record! {
    struct LimitSpec {
        algorithm: AlgorithmKind,
        settings: Settings,
        /// Only a sliding window uses it.
        segments: u32,
    }
}

record! {
    /// The options that concern a limiter as a whole.
    struct LimiterSettings {
        /// On Redis it bounds only the fallback.
        max_keys: u32,
        reserved_share: f64,
        lease_ms: f64,
    }
}

pub fn limiter_spec(
    kind: Text,
    limits: PerLimit<LimitSpec>,
    settings: LimiterSettings,
) -> Result<LimiterSpec> {
    let LimiterSettings { max_keys, reserved_share, lease_ms } = settings;
    if limits.is_empty() {
        return Err(EngineError::new("A limiter needs a limit"));
    }
    let segments = limits.iter().map(|it| (it.segments as usize).clamp(1, MAX_SEGMENTS)).collect();
    let limits = limits.iter().map(|limit| (limit.algorithm, limit.settings)).collect();
    Ok(LimiterSpec {
        kind: kind.to_utf8(),
        limits,
        segments,
        reserved_share,
        lease_ms,
        shard: None,
        max_keys: max_keys as usize,
    })
}

record! {
    /// Has the fields of the public `RateLimitDecision`.
    struct LimitDecision {
        allowed: bool,
        limit: f64,
        remaining: f64,
        retry_after_ms: f64,
        reset_ms: f64,
    }
}

impl LimitDecision {
    #[inline]
    fn new(
        &LimitStatus { limit, remaining, reset_ms, .. }: &LimitStatus,
        retry_after_ms: f64,
    ) -> Self {
        Self { allowed: retry_after_ms == 0.0, limit, remaining, retry_after_ms, reset_ms }
    }
}

record! {
    struct TakeAnswer {
        /// The figures of the most restrictive limit, with the wait of the whole request.
        decision: LimitDecision,
        refusal: Option<Shortfall>,
        /// Each limit's own decision, if there are several limits.
        limits: Option<Box<PerLimit<LimitDecision>>>,
        /// On the store's clock.
        decided_at: f64,
    }
}

impl TakeAnswer {
    #[inline]
    pub fn new(
        refusal: Option<Shortfall>,
        statuses: &[LimitStatus],
        costs: &[f64],
        decided_at: f64,
    ) -> Self {
        let retry_after_ms = refusal.map_or(0.0, |wait| wait.retry_after_ms);
        let own = |status| LimitDecision::new(status, status.retry_after_ms);
        Self {
            decision: LimitDecision::new(
                &statuses[most_restrictive(statuses, costs)],
                retry_after_ms,
            ),
            refusal,
            limits: (statuses.len() > 1).then(|| Box::new(statuses.iter().map(own).collect())),
            decided_at,
        }
    }
}

record! {
    struct Charge {
        /// On the store's clock.
        charged_at: f64,
        refusal: Option<Shortfall>,
    }
}

/// `costs` has each limit's charge, and then each one's actual cost.
pub type CorrectedCosts<'a> = Numbers<'a, { 2 * MAX_LIMITS }>;

#[inline]
pub fn correction(charged_at: f64, costs: &[f64], limits: usize) -> Result<Correction<'_>> {
    let (charged, actual) = per_limit(costs, 2 * limits)?.split_at(limits);
    Ok(Correction { charged_at, charged, actual })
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
        let (spec, stored_name) = (limiter_spec(kind, limits, settings)?, name.to_utf8());
        let shared = scope.as_ref().filter(|_| cfg!(native));
        let shared = shared.map(|it| it.with(|it| Ok(it.catalog()?.scope.clone()))).transpose()?;
        let mut core = Self::open(scope, name, &spec, now)?;
        if let Some(scope) = shared {
            core.state.follow_overrides(scope, &stored_name, &spec.kind)?;
        }
        Ok(core)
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
        Ok(self.state.keep_overridden_records(self.location.clock(now))?)
    }

    fn give_up_turn(&mut self, key: Key, since: f64, now: Option<f64>) -> Result<()> {
        Ok(self.state.give_up_turn(key, since, self.location.clock(now))?)
    }

    fn settings(&mut self, key: Key, now: Option<f64>) -> Result<PerLimit<Settings>> {
        Ok(self.state.settings(key, self.location.clock(now))?.into_iter().collect())
    }
}
