//! A limiter over any table.

#[cfg(test)]
mod tests;

use super::error::ScopeError;
use super::table::{Change, Key, Shape, Table};
use crate::core::limiter::{Account, Asker, Lease, Plan, Settings, Shortfall, Standing, control};

pub struct Limiter<T> {
    plan: Plan,
    pub table: T,
}

/// `kind` names the plan's algorithms.
pub fn shape(kind: &str, plan: &Plan, max_keys: usize) -> Shape {
    let (control_words, record_words) = (control::words(plan.limits()), plan.record_words());
    Shape { kind: kind.to_owned(), control_words, record_words, max_keys }
}

impl<T: Table> Limiter<T> {
    /// `table` has the plan's `shape`. Starts the record without a key, unless a sharer has.
    pub fn new(plan: Plan, table: T, clock: impl FnMut() -> f64) -> Result<Self, ScopeError> {
        let mut limiter = Self { plan, table };
        limiter.start(clock)?;
        Ok(limiter)
    }

    pub fn limits(&self) -> usize {
        self.plan.limits()
    }

    /// `None` if the permit is granted. A new key that finds the table full is refused.
    #[inline]
    pub fn take(
        &mut self,
        key: Key,
        costs: &[f64],
        asker: Asker,
        standings: &mut [Standing],
        clock: impl FnMut() -> f64,
    ) -> Result<Option<Shortfall>, ScopeError> {
        let taken = self.with_account(key, clock, |account, _| {
            let verdict = account.take(costs, asker, standings);
            (verdict.changed, verdict.refusal)
        });
        let Err(ScopeError::Full { retry_after_ms, .. }) = taken else { return taken };
        let shortfall = Shortfall::of(retry_after_ms);
        for standing in standings {
            let Shortfall { retry_after_ms, .. } = shortfall;
            *standing =
                Standing { remaining: 0.0, retry_after_ms, reset_ms: retry_after_ms, ..*standing };
        }
        Ok(Some(shortfall))
    }

    pub fn adjust(
        &mut self,
        key: Key,
        costs: &[f64],
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        // A refund to a key with no record would only take up a place.
        let spends = costs.iter().any(|&cost| cost > 0.0);
        self.with_account(key, clock, |account, fresh| (spends || !fresh, account.adjust(costs)))
    }

    /// With no key, it pauses every key.
    pub fn pause(
        &mut self,
        key: Key,
        ms: f64,
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        match key {
            Some(_) => self.with_account(key, clock, |account, _| (true, account.pause(ms))),
            None => self.table.update_control(clock, |words, now| {
                control::set_pause(words, |end| end.max(now + ms))
            }),
        }
    }

    /// With no key, it resets every key and ends their pause.
    pub fn reset(&mut self, key: Key, mut clock: impl FnMut() -> f64) -> Result<(), ScopeError> {
        if key.is_some() {
            return self.with_account(key, clock, |account, fresh| (!fresh, account.reset()));
        }
        self.table.clear()?;
        self.table.update_control(&mut clock, |words, _| control::set_pause(words, |_| 0.0))?;
        self.start(clock)
    }

    /// `change` edits the settings in force, which has an entry for each limit.
    pub fn configure(
        &mut self,
        change: impl Fn(&mut [Settings]),
        mut clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        // Only the last change is remembered, so the time before it is credited now.
        self.with_account(None, &mut clock, |_, _| (true, ()))?;
        let base = self.plan.base();
        self.table.update_control(clock, |words, now| {
            let mut settings = base.in_force(words).settings.to_vec();
            change(&mut settings);
            base.configure(words, &settings, now);
        })
    }

    /// For the calls without a key.
    pub fn lease(&mut self, clock: impl FnMut() -> f64) -> Result<Lease, ScopeError> {
        self.with_account(None, clock, |account, _| (false, account.lease()))
    }

    /// The settings in force.
    pub fn settings(&mut self) -> Result<Vec<Settings>, ScopeError> {
        let base = self.plan.base();
        self.table.update(
            None,
            || 0.0,
            |entry| (Change::Discard, base.in_force(entry.control).settings.to_vec()),
        )
    }

    pub fn give_up_turn(
        &mut self,
        key: Key,
        since: f64,
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        self.with_account(key, clock, |account, _| (account.give_up_turn(since), ()))
    }

    fn start(&mut self, clock: impl FnMut() -> f64) -> Result<(), ScopeError> {
        self.with_account(None, clock, |_, fresh| (fresh, ()))
    }

    /// `step` is told whether the key is new, and says whether to store the account.
    #[inline]
    fn with_account<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        mut step: impl FnMut(&mut Account, bool) -> (bool, R),
    ) -> Result<R, ScopeError> {
        self.table.update(key, clock, |entry| {
            let mut account = self.plan.open(entry.control, entry.record, entry.fresh, entry.now);
            match step(&mut account, entry.fresh) {
                (false, answer) => (Change::Discard, answer),
                (true, answer) if key.is_none() => {
                    (Change::Store { idle_at: f64::INFINITY }, answer)
                }
                (true, answer) => (Change::Store { idle_at: account.idle_at() }, answer),
            }
        })
    }
}
