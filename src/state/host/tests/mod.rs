#[cfg(unix)]
mod boots;
#[cfg(unix)]
mod child;
#[cfg(unix)]
mod crashes;
pub mod failpoint;
#[cfg(unix)]
mod files;
mod format;
mod growth;
mod records;
#[cfg(unix)]
mod slots;

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{HostScope, HostTable};
use crate::core::limiter::{AlgorithmKind, Caller, LimitStatus, RecordLayout, Settings};
use crate::state::error::ScopeError;
use crate::state::kinds::limiter::{self, Limiter};
use crate::state::table::{Change, Shape, Table};

const NEVER: f64 = f64::INFINITY;

fn shape(max_keys: usize) -> Shape {
    Shape { kind: "counter".into(), control_words: 2, record_words: 3, max_keys }
}

fn scope_in(directory: &Path) -> HostScope {
    HostScope::open("tests", Some(directory)).unwrap()
}

fn table_in(directory: &Path, max_keys: usize) -> HostTable {
    scope_in(directory).table("item", &shape(max_keys)).unwrap()
}

fn new_table(max_keys: usize) -> (TempDir, HostTable) {
    let directory = TempDir::new().unwrap();
    let table = table_in(directory.path(), max_keys);
    (directory, table)
}

/// A table of `max_keys`, whose first table has `first_slots`. Its growth is quick to copy.
fn growing_table_in(directory: &Path, first_slots: usize, max_keys: usize) -> HostTable {
    let scope = small_scope_in(directory);
    scope.table("item", &shape(first_slots)).unwrap();
    scope.table("item", &shape(max_keys)).unwrap()
}

fn small_scope_in(directory: &Path) -> HostScope {
    HostScope { growth_capacity: 200, ..scope_in(directory) }
}

fn files_in(directory: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Adds one to every word of a record, and returns the new count.
fn count(
    table: &mut HostTable,
    key: Option<u16>,
    now: f64,
    idle_at: f64,
) -> Result<u64, ScopeError> {
    table.update(
        key.as_ref().map(std::slice::from_ref),
        || now,
        |entry| {
            entry.record.iter_mut().for_each(|word| *word = word.wrapping_add(1));
            (Change::Store { idle_at }, entry.record[0])
        },
    )
}

/// A record's count, or `None` if it is fresh.
fn look(table: &mut HostTable, key: Option<u16>) -> Option<u64> {
    let seen = table.update(
        key.as_ref().map(std::slice::from_ref),
        || 0.0,
        |entry| {
            assert!(entry.record.iter().all(|word| *word == entry.record[0]), "a torn record");
            (Change::Discard, (!entry.fresh).then_some(entry.record[0]))
        },
    );
    seen.unwrap()
}

#[cfg(unix)]
fn per_second(kind: AlgorithmKind, permits: f64) -> (AlgorithmKind, Settings) {
    (kind, Settings { limit: permits, period_ms: 1000.0, burst: permits, initial: permits })
}

fn limiter_in(
    scope: &HostScope,
    limits: &[(AlgorithmKind, Settings)],
    max_keys: usize,
    now: f64,
) -> Result<Limiter<HostTable>, ScopeError> {
    let layout = RecordLayout::new(limits, true);
    let table = scope.table("item", &limiter::shape("limits", &layout, max_keys))?;
    Limiter::new(layout, table, || now)
}

/// What each of a key's limits has left.
fn remaining(limiter: &mut Limiter<HostTable>, key: Option<&[u16]>, now: f64) -> Vec<f64> {
    let mut statuses = vec![LimitStatus::default(); limiter.limits()];
    let free = vec![0.0; statuses.len()];
    limiter.take(key, &free, Caller::Direct, &mut statuses, || now).unwrap();
    statuses.iter().map(|status| status.remaining).collect()
}

/// A file's or a body's bytes as words.
fn words_of(bytes: &[u8]) -> Vec<u64> {
    bytes.chunks(8).map(bytemuck::pod_read_unaligned).collect()
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 20, "gave up waiting");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
