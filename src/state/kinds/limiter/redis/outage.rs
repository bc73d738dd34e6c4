//! Answers the requests that Redis did not, as the scope's `when_unavailable` says.

use super::decision::Answer;
use super::fallback::Fallback;
use super::last_seen::LastSeen;
use super::operation::Operation;
use super::replay::replay;
use crate::core::limiter::{Outcome, Served, WAITER_HEAD};
use crate::state::error::ScopeError;
use crate::state::kinds::limiter::spec::LimiterSpec;
use crate::state::redis::{RedisError, WhenUnavailable};

pub struct Outage {
    when_unavailable: WhenUnavailable,
    spec: LimiterSpec,
    /// The Redis key of the record of calls without a key.
    keyless: Vec<u8>,
    /// Made in the first outage.
    fallback: Option<Box<Fallback>>,
    /// Until when any key owes something to the fallback.
    pub owes_until: f64,
}

impl Outage {
    pub fn new(when_unavailable: WhenUnavailable, spec: &LimiterSpec, keyless: Vec<u8>) -> Self {
        Self { when_unavailable, spec: spec.clone(), keyless, fallback: None, owes_until: 0.0 }
    }

    /// `slots_in_use` has, for each limit, the slots of the key that this scope's callers hold.
    pub fn decide(
        &mut self,
        seen: &mut LastSeen,
        record: &[u8],
        operation: Operation,
        slots_in_use: Option<Vec<f64>>,
        now: f64,
    ) -> Result<Answer, RedisError> {
        let share = match (self.when_unavailable, operation) {
            _ if operation.needs_redis() => return Err(RedisError::Unavailable),
            (_, Operation::GiveUpTurn { .. } | Operation::Start) => return Ok(Answer::Done),
            (WhenUnavailable::Reject, _) => return Err(RedisError::Unavailable),
            (WhenUnavailable::Allow, _) => return Ok(allow(seen, record, operation, now)),
            (WhenUnavailable::Local { share }, _) => share,
        };
        let key = self.fallback_key(record);
        let (key, configured) = (key.as_deref(), seen.layout.base().in_force(&seen.control));
        let overrides = seen.overrides(record);
        let fallback = match &mut self.fallback {
            Some(fallback) => fallback,
            none => {
                let new =
                    Fallback::new(&self.spec, configured.settings, &overrides.all, share, now);
                none.insert(new?.into())
            }
        };
        fallback.follow(configured, &overrides, now)?;
        if let Some(mut words) = seen.records.take_for_fallback(record) {
            seen.layout.follow_clock_back(&mut words, now);
            seen.with_key_state(record, &mut words, false, now, |last_known| {
                fallback.limiter.adopt_debt(key, last_known, || now)
            })?;
        }
        // The fallback counts this scope's own slots, and only while it decides: they may be released
        // after the outage, and it would never hear of the other sharers' releases.
        if let Some(slots) = &slots_in_use {
            fallback.set_held(key, slots, now)?;
        }
        let fits = |costs: &[f64]| seen.refusal_for_ever(record, costs, now).is_none();
        let answer = fallback.apply(key, operation, fits, now)?;
        if let Some(slots) = slots_in_use {
            fallback.set_held(key, &vec![0.0; slots.len()], now)?;
        }
        self.owes_until = self.owes_until.max(fallback.limiter.idle_at(key, || now)?);
        Ok(answer)
    }

    /// Redis has reset a key, or all of them, so what an earlier outage left of it is reset too.
    pub fn reset(&mut self, seen: &LastSeen, record: &[u8], now: f64) -> Result<(), ScopeError> {
        let key = self.fallback_key(record);
        let Some(fallback) = &mut self.fallback else { return Ok(()) };
        fallback.follow(
            seen.layout.base().in_force(&seen.control),
            &seen.overrides(record),
            now,
        )?;
        fallback.limiter.reset(key.as_deref(), || now)
    }

    /// The fallback knows a record by its Redis key, since a request no longer has the caller's.
    fn fallback_key(&self, record: &[u8]) -> Option<Vec<u16>> {
        (record != self.keyless).then(|| record.iter().map(|&byte| byte.into()).collect())
    }
}

/// Grants everything, with the figures of a limit from which nothing else has been spent.
fn allow(seen: &LastSeen, record: &[u8], operation: Operation, now: f64) -> Answer {
    if let Operation::Serve(ask) = operation {
        let granted = Outcome::Granted { delay_ms: 0.0, charged_at: now };
        let outcomes = vec![granted; ask.waiters.len() / (WAITER_HEAD + seen.layout.limits())];
        return Answer::Served(Served { outcomes, blocked: None });
    }
    let (mut answer, _) = seen.with_unspent(record, now, |key_state| replay(key_state, operation));
    if let Answer::Decision(decision) = &mut answer {
        decision.refusal = None;
        decision.statuses.iter_mut().for_each(|status| status.retry_after_ms = 0.0);
    }
    answer
}
