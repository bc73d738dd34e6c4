//! Opens the in-memory scopes, and answers what the operands cannot carry. A scope is the handle of a
//! `MemoryScopeCore`.

use std::path::Path;

use napi::Result;
use napi_derive::napi;

use crate::engine::classes::memory_scope::MemoryScopeCore;
use crate::engine::{EngineError, Handle};
use crate::state::any_scope::AnyScope;
use crate::state::host::HostScope;
use crate::state::process::ProcessScope;

#[napi(object)]
pub struct OpenedHostScope {
    pub handle: u32,
    pub directory: String,
}

#[napi(object)]
pub struct ScopeEntry {
    pub name: String,
    pub kind: String,
}

#[napi]
pub fn open_process_scope(name: String) -> Result<u32> {
    Ok(MemoryScopeCore::insert(AnyScope::Process(ProcessScope::open(&name)))?.number())
}

#[napi(catch_unwind)]
pub fn open_host_scope(name: String, directory: Option<String>) -> Result<OpenedHostScope> {
    let scope =
        HostScope::open(&name, directory.as_deref().map(Path::new)).map_err(EngineError::from)?;
    let directory = scope.directory().to_string_lossy().into_owned();
    Ok(OpenedHostScope {
        handle: MemoryScopeCore::insert(AnyScope::Host(scope))?.number(),
        directory,
    })
}

#[napi(catch_unwind)]
pub fn list_scope(scope: u32) -> Result<Vec<ScopeEntry>> {
    let scope = Handle::<MemoryScopeCore>::from_number(scope);
    let names = scope.with(|scope| Ok(scope.catalog()?.list()?))?;
    Ok(names.into_iter().map(|(name, kind)| ScopeEntry { name, kind }).collect())
}

#[napi]
pub fn close_scope(scope: u32) -> Result<()> {
    Ok(MemoryScopeCore::close(&Handle::from_number(scope))?)
}
