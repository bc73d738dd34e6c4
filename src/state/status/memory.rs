//! Reads a process's or a host's scope.

use std::collections::HashMap;

use bytemuck::{Pod, cast_slice, pod_read_unaligned};
use strum::VariantArray;

use super::note_table::{self, NoteTable};
use super::notes::{NoteWrite, Replaces, Topic};
use super::reading::{BudgetReading, CircuitReading, NameReading, UNKNOWN_DEBT_MS};
use crate::core::budget::Rules;
use crate::core::limiter::PAUSE;
use crate::state::any::AnyTable;
use crate::state::any_scope::{AnyScope, Listing};
use crate::state::catalog::{Catalog, item_of};
use crate::state::error::ScopeError;
use crate::state::kind::{Placement, StateKind};
use crate::state::kinds::breaker::Breaker;
use crate::state::kinds::budget::{self, Budget};
use crate::state::kinds::limiter::Limiter;
use crate::state::table::{Change, Table};

/// Opening this many of a host's files takes a millisecond or two.
const NAMES_PER_PAGE: usize = 64;

/// Keeps the tables that all names share open, so that reading many names is quick.
#[derive(Default)]
pub struct MemoryReader {
    notes: Option<NoteTable>,
    tables: HashMap<&'static str, Option<AnyTable>>,
    listing: Option<Listing>,
}

impl MemoryReader {
    /// The next few names that have state, with their kinds. An empty page ends the listing.
    pub fn next_names(&mut self, catalog: &Catalog) -> Result<Vec<(String, String)>, ScopeError> {
        let mut listing = self.listing.take().map_or_else(|| catalog.listing(), Ok)?;
        let page = listing.by_ref().take(NAMES_PER_PAGE).collect::<Result<Vec<_>, _>>()?;
        self.listing = (!page.is_empty()).then_some(listing);
        Ok(page)
    }

    /// The names that have a note. A name can come more than once.
    pub fn noted_names(&mut self, scope: &AnyScope) -> Result<Vec<String>, ScopeError> {
        self.existing_notes(scope)?.map_or(Ok(Vec::new()), NoteTable::names)
    }

    pub fn read(
        &mut self,
        catalog: &Catalog,
        name: &str,
        now: f64,
    ) -> Result<NameReading, ScopeError> {
        let mut reading = NameReading::default();
        if let Some(notes) = self.existing_notes(&catalog.scope)? {
            for &topic in Topic::VARIANTS {
                reading.notes.extend(notes.read(name, topic, now)?);
            }
        }
        reading.kind = catalog.scope.kind_of(&item_of(Limiter::<AnyTable>::PLACEMENT, name))?;
        if reading.kind.is_none()
            && let Some((kind, circuit)) =
                self.record(catalog, Breaker::<AnyTable>::PLACEMENT, name)?
        {
            (reading.kind, reading.circuit) =
                (Some(kind), Some(CircuitReading::new(&circuit, now)));
        }
        Ok(reading)
    }

    pub fn read_budget(
        &mut self,
        catalog: &Catalog,
        name: &str,
        rules: &Rules,
        now: f64,
    ) -> Result<BudgetReading, ScopeError> {
        let found = self.record(catalog, Budget::PLACEMENT, &budget::record_key(name, rules))?;
        Ok(BudgetReading::new(found.unwrap_or_default().1, rules, now))
    }

    /// Returns the text that was there. Only a new description brings back a scope that was removed.
    pub fn write_note(
        &mut self,
        scope: &AnyScope,
        write: &NoteWrite,
        now: f64,
    ) -> Result<Option<String>, ScopeError> {
        if matches!(write.replaces, Replaces::Text(_))
            && scope.kind_of(note_table::ITEM)?.is_none()
            && scope.tables()?.next().transpose()?.is_none()
        {
            return Ok(None);
        }
        match &mut self.notes {
            Some(notes) => notes,
            none => none.insert(NoteTable::open(scope)?),
        }
        .write(write, now)
    }

    fn existing_notes(&mut self, scope: &AnyScope) -> Result<Option<&mut NoteTable>, ScopeError> {
        if self.notes.is_none() && scope.kind_of(note_table::ITEM)?.is_some() {
            self.notes = Some(NoteTable::open(scope)?);
        }
        Ok(self.notes.as_mut())
    }

    /// The kind, and the core's state with which the key's record begins.
    fn record<S: Pod>(
        &mut self,
        catalog: &Catalog,
        placement: Placement,
        key: &str,
    ) -> Result<Option<(String, S)>, ScopeError> {
        let Placement::RecordPerName { item, shape, .. } = placement else { return Ok(None) };
        if !self.tables.contains_key(item) {
            self.tables.insert(item, catalog.existing_table(item, &shape())?);
        }
        let Some(Some(table)) = self.tables.get_mut(item) else { return Ok(None) };
        let key: Vec<_> = key.encode_utf16().collect();
        table.update(
            Some(&key),
            || 0.0,
            |entry| {
                let state = || pod_read_unaligned(&cast_slice(entry.record)[..size_of::<S>()]);
                (Change::Discard, (!entry.fresh).then(|| (shape().kind, state())))
            },
        )
    }
}

/// Pauses a key of a limiter whose settings are unknown, and leaves the rest of its record as it is.
/// False if the key has no record.
pub fn pause_record(
    scope: &AnyScope,
    name: &str,
    key: &[u16],
    ms: f64,
    now: f64,
) -> Result<bool, ScopeError> {
    let item = item_of(Limiter::<AnyTable>::PLACEMENT, name);
    let Some(mut table) = scope.existing_table(&item)? else { return Ok(false) };
    table.update(
        Some(key),
        || now,
        |entry| {
            if entry.fresh {
                return (Change::Discard, false);
            }
            let until = f64::from_bits(entry.record[PAUSE]).max(now + ms);
            entry.record[PAUSE] = until.to_bits();
            (Change::Store { idle_at: until + UNKNOWN_DEBT_MS }, true)
        },
    )
}
