//! Reads a process's or a host's scope for an operator. Without a `now`, the time is the host's.

use napi::Result;
use napi::bindgen_prelude::Utf16String;
use napi_derive::napi;

use super::memory_scopes::ScopeEntry;
use super::status_types::{BudgetReading, BudgetSettings, NameReading, NoteWrite};
use crate::engine::Handle;
use crate::engine::classes::memory_scope::MemoryScopeCore;
use crate::state::catalog::Catalog;
use crate::state::clock::host_now;
use crate::state::error::ScopeError;
use crate::state::status::memory;

#[napi]
pub struct MemoryReader {
    scope: u32,
    reader: memory::MemoryReader,
}

#[napi]
impl MemoryReader {
    /// `scope` is the handle of a `MemoryScopeCore`, which must outlive this object.
    #[napi(constructor)]
    pub fn new(scope: u32) -> Self {
        Self { scope, reader: memory::MemoryReader::default() }
    }

    /// The handle of another `MemoryScopeCore` for the same scope, which can be closed on its own.
    #[napi(catch_unwind)]
    pub fn reopen_scope(&mut self) -> Result<u32> {
        Ok(MemoryScopeCore::insert(self.with(|_, catalog| Ok(catalog.scope.clone()))?)?.number())
    }

    /// An empty page ends the listing.
    #[napi(catch_unwind)]
    pub fn next_names(&mut self) -> Result<Vec<ScopeEntry>> {
        let page = self.with(|reader, catalog| reader.next_names(catalog))?;
        Ok(page.into_iter().map(|(name, kind)| ScopeEntry { name, kind }).collect())
    }

    #[napi(catch_unwind)]
    pub fn noted_names(&mut self) -> Result<Vec<String>> {
        self.with(|reader, catalog| reader.noted_names(&catalog.scope))
    }

    #[napi(catch_unwind)]
    pub fn read(&mut self, name: String, now: Option<f64>) -> Result<NameReading> {
        Ok(self.with(|reader, catalog| reader.read(catalog, &name, time(now)))?.into())
    }

    #[napi(catch_unwind)]
    pub fn read_budget(
        &mut self,
        name: String,
        settings: BudgetSettings,
        now: Option<f64>,
    ) -> Result<BudgetReading> {
        let rules = settings.into();
        Ok(self
            .with(|reader, catalog| reader.read_budget(catalog, &name, &rules, time(now)))?
            .into())
    }

    #[napi(catch_unwind)]
    pub fn write_note(&mut self, write: NoteWrite, now: Option<f64>) -> Result<Option<String>> {
        let write = write.checked()?;
        self.with(|reader, catalog| reader.write_note(&catalog.scope, &write, time(now)))
    }

    #[napi(catch_unwind)]
    pub fn pause_record(
        &mut self,
        name: String,
        key: Utf16String,
        ms: f64,
        now: Option<f64>,
    ) -> Result<bool> {
        self.with(|_, catalog| memory::pause_record(&catalog.scope, &name, &key, ms, time(now)))
    }

    /// Lets go of the tables that it has opened.
    #[napi]
    pub fn release(&mut self) {
        self.reader = memory::MemoryReader::default();
    }

    fn with<R>(
        &mut self,
        work: impl FnOnce(&mut memory::MemoryReader, &Catalog) -> std::result::Result<R, ScopeError>,
    ) -> Result<R> {
        let scope = Handle::<MemoryScopeCore>::from_number(self.scope);
        Ok(scope.with(|scope| Ok(work(&mut self.reader, scope.catalog()?)?))?)
    }
}

fn time(now: Option<f64>) -> f64 {
    now.unwrap_or_else(host_now)
}
