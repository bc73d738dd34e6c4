//! The limiters of the in-memory scopes.

use napi::bindgen_prelude::{ObjectFinalize, Utf16String};
use napi::{Env, Error, Result};
use napi_derive::napi;

use super::handles::{self, Handle, ReportedBytes, report_growth};
use super::hot::Call;
use super::scope::{Home, Scope};
use crate::core::limiter::{
    Asker, Kind, MAX_LIMITS, Plan, Settings, Shortfall, Standing, tightest,
};
use crate::scope::any::AnyTable;
use crate::scope::error::ScopeError;
use crate::scope::limiter::{Limiter, shape};
use crate::scope::local::LocalTable;

/// In a change of settings, `NaN` leaves that one as it is.
#[napi(object)]
#[derive(Clone, Copy)]
pub struct LimitSettings {
    pub limit: f64,
    pub period_ms: f64,
    pub burst: f64,
    pub initial: f64,
}

impl From<LimitSettings> for Settings {
    fn from(LimitSettings { limit, period_ms, burst, initial }: LimitSettings) -> Self {
        Self { limit, period_ms, burst, initial }
    }
}

#[napi(object)]
pub struct LimitSpec {
    pub algorithm: String,
    pub settings: LimitSettings,
}

#[napi(object)]
pub struct LimiterSpec {
    pub name: String,
    /// What sharers of the name must agree on.
    pub kind: String,
    pub limits: Vec<LimitSpec>,
    pub max_keys: u32,
}

impl LimiterSpec {
    pub fn limits(&self) -> Result<Vec<(Kind, Settings)>> {
        let limit = |spec: &LimitSpec| {
            Some((
                Kind::ALL.into_iter().find(|kind| kind.name() == spec.algorithm)?,
                spec.settings.into(),
            ))
        };
        let limits = self.limits.iter().map(limit).collect::<Option<Vec<_>>>();
        let valid = limits.filter(|limits| (1..=MAX_LIMITS).contains(&limits.len()));
        valid.ok_or_else(|| Error::from_reason("Not a limiter's limits"))
    }
}

pub struct LimiterCore {
    pub limiter: Limiter<AnyTable>,
    pub home: Home,
    reported: ReportedBytes,
}

impl LimiterCore {
    fn open(spec: &LimiterSpec, scope: Option<&Scope>, now: f64) -> Result<Handle> {
        let plan = Plan::new(&spec.limits()?, scope.is_some());
        let shape = shape(&spec.kind, &plan, spec.max_keys as usize);
        let table = match scope {
            Some(scope) => scope.open()?.limiter_table(&spec.name, &shape)?,
            None => AnyTable::Local(LocalTable::new(&shape)),
        };
        let mut home = Home::of(scope);
        let limiter = Limiter::new(plan, table, home.clock(now))?;
        Handle::new(Self { limiter, home, reported: ReportedBytes::default() })
    }

    #[inline]
    fn growth(&mut self) -> i64 {
        let AnyTable::Local(table) = &self.limiter.table else { return 0 };
        self.reported.catch_up(table.bytes())
    }
}

/// Runs a rare step, handing it the clock.
fn update(
    env: &Env,
    handle: &Handle,
    now: f64,
    step: impl FnOnce(
        &mut Limiter<AnyTable>,
        &mut dyn FnMut() -> f64,
    ) -> std::result::Result<(), ScopeError>,
) -> Result<()> {
    let growth = handles::with(handle.number(), |core: &mut LimiterCore| {
        step(&mut core.limiter, &mut core.home.clock(now))?;
        Ok(core.growth())
    })?;
    report_growth(env, growth)
}

macro_rules! limiter_classes {
    ($($class:ident),*) => {$(
        #[napi(custom_finalize)]
        pub struct $class {
            handle: Handle,
        }

        #[napi]
        impl $class {
            #[napi(constructor, catch_unwind)]
            pub fn new(spec: LimiterSpec, scope: Option<&Scope>, now: f64) -> Result<Self> {
                Ok(Self { handle: LimiterCore::open(&spec, scope, now)? })
            }

            #[napi]
            pub fn handle(&self) -> u32 {
                self.handle.number()
            }

            /// A cost may be negative.
            #[napi(catch_unwind)]
            pub fn adjust(&self, env: &Env, key: Option<Utf16String>, costs: Vec<f64>, now: f64) -> Result<()> {
                update(env, &self.handle, now, |limiter, clock| limiter.adjust(key.as_deref(), &costs, clock))
            }

            #[napi(catch_unwind)]
            pub fn pause(&self, env: &Env, key: Option<Utf16String>, ms: f64, now: f64) -> Result<()> {
                update(env, &self.handle, now, |limiter, clock| limiter.pause(key.as_deref(), ms, clock))
            }

            #[napi(catch_unwind)]
            pub fn reset(&self, env: &Env, key: Option<Utf16String>, now: f64) -> Result<()> {
                update(env, &self.handle, now, |limiter, clock| limiter.reset(key.as_deref(), clock))
            }

            #[napi(catch_unwind)]
            pub fn configure(&self, env: &Env, changes: Vec<LimitSettings>, now: f64) -> Result<()> {
                let change = |all: &mut [Settings]| {
                    all.iter_mut().zip(&changes).for_each(|(settings, &change)| settings.change(change.into()));
                };
                update(env, &self.handle, now, |limiter, clock| limiter.configure(change, clock))
            }

            #[napi(catch_unwind)]
            pub fn give_up_turn(&self, env: &Env, key: Option<Utf16String>, since: f64, now: f64) -> Result<()> {
                update(env, &self.handle, now, |limiter, clock| limiter.give_up_turn(key.as_deref(), since, clock))
            }

            #[napi(catch_unwind)]
            pub fn settings(&self) -> Result<Vec<LimitSettings>> {
                let all = handles::with(self.handle.number(), |core: &mut LimiterCore| Ok(core.limiter.settings()?))?;
                let to_js = |Settings { limit, period_ms, burst, initial }| LimitSettings { limit, period_ms, burst, initial };
                Ok(all.into_iter().map(to_js).collect())
            }
        }

        impl ObjectFinalize for $class {
            fn finalize(self, env: Env) -> Result<()> {
                let freed = handles::with(self.handle.number(), |core: &mut LimiterCore| Ok(core.reported.catch_up(0)));
                report_growth(&env, freed.unwrap_or(0))
            }
        }
    )*};
}

limiter_classes!(
    TokenBucketStrategy,
    GcraLimiter,
    FixedWindowLimiter,
    SlidingWindowLimiter,
    CombinedLimiter
);

/// `asker` is 0 for a newcomer, 1 for an overtaker and 2 for a waiter, whose `since` is `NaN` at first.
#[inline]
pub fn asker(asker: f64, since: f64) -> Asker {
    match asker as u8 {
        0 => Asker::Newcomer,
        1 => Asker::Overtaker,
        _ => Asker::Waiter { since: (!since.is_nan()).then_some(since) },
    }
}

/// As `js/limiters/verdict.ts` reads it: the two waits (0 for a grant), the time, the tightest limit's
/// index, and then four numbers for each standing.
#[inline]
pub fn write_verdict(
    numbers: &mut [f64],
    refusal: Option<Shortfall>,
    now: f64,
    standings: &[Standing],
    costs: &[f64],
) {
    let (retry_after_ms, recheck_ms) =
        refusal.map_or((0.0, 0.0), |wait| (wait.retry_after_ms, wait.recheck_ms));
    numbers[..4].copy_from_slice(&[
        retry_after_ms,
        recheck_ms,
        now,
        tightest(standings, costs) as f64,
    ]);
    for (numbers, standing) in numbers[4..].chunks_exact_mut(4).zip(standings) {
        numbers.copy_from_slice(&[
            standing.limit,
            standing.remaining,
            standing.retry_after_ms,
            standing.reset_ms,
        ]);
    }
}

/// Takes the asker, its `since`, and a cost for each limit. Gives a verdict.
pub fn take(Call { env, handle, now, key, numbers }: Call) -> Result<()> {
    let growth = handles::with(handle, |core: &mut LimiterCore| {
        let limits = core.limiter.limits();
        let costs: [f64; MAX_LIMITS] = std::array::from_fn(|index| numbers[2 + index]);
        let standings = &mut [Standing::default(); MAX_LIMITS][..limits];
        let (mut clock, mut decided_at) = (core.home.clock(now), now);
        let refusal = core.limiter.take(
            key,
            &costs[..limits],
            asker(numbers[0], numbers[1]),
            standings,
            || {
                decided_at = clock();
                decided_at
            },
        )?;
        write_verdict(numbers, refusal, decided_at, standings, &costs);
        Ok(if key.is_some() { core.growth() } else { 0 })
    })?;
    report_growth(&env, growth)
}

/// Takes what `take` does, and gives only the verdict's first number.
pub fn acquire(Call { env, handle, now, key, numbers }: Call) -> Result<()> {
    let growth = handles::with(handle, |core: &mut LimiterCore| {
        let (asker, costs) = (asker(numbers[0], f64::NAN), &numbers[2..2 + core.limiter.limits()]);
        let refusal = core.limiter.take(key, costs, asker, &mut [], core.home.clock(now))?;
        numbers[0] = refusal.map_or(0.0, |wait| wait.retry_after_ms);
        Ok(if key.is_some() { core.growth() } else { 0 })
    })?;
    report_growth(&env, growth)
}

/// Gives a lease's permits and its length.
pub fn lease(Call { handle, now, numbers, .. }: Call) -> Result<()> {
    let lease = handles::with(handle, |core: &mut LimiterCore| {
        Ok(core.limiter.lease(core.home.clock(now))?)
    })?;
    numbers[..2].copy_from_slice(&[lease.permits, lease.ms]);
    Ok(())
}
