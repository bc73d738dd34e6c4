//! A limiter's overrides in an in-memory scope. They have a table of their own, which release 0.1 never
//! opens. On a host, that table is created by the first override.
//!
//! The control record has a count of changes, whether any key has had an override, and the schedule of
//! all keys. A key's record has its text and its schedule. A schedule is stored as its length and then
//! its numbers.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::core::limiter::{NewOverride, Overrides, Schedule, Settings};
use crate::state::any::AnyTable;
use crate::state::any_scope::AnyScope;
use crate::state::error::ScopeError;
use crate::state::table::{Change, Key, MAX_KEY_UNITS, RecordVersion, Shape, SharedTable, Table};

const ITEM_PREFIX: &str = "overrides:";

const CHANGES: usize = 0;
const HAS_KEYS: usize = 1;
const ALL_KEYS: usize = 2;

/// A key's length, and then its text.
const KEY_WORDS: usize = 1 + MAX_KEY_UNITS / 4;

/// A host reserves the space of this many keys when it creates the table, and grows it for more.
const FIRST_KEYS: usize = 256;
const MAX_KEYS: usize = 1_000_000;

/// An override that is in force.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedOverride {
    pub key: Option<Vec<u16>>,
    pub changes: Vec<Settings>,
    pub remaining_ms: f64,
}

impl ListedOverride {
    pub fn of(key: Key, schedule: &Schedule, limits: usize, now: f64) -> Option<Self> {
        let (changes, until) = schedule.in_force(limits, now)?;
        let key = key.map(<[u16]>::to_vec);
        Some(Self { key, changes: changes.to_vec(), remaining_ms: until - now })
    }
}

pub struct OverrideTable {
    scope: AnyScope,
    item: String,
    shape: Shape,
    limits: usize,
    /// `None` while the scope has no such table.
    table: Option<AnyTable>,
    /// The version at which the control record was last read.
    version: RecordVersion,
    /// Whether any key had ever had an override by then.
    has_keys: bool,
}

fn read_schedule(words: &[u64], limits: usize) -> Schedule {
    let numbers = words[1..].get(..words[0] as usize).unwrap_or_default();
    Schedule::from_numbers(cast_slice(numbers), limits)
}

fn write_schedule(words: &mut [u64], schedule: &Schedule) {
    words[0] = schedule.numbers().len() as u64;
    words[1..][..schedule.numbers().len()].copy_from_slice(cast_slice(schedule.numbers()));
}

impl OverrideTable {
    /// `kind` is the limiter's.
    pub fn new(scope: AnyScope, name: &str, kind: &str, limits: usize) -> Result<Self, ScopeError> {
        let schedule_words = 1 + Schedule::max_numbers(limits);
        let shape = Shape {
            kind: kind.to_owned(),
            control_words: ALL_KEYS + schedule_words,
            record_words: KEY_WORDS + schedule_words,
            max_keys: MAX_KEYS,
        };
        let (item, version) = (format!("{ITEM_PREFIX}{name}"), RecordVersion::default());
        let mut new = Self { scope, item, shape, limits, table: None, version, has_keys: false };
        if new.is_created_on_demand() { new.join() } else { new.create().map(drop) }?;
        Ok(new)
    }

    /// True on a host, where a file for every limiter would cost too much. The sharers that are already
    /// running must then be told of the table.
    pub fn is_created_on_demand(&self) -> bool {
        !matches!(self.scope, AnyScope::Process(_))
    }

    /// Opens the table, if a sharer has created it.
    pub fn join(&mut self) -> Result<(), ScopeError> {
        if self.table.is_none()
            && self.scope.kind_of(&self.item)?.as_ref() == Some(&self.shape.kind)
        {
            self.create()?;
        }
        Ok(())
    }

    /// Updates `overrides` to those of `key`. The caller passes the same `overrides` every time, since
    /// what has not changed is not read again.
    #[inline]
    pub fn read(&mut self, key: Key, overrides: &mut Overrides) -> Result<(), ScopeError> {
        let Some(table) = &mut self.table else { return Ok(()) };
        if table.is_current(self.version) && !self.has_keys {
            return Ok(());
        }
        self.read_anew(key, overrides)
    }

    #[inline(never)]
    fn read_anew(&mut self, key: Key, overrides: &mut Overrides) -> Result<(), ScopeError> {
        let (Some(table), limits) = (&mut self.table, self.limits) else { return Ok(()) };
        if !table.is_current(self.version) {
            (self.has_keys, overrides.all) = table.update(
                None,
                || 0.0,
                |entry| {
                    let all = read_schedule(&entry.control[ALL_KEYS..], limits);
                    (Change::Discard, (entry.control[HAS_KEYS] != 0, all))
                },
            )?;
            self.version = table.record_version();
        }
        overrides.key = match key.filter(|key| self.has_keys && key.len() <= MAX_KEY_UNITS) {
            None => Schedule::default(),
            key => table.update(
                key,
                || 0.0,
                |entry| (Change::Discard, read_schedule(&entry.record[KEY_WORDS..], limits)),
            )?,
        };
        Ok(())
    }

    /// Returns false if there was no override to clear, or the key is too long to have one.
    pub fn set(
        &mut self,
        key: Key,
        new: NewOverride,
        history_ms: f64,
        mut clock: impl FnMut() -> f64,
    ) -> Result<bool, ScopeError> {
        self.join()?;
        let is_too_long = key.is_some_and(|key| key.len() > MAX_KEY_UNITS);
        if is_too_long || new.ttl_ms == 0.0 && self.table.is_none() {
            return Ok(false);
        }
        let (limits, table) = (self.limits, self.create()?);
        let change = |words: &mut [u64], now| {
            let mut schedule = read_schedule(words, limits);
            let is_changed = schedule.set(new, history_ms, now);
            write_schedule(words, &schedule);
            is_changed.then(|| schedule.kept_until())
        };
        let mut is_changed = false;
        table.update_control(&mut clock, |words, now| {
            words[CHANGES] = words[CHANGES].wrapping_add(1);
            match key {
                Some(_) => words[HAS_KEYS] |= u64::from(new.ttl_ms > 0.0),
                None => is_changed = change(&mut words[ALL_KEYS..], now).is_some(),
            }
        })?;
        let Some(text) = key else { return Ok(is_changed) };
        table.update(key, clock, |entry| {
            entry.record[0] = text.len() as u64;
            cast_slice_mut(&mut entry.record[1..KEY_WORDS])[..text.len()].copy_from_slice(text);
            let kept_until = change(&mut entry.record[KEY_WORDS..], entry.now);
            (
                kept_until.map_or(Change::Discard, |idle_at| Change::Store { idle_at }),
                kept_until.is_some(),
            )
        })
    }

    /// The overrides in force in `slots`, and whether later slots are in use. The override of all keys
    /// comes with slot 0.
    pub fn list(
        &mut self,
        slots: Range<usize>,
        now: f64,
    ) -> Result<(Vec<ListedOverride>, bool), ScopeError> {
        self.join()?;
        let (Some(table), limits) = (&mut self.table, self.limits) else {
            return Ok((Vec::new(), false));
        };
        let listed = |key: Key, words: &[u64]| {
            ListedOverride::of(key, &read_schedule(words, limits), limits, now)
        };
        let all = table.update(
            None,
            || now,
            |entry| (Change::Discard, listed(None, &entry.control[ALL_KEYS..])),
        )?;
        let mut overrides = Vec::from_iter(all.filter(|_| slots.start == 0));
        let has_more = table.visit_slots(slots, |record| {
            let key = &cast_slice(&record[1..KEY_WORDS])[..MAX_KEY_UNITS.min(record[0] as usize)];
            overrides.extend(listed(Some(key), &record[KEY_WORDS..]));
        })?;
        Ok((overrides, has_more))
    }

    fn create(&mut self) -> Result<&mut AnyTable, ScopeError> {
        let table = match self.table.take() {
            Some(table) => table,
            None => self.scope.growing_table(&self.item, &self.shape, FIRST_KEYS)?,
        };
        Ok(self.table.insert(table))
    }
}
