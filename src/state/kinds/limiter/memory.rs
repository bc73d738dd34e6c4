//! The operations of a limiter, over any table.

use super::SharedSlots;
use super::override_source::OverrideSource;
pub use super::records::Limiter;
use super::records::{Timing, idle_at};
use crate::core::limiter::control;
use crate::core::limiter::{
    Ask, Caller, Correction, KeyState, LimitStatus, Overrides, PrepaidPermits, Reason,
    RecordLayout, Served, Settings, Shortfall,
};
use crate::state::any::AnyTable;
use crate::state::error::ScopeError;
use crate::state::table::{Change, Key, Shape, Table};

/// `kind` names the layout's algorithms.
pub fn shape(kind: &str, layout: &RecordLayout, max_keys: usize) -> Shape {
    let (control_words, record_words) = (control::words(layout.limits()), layout.record_words());
    Shape { kind: kind.to_owned(), control_words, record_words, max_keys }
}

fn no_room_for(retry_after_ms: f64) -> Shortfall {
    Shortfall::of(retry_after_ms).because(Reason::TooManyKeys)
}

impl<T: Table> Limiter<T> {
    /// `table` has the layout's `shape`. Starts the record without a key, unless a sharer has.
    pub fn new(
        layout: RecordLayout,
        table: T,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        Self::with_slots(layout, table, None, clock)
    }

    pub(super) fn with_slots(
        layout: RecordLayout,
        table: T,
        slots: Option<Box<SharedSlots>>,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        let (compares_windows, has_own_records, overrides) =
            (false, false, OverrideSource::default());
        let mut limiter =
            Self { layout, table, compares_windows, has_own_records, slots, overrides };
        limiter.start(clock)?;
        Ok(limiter)
    }

    /// For a limiter whose sharers may have been constructed with windows of other lengths.
    pub fn among_other_windows(self) -> Self {
        Self { compares_windows: true, ..self }
    }

    /// For a limiter outside a scope. Its steps on every key obey `overrides` until the next call.
    pub fn apply_overrides(&mut self, overrides: Overrides) {
        self.overrides.current = overrides;
    }

    pub fn limits(&self) -> usize {
        self.layout.limits()
    }

    /// `None` if the permit is granted. A new key that finds the table full is refused.
    #[cfg_attr(native, inline(always))]
    pub fn take(
        &mut self,
        key: Key,
        costs: &[f64],
        caller: Caller,
        statuses: &mut [LimitStatus],
        mut clock: impl FnMut() -> f64,
    ) -> Result<Option<Shortfall>, ScopeError> {
        let mut refusal = None;
        let mut take = |key_state: &mut KeyState| {
            let result = key_state.take(costs, caller, statuses);
            refusal = result.refusal;
            result.changed
        };
        let taken = match self.with_plain_key_state(key, &mut clock, &mut take) {
            Ok(true) => Ok(()),
            Ok(false) => self.with_key_state(key, clock, |key_state, _| (take(key_state), ())),
            Err(error) => Err(error),
        };
        let Err(ScopeError::Full { retry_after_ms, .. }) = taken else {
            return taken.map(|()| refusal);
        };
        let shortfall = no_room_for(retry_after_ms);
        for status in statuses {
            let Shortfall { retry_after_ms, .. } = shortfall;
            *status =
                LimitStatus { remaining: 0.0, retry_after_ms, reset_ms: retry_after_ms, ..*status };
        }
        Ok(Some(shortfall))
    }

    /// What `take` would answer, with nothing stored. So it does not learn that a table is full.
    pub fn peek(
        &mut self,
        key: Key,
        costs: &[f64],
        caller: Caller,
        statuses: &mut [LimitStatus],
        clock: impl FnMut() -> f64,
    ) -> Result<Option<Shortfall>, ScopeError> {
        self.with_key_state(key, clock, |key_state, _| {
            (false, key_state.peek(costs, caller, statuses))
        })
    }

    pub fn serve(
        &mut self,
        key: Key,
        ask: Ask,
        clock: impl FnMut() -> f64,
    ) -> Result<Served, ScopeError> {
        let timing = Timing { late_ms: ask.late_ms, charged_at: None };
        let served = self.with_timed_key_state(key, timing, clock, |key_state, _| {
            let (served, changed) = key_state.serve(ask);
            (changed, served)
        });
        let Err(ScopeError::Full { retry_after_ms, .. }) = served else { return served };
        Ok(Served::blocked_for(no_room_for(retry_after_ms)))
    }

    /// Makes the key owe at least the share that it owes in `other`. A full table takes on nothing.
    pub fn adopt_debt(
        &mut self,
        key: Key,
        other: &KeyState,
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        match self.with_key_state(key, clock, |key_state, _| (true, key_state.adopt_debt(other))) {
            Err(ScopeError::Full { .. }) => Ok(()),
            adopted => adopted,
        }
    }

    pub fn idle_at(&mut self, key: Key, clock: impl FnMut() -> f64) -> Result<f64, ScopeError> {
        self.with_key_state(key, clock, |key_state, _| (false, key_state.idle_at()))
    }

    pub fn adjust(
        &mut self,
        key: Key,
        costs: &[f64],
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        // A refund to a key with no record would only take up a slot.
        let spends = costs.iter().any(|&cost| cost > 0.0);
        self.with_key_state(key, clock, |key_state, fresh| {
            (spends || !fresh, key_state.adjust(costs))
        })
    }

    /// Frees a lease's slots, and corrects its charge.
    #[inline]
    pub fn correct(
        &mut self,
        key: Key,
        correction: Correction,
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        let timing = Timing { late_ms: 0.0, charged_at: Some(correction.charged_at) };
        let corrected = self.with_timed_key_state(key, timing, clock, |key_state, fresh| {
            (!fresh || correction.spends(), key_state.correct(correction))
        });
        if let Some(slots) = &mut self.slots {
            slots.let_go_if_done();
        }
        corrected
    }

    /// Leaves no limit with more than its entry.
    pub fn lower_to(
        &mut self,
        key: Key,
        remaining: &[f64],
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        self.with_key_state(key, clock, |key_state, _| (true, key_state.lower_to(remaining)))
    }

    /// With no key, every key is paused.
    pub fn pause(
        &mut self,
        key: Key,
        ms: f64,
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        match key {
            Some(_) => self.with_key_state(key, clock, |key_state, _| (true, key_state.pause(ms))),
            None => self.table.update_control(clock, |words, now| {
                control::set_pause(words, |end| end.max(now + ms))
            }),
        }
    }

    /// With no key, every key is reset and the pause of all keys ends.
    pub fn reset(&mut self, key: Key, mut clock: impl FnMut() -> f64) -> Result<(), ScopeError> {
        if key.is_some() {
            return self.with_key_state(key, clock, |key_state, fresh| (!fresh, key_state.reset()));
        }
        if !self.layout.has_slots() {
            self.table.clear()?;
        }
        self.table.update_control(&mut clock, |words, _| {
            control::set_pause(words, |_| 0.0);
            self.layout.base().count_reset(words);
        })?;
        self.wake_sharers();
        self.start(clock)
    }

    /// `change` edits the settings beneath any override, which have an entry for each limit.
    pub fn configure(
        &mut self,
        change: impl Fn(&mut [Settings]),
        mut clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        // Only the last change is remembered, so the time before it is credited now.
        self.with_key_state(None, &mut clock, |_, _| (true, ()))?;
        let base = self.layout.base();
        self.table.update_control(clock, |words, now| {
            let mut settings = base.in_force(words).settings.to_vec();
            change(&mut settings);
            base.configure(words, &settings, now);
        })?;
        self.wake_sharers();
        Ok(())
    }

    /// Answers in advance for the calls without a key.
    pub fn prepaid_permits(
        &mut self,
        clock: impl FnMut() -> f64,
    ) -> Result<PrepaidPermits, ScopeError> {
        self.with_key_state(None, clock, |key_state, _| (false, key_state.prepaid_permits()))
    }

    /// The settings in force for the key.
    pub fn settings(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
    ) -> Result<Vec<Settings>, ScopeError> {
        self.with_key_state(key, clock, |key_state, _| (false, key_state.settings().to_vec()))
    }

    pub fn give_up_turn(
        &mut self,
        key: Key,
        since: f64,
        clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        self.with_key_state(key, clock, |key_state, _| (key_state.give_up_turn(since), ()))
    }

    pub(super) fn wake_sharers(&mut self) {
        if let Some(slots) = &mut self.slots {
            slots.wake_sharers();
        }
    }

    fn start(&mut self, clock: impl FnMut() -> f64) -> Result<(), ScopeError> {
        self.with_key_state(None, clock, |_, fresh| (fresh, ()))
    }
}

impl Limiter<AnyTable> {
    /// Whether nothing is owed or paused, so that dropping the limiter loses nothing. A scope keeps
    /// its keys' records whatever becomes of this object, so only an unshared table's keys count.
    pub fn is_idle(&mut self, clock: impl FnMut() -> f64) -> Result<bool, ScopeError> {
        let layout = &self.layout;
        let (keyless_idle_at, now) = self.table.update(None, clock, |entry| {
            let (now, paused_until) =
                (entry.now, layout.base().in_force(entry.control).paused_until);
            (Change::Discard, (idle_at(layout)(entry).max(paused_until), now))
        })?;
        let keys_idle_at = match &mut self.table {
            AnyTable::Local(table) => table.latest_idle_at(now, idle_at(layout)),
            _ => now,
        };
        Ok(keyless_idle_at.max(keys_idle_at) <= now)
    }
}

#[cfg(test)]
impl<T: Table> Limiter<T> {
    /// Asks for a queue of one waiter with no deadline. `None` if the permit is granted.
    pub fn serve_one(
        &mut self,
        key: Key,
        costs: &[f64],
        since: Option<f64>,
        now: f64,
    ) -> Option<Shortfall> {
        let waiter = [&[f64::INFINITY, 0.0], costs].concat();
        let served = self.serve(key, Ask::now(since, &waiter), || now).unwrap();
        match served.outcomes.first() {
            Some(crate::core::limiter::Outcome::Refused(wait)) => Some(*wait),
            _ => served.blocked.map(|blocked| blocked.wait),
        }
    }
}
