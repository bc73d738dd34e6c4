//! The local limiter that decides during an outage. It is kept between outages, so that a link that
//! comes and goes does not hand out a new burst every time.

use super::decision::{Answer, Decision};
use super::operation::Operation;
use crate::core::limiter::control::{InForce, set_pause};
use crate::core::limiter::turn::RENEW_MS;
use crate::core::limiter::{
    AlgorithmKind, Ask, Correction, LimitStatus, Outcome, Overrides, RecordLayout, Schedule,
    Served, Settings, Shortfall, WAITER_HEAD,
};
use crate::state::error::ScopeError;
use crate::state::kinds::limiter::memory::{Limiter, shape};
use crate::state::kinds::limiter::spec::LimiterSpec;
use crate::state::local::LocalTable;
use crate::state::table::{Key, Table};

pub struct Fallback {
    pub limiter: Limiter<LocalTable>,
    algorithms: Vec<AlgorithmKind>,
    share: f64,
    /// The shared settings and pause that it last followed.
    followed: Vec<Settings>,
    paused_until: f64,
}

/// A share leaves room for one permit at least, or it would refuse every call. A number that an
/// override leaves out stays `NaN`.
fn share_of(kind: AlgorithmKind, settings: Settings, share: f64) -> Settings {
    let whole = |permits: f64| if permits >= 1.0 { (permits * share).max(1.0) } else { permits };
    let limit = if kind.is_window() || kind == AlgorithmKind::Concurrency {
        whole(settings.limit)
    } else {
        settings.limit * share
    };
    Settings { limit, burst: whole(settings.burst), initial: whole(settings.initial), ..settings }
}

impl Fallback {
    pub fn new(
        spec: &LimiterSpec,
        shared: &[Settings],
        all_keys: &Schedule,
        share: f64,
        now: f64,
    ) -> Result<Self, ScopeError> {
        let algorithms: Vec<_> = spec.limits.iter().map(|&(kind, _)| kind).collect();
        let limits = algorithms.iter().zip(shared);
        let limits: Vec<_> = limits.map(|(&kind, &it)| (kind, share_of(kind, it, share))).collect();
        let layout = RecordLayout::with_segments(&limits, &spec.segments, false)
            .reserving(spec.reserved_share);
        let table = LocalTable::new(&shape("", &layout, spec.max_keys));
        let limiter = Limiter::new(layout, table, || now)?;
        let mut new =
            Self { limiter, algorithms, share, followed: shared.to_vec(), paused_until: 0.0 };
        // The record without a key has been started, and must start again under the override.
        new.follow_overrides(all_keys, &Schedule::default());
        new.limiter.reset(None, || now)?;
        Ok(new)
    }

    /// Takes up the settings and the pause that were last seen in Redis, and the next key's overrides.
    pub fn follow(
        &mut self,
        shared: InForce,
        overrides: &Overrides,
        now: f64,
    ) -> Result<(), ScopeError> {
        if self.followed != shared.settings {
            self.follow_overrides(&overrides.all, &Schedule::default());
            self.followed.copy_from_slice(shared.settings);
            let change = |all: &mut [Settings]| {
                for ((own, &kind), &whole) in
                    all.iter_mut().zip(&self.algorithms).zip(shared.settings)
                {
                    *own = share_of(kind, whole, self.share);
                }
            };
            self.limiter.configure(change, || now)?;
        }
        if std::mem::replace(&mut self.paused_until, shared.paused_until) != shared.paused_until {
            let until = shared.paused_until;
            self.limiter.table.update_control(|| now, |words, _| set_pause(words, |_| until))?;
        }
        self.follow_overrides(&overrides.all, &overrides.key);
        Ok(())
    }

    fn follow_overrides(&mut self, all: &Schedule, key: &Schedule) {
        let own_share = |index: usize, change| share_of(self.algorithms[index], change, self.share);
        let [all, key] = [all, key].map(|it| it.map(self.algorithms.len(), own_share));
        self.limiter.apply_overrides(Overrides { all, key });
    }

    /// Sets the slots that the key counts as held. `slots` has 0 for each rate.
    pub fn set_held(&mut self, key: Key, slots: &[f64], now: f64) -> Result<(), ScopeError> {
        let every_slot = |&kind| if kind == AlgorithmKind::Concurrency { f64::MAX } else { 0.0 };
        let all: Vec<_> = self.algorithms.iter().map(every_slot).collect();
        let none = vec![0.0; all.len()];
        for (charged, actual) in [(&all[..], &none[..]), (&none[..], slots)] {
            self.limiter.correct(key, Correction { charged_at: now, charged, actual }, || now)?;
        }
        Ok(())
    }

    /// `fits_whole_limit` says whether a cost could ever pass in Redis. A cost that only exceeds this
    /// thread's share is not refused for ever, since Redis may be back soon.
    pub fn apply(
        &mut self,
        key: Key,
        operation: Operation,
        fits_whole_limit: impl Fn(&[f64]) -> bool,
        now: f64,
    ) -> Result<Answer, ScopeError> {
        let until_redis_is_back =
            |wait: Shortfall, costs: &[f64]| {
                (wait.retry_after_ms.is_infinite() && fits_whole_limit(costs))
                    .then_some(Shortfall { retry_after_ms: RENEW_MS, recheck_ms: RENEW_MS, ..wait })
            };
        let limiter = &mut self.limiter;
        match operation {
            Operation::Take { caller, costs } | Operation::Peek { caller, costs } => {
                let mut statuses = vec![LimitStatus::default(); costs.len()];
                let mut refusal = match operation {
                    Operation::Peek { .. } => {
                        limiter.peek(key, costs, caller, &mut statuses, || now)?
                    }
                    _ => limiter.take(key, costs, caller, &mut statuses, || now)?,
                };
                if let Some(sooner) = refusal.and_then(|wait| until_redis_is_back(wait, costs)) {
                    refusal = Some(sooner);
                    for status in &mut statuses {
                        status.retry_after_ms = status.retry_after_ms.min(RENEW_MS);
                    }
                }
                let (costs, decided_at) = (costs.to_vec(), now);
                return Ok(Answer::Decision(Decision { refusal, statuses, costs, decided_at }));
            }
            Operation::Serve(ask) => {
                let mut all = Served::default();
                // One at a time, so that nobody overtakes a waiter whose cost exceeds the share.
                for waiter in ask.waiters.chunks_exact(WAITER_HEAD + self.algorithms.len()) {
                    let served = limiter.serve(key, Ask { waiters: waiter, ..ask }, || now)?;
                    let wait = match (served.outcomes.first(), served.blocked) {
                        (Some(&Outcome::Refused(wait)), _) => {
                            until_redis_is_back(wait, &waiter[WAITER_HEAD..])
                        }
                        (_, blocked) => blocked.map(|blocked| blocked.wait),
                    };
                    if let Some(wait) = wait {
                        all.blocked = Served::blocked_for(wait).blocked;
                        break;
                    }
                    all.outcomes.extend(served.outcomes);
                }
                return Ok(Answer::Served(all));
            }
            Operation::Adjust(costs) => limiter.adjust(key, costs, || now)?,
            Operation::Correct(correction) => limiter.correct(key, correction, || now)?,
            Operation::LowerTo(remaining) => {
                let own: Vec<_> = remaining.iter().map(|permits| permits * self.share).collect();
                limiter.lower_to(key, &own, || now)?;
            }
            Operation::Pause { ms } => limiter.pause(key, ms, || now)?,
            // `Outage` has answered every other operation.
            _ => {}
        }
        Ok(Answer::Done)
    }
}
