//! The limiter that stands in during an outage. It outlives each, so that a link that comes and goes
//! does not hand out a new burst every time.

use super::Decision;
use super::operation::Step;
use crate::core::limiter::control::{InForce, set_pause};
use crate::core::limiter::{Asker, Kind, Plan, Settings, Shortfall, turn::RENEW_MS};
use crate::scope::error::ScopeError;
use crate::scope::limiter::{Limiter, shape};
use crate::scope::local::LocalTable;
use crate::scope::table::{Key, Table};

pub struct Fallback {
    kinds: Vec<Kind>,
    max_keys: usize,
    /// Made in the first outage, with the shared settings and pause that it last followed.
    local: Option<(Limiter<LocalTable>, Vec<Settings>, f64)>,
}

/// A share leaves room for one permit at least, or it would refuse every call.
fn share_of(kind: Kind, settings: Settings, share: f64) -> Settings {
    let whole = |permits: f64| (permits * share).max(permits.min(1.0));
    let limit = match kind {
        Kind::TokenBucket | Kind::Gcra => settings.limit * share,
        Kind::FixedWindow | Kind::SlidingWindow => whole(settings.limit),
    };
    Settings { limit, burst: whole(settings.burst), initial: whole(settings.initial), ..settings }
}

impl Fallback {
    pub fn new(kinds: Vec<Kind>, max_keys: usize) -> Self {
        Self { kinds, max_keys, local: None }
    }

    /// Takes up the settings and the pause that were last seen in Redis.
    pub fn follow(&mut self, shared: InForce, share: f64, now: f64) -> Result<(), ScopeError> {
        let limits = self.kinds.iter().zip(shared.settings);
        let limits = limits.map(|(&kind, &settings)| (kind, share_of(kind, settings, share)));
        let (limiter, settings, paused_until) = match &mut self.local {
            Some(local) => local,
            none => {
                let plan = Plan::new(&limits.clone().collect::<Vec<_>>(), false);
                let table = LocalTable::new(&shape("", &plan, self.max_keys));
                none.insert((Limiter::new(plan, table, || now)?, shared.settings.to_vec(), 0.0))
            }
        };
        if settings != shared.settings {
            settings.copy_from_slice(shared.settings);
            let change = |all: &mut [Settings]| {
                all.iter_mut().zip(limits.clone()).for_each(|(old, (_, new))| *old = new);
            };
            limiter.configure(change, || now)?;
        }
        if std::mem::replace(paused_until, shared.paused_until) != shared.paused_until {
            limiter.table.update_control(|| now, |words, _| set_pause(words, |_| *paused_until))?;
        }
        Ok(())
    }

    /// `unused` is what the whole limit would say if nothing had been spent.
    pub fn take(
        &mut self,
        key: Key,
        asker: Asker,
        unused: Decision,
        now: f64,
    ) -> Result<Decision, ScopeError> {
        let mut decision = unused;
        let Some((limiter, ..)) = &mut self.local else { return Ok(decision) };
        let impossible = decision.refusal.is_some_and(|wait| wait.retry_after_ms.is_infinite());
        decision.refusal =
            limiter.take(key, &decision.costs, asker, &mut decision.standings, || now)?;
        if !impossible && decision.refusal.is_some_and(|wait| wait.retry_after_ms.is_infinite()) {
            // Too much for a share is not too much for ever: Redis may be back soon.
            decision.refusal = Some(Shortfall::of(RENEW_MS));
            for standing in &mut decision.standings {
                standing.retry_after_ms = standing.retry_after_ms.min(RENEW_MS);
            }
        }
        Ok(decision)
    }

    pub fn apply(&mut self, key: Key, step: Step, now: f64) -> Result<(), ScopeError> {
        let Some((limiter, ..)) = &mut self.local else { return Ok(()) };
        match step {
            Step::Adjust(costs) => limiter.adjust(key, costs, || now),
            Step::Pause(ms) | Step::PauseAll(ms) => limiter.pause(key, ms, || now),
            Step::Reset | Step::ResetAll => limiter.reset(key, || now),
            Step::Take { .. } | Step::Configure | Step::Other => Ok(()),
        }
    }

    /// A reset that Redis has made also clears what is left here of an earlier outage.
    pub fn mirror(&mut self, key: Key, step: Step, now: f64) {
        if let Step::Reset | Step::ResetAll = step {
            // A reset takes no place in the table, so it cannot fail.
            let _ = self.apply(key, step, now);
        }
    }
}
