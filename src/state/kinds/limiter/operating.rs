//! What an operator does to a limiter in an in-memory scope: overriding it, and reading its use.

use std::ops::Range;

use super::override_table::{ListedOverride, OverrideTable};
use super::records::Limiter;
use crate::core::limiter::{KeyUse, NewOverride, control, history_ms};
use crate::state::any_scope::AnyScope;
use crate::state::error::ScopeError;
use crate::state::table::{ALL_SLOTS, Change, Key, Table};

/// The keys that owe something, and the most that any of them has used of each limit.
pub struct UseOfKeys {
    pub keys: u32,
    pub used: Vec<f64>,
    /// Whether slots after those that were read are in use.
    pub has_more: bool,
}

impl<T: Table> Limiter<T> {
    /// From now on, the limiter obeys the overrides that `scope` has for `name`.
    pub fn follow_overrides(
        &mut self,
        scope: AnyScope,
        name: &str,
        kind: &str,
    ) -> Result<(), ScopeError> {
        let table = OverrideTable::new(scope, name, kind, self.layout.limits())?;
        self.overrides.table = Some(table.into());
        Ok(())
    }

    /// With no key, sets the override of all keys.
    pub fn set_override(
        &mut self,
        key: Key,
        new: NewOverride,
        mut clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        let base = self.layout.base();
        let history_ms = self.table.update(
            None,
            || 0.0,
            |entry| (Change::Discard, history_ms(base.in_force(entry.control).settings)),
        )?;
        let table = self.override_table()?;
        if !table.set(key, new, history_ms, &mut clock)? {
            return Ok(());
        }
        if table.is_created_on_demand() {
            self.table.update_control(&mut clock, |words, _| control::restamp(words))?;
        }
        self.store_idle_time(key, clock)?;
        self.wake_sharers();
        Ok(())
    }

    /// Call this after the settings of all keys have changed. A table rechecks a record before it forgets
    /// it, but does not know its key, and so would judge it without the key's own override.
    pub fn keep_overridden_records(
        &mut self,
        mut clock: impl FnMut() -> f64,
    ) -> Result<(), ScopeError> {
        if self.overrides.table.is_none() {
            return Ok(());
        }
        let (overrides, _) = self.list_overrides(ALL_SLOTS, clock())?;
        let mut keys = overrides.into_iter().filter_map(|listed| listed.key);
        keys.try_for_each(|key| self.store_idle_time(Some(&key), &mut clock))
    }

    pub fn list_overrides(
        &mut self,
        slots: Range<usize>,
        now: f64,
    ) -> Result<(Vec<ListedOverride>, bool), ScopeError> {
        self.override_table()?.list(slots, now)
    }

    pub fn use_of(&mut self, key: Key, clock: impl FnMut() -> f64) -> Result<KeyUse, ScopeError> {
        self.with_key_state(key, clock, |key_state, _| (false, key_state.usage()))
    }

    /// A table does not know its records' keys, so each is judged without its own override.
    pub fn use_of_keys(&mut self, slots: Range<usize>, now: f64) -> Result<UseOfKeys, ScopeError> {
        self.use_of(None, || now)?;
        let control =
            self.table.update(None, || now, |entry| (Change::Discard, entry.control.to_vec()))?;
        let (layout, mut copy) = (&self.layout, vec![0; self.layout.record_words()]);
        let timeline = self.overrides.current.timeline(layout, &control, now);
        let mut total = UseOfKeys { keys: 0, used: vec![0.0; layout.limits()], has_more: false };
        total.has_more = self.table.visit_slots(slots, |record| {
            copy.copy_from_slice(&record[..layout.record_words()]);
            let key_state =
                layout.open_under(&control, timeline.as_ref(), &mut copy, false, now, 0.0);
            total.keys += u32::from(key_state.repaid_at() > now);
            for (most, used) in total.used.iter_mut().zip(key_state.usage().used) {
                *most = most.max(used);
            }
        })?;
        Ok(total)
    }

    fn override_table(&mut self) -> Result<&mut OverrideTable, ScopeError> {
        self.overrides.table.as_deref_mut().ok_or(ScopeError::Closed)
    }

    /// Stores the key's record again, if it has one, so that it is kept as long as it now owes.
    fn store_idle_time(&mut self, key: Key, clock: impl FnMut() -> f64) -> Result<(), ScopeError> {
        self.with_key_state(key, clock, |_, fresh| (!fresh, ()))
    }
}
