//! Tables shared by the threads of one process.
//!
//! A step takes the table's lock as a reader, and then its record's own lock. Whatever changes more than
//! one record that exists, such as a new key, a change to the control record or a reset of all keys, takes
//! the table's lock as its writer, and so is as exact as on one thread.
//!
//! A thread that is terminated stops only in JS, so it never leaves a lock held.

mod locked_storage;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, PoisonError};

use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use dashmap::DashMap;
use locked_storage::{LockedStorage, Record};
use parking_lot::{Condvar, Mutex};

use super::error::ScopeError;
use super::holders::{HolderTable, Holders, WakeCounter};
use super::local::LocalTable;
use super::table::{Change, Entry, Key, RecordVersion, Shape, SharedTable, Table};

/// Every table of the process, by the names of its scope and its item.
static REGISTRY: LazyLock<DashMap<(String, String), Arc<Registered>>> = LazyLock::new(DashMap::new);

static NEXT_SERIAL: AtomicU32 = AtomicU32::new(1);

/// Unused words on each side of a thread's copy of a record. They keep the copy off the cache lines of
/// its neighbours on the heap, which other threads may be reading.
const MARGIN_WORDS: usize = 16;

/// In a `RecordVersion`, the slot of the record without a key while that is fresh. The version then
/// depends on the control record alone, which is how a limiter watches its overrides.
const NO_SLOT: u32 = u32::MAX;

/// Aligned so that no thread's writes to a neighbour on the heap slow the readers of these fields.
#[repr(align(128))]
struct Registered {
    /// As the table was created.
    shape: Shape,
    serial: u32,
    /// Each thread reads through a shard of its own, so readers do not slow each other.
    table: ShardedLock<LocalTable<LockedStorage>>,
    /// Rises when every version is outdated. It changes only under the writer's lock.
    generation: AtomicU32,
    removed: AtomicBool,
    wakes: Mutex<u32>,
    woken: Condvar,
}

// A step that panics has changed only its copy of a record, so a poisoned lock guards a sound table.
impl Registered {
    #[inline]
    fn read(&self) -> ShardedLockReadGuard<'_, LocalTable<LockedStorage>> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> ShardedLockWriteGuard<'_, LocalTable<LockedStorage>> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// The slot is in the low half of `record_id`.
    #[inline]
    fn version(&self, slot: u32, record_version: u32) -> RecordVersion {
        let halves = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let generation = self.generation.load(Ordering::Acquire);
        RecordVersion {
            record_id: halves(self.serial, slot),
            version: halves(generation, record_version),
        }
    }

    /// Needs the table's lock. `stored` is what `LocalTable::locate` gave for `key`.
    #[inline]
    fn version_of(&self, key: Key, stored: Option<(&LockedStorage, usize)>) -> RecordVersion {
        match (key, stored) {
            (Some(_), Some((records, slot))) => {
                self.version(slot as u32, records.record(slot).version())
            }
            (None, None) => self.version(NO_SLOT, 0),
            _ => RecordVersion::default(),
        }
    }

    fn outdate_versions(&self) {
        self.generation.fetch_add(1, Ordering::Release);
    }
}

#[derive(Clone)]
pub struct ProcessScope {
    name: String,
}

impl ProcessScope {
    pub fn open(name: &str) -> Self {
        Self { name: name.to_owned() }
    }

    /// Joins the item's table, creating it with this shape if there is none.
    pub fn table(&self, item: &str, shape: &Shape) -> Result<ProcessTable, ScopeError> {
        let address = (self.name.clone(), item.to_owned());
        Ok(ProcessTable {
            shared: join(&address, shape)?,
            address,
            shape: shape.clone(),
            copy: Vec::new(),
            last_seen: Box::default(),
        })
    }

    /// The shape that the item's table was created with, if it has one.
    pub fn shape_of(&self, item: &str) -> Option<Shape> {
        REGISTRY.get(&(self.name.clone(), item.to_owned())).map(|table| table.shape.clone())
    }

    /// Each item and its kind.
    pub fn list(&self) -> Vec<(String, String)> {
        let own = REGISTRY.iter().filter(|entry| entry.key().0 == self.name);
        own.map(|entry| (entry.key().1.clone(), entry.shape.kind.clone())).collect()
    }

    /// Whoever still uses one of its tables creates it anew.
    pub fn remove(&self) {
        REGISTRY.retain(|(scope, _), table| {
            if *scope == self.name {
                table.removed.store(true, Ordering::Release);
                table.raise();
            }
            *scope != self.name
        });
    }
}

fn join(address: &(String, String), shape: &Shape) -> Result<Arc<Registered>, ScopeError> {
    let shared = REGISTRY.entry(address.clone()).or_insert_with(|| {
        Arc::new(Registered {
            shape: shape.clone(),
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            table: ShardedLock::new(LocalTable::with_storage(shape)),
            generation: AtomicU32::new(0),
            removed: AtomicBool::new(false),
            wakes: Mutex::new(0),
            woken: Condvar::new(),
        })
    });
    if shared.shape.kind != shape.kind {
        let (name, held, wanted) =
            (address.1.clone(), shared.shape.kind.clone(), shape.kind.clone());
        return Err(ScopeError::KindMismatch { name, held, wanted });
    }
    shared.write().allow_keys(shape.max_keys);
    Ok(shared.clone())
}

#[derive(Clone)]
pub struct ProcessTable {
    shared: Arc<Registered>,
    address: (String, String),
    shape: Shape,
    /// The record that a step works on, between its margins.
    copy: Vec<u64>,
    /// Written at every step, so it has a cache line of its own.
    last_seen: Box<CachePadded<RecordVersion>>,
}

impl ProcessTable {
    #[inline]
    fn rejoin_if_removed(&mut self) -> Result<(), ScopeError> {
        if self.shared.removed.load(Ordering::Acquire) {
            self.shared = join(&self.address, &self.shape)?;
        }
        Ok(())
    }

    /// Applies `step` while other threads work on other records. `None` if that is not possible, and
    /// nothing has changed.
    #[inline]
    fn update_as_reader<R>(
        &mut self,
        key: Key,
        mut clock: impl FnMut() -> f64,
        mut step: impl FnMut(Entry, &dyn Holders) -> (Change, R),
    ) -> Option<R> {
        let words = self.shared.shape.record_words + 2 * MARGIN_WORDS;
        if self.copy.len() < words {
            self.copy.resize(words, 0);
        }
        let table = self.shared.read();
        let (found, copy) =
            (table.locate(key), &mut self.copy[MARGIN_WORDS..][..self.shared.shape.record_words]);
        let stored = found.map(|(records, slot)| records.record(slot));
        let _lock = stored.map(Record::lock);
        match stored {
            Some(stored) => stored.read(copy),
            None => copy.fill(0),
        }
        let entry =
            Entry { control: table.control(), record: copy, fresh: stored.is_none(), now: clock() };
        let (change, answer) = step(entry, &*self.shared);
        if let Change::Store { idle_at } = change {
            let stored =
                stored.filter(|it| key.is_none() || table.can_overlook(it.idle_at(), idle_at))?;
            stored.write(copy);
            stored.set_idle_at(idle_at);
        }
        **self.last_seen = self.shared.version_of(key, found);
        Some(answer)
    }

    /// Runs `work` with the whole table, and outdates the version of every record.
    fn change_all(
        &mut self,
        work: impl FnOnce(&mut LocalTable<LockedStorage>) -> Result<(), ScopeError>,
    ) -> Result<(), ScopeError> {
        self.rejoin_if_removed()?;
        let mut table = self.shared.write();
        self.shared.outdate_versions();
        work(&mut table)
    }
}

impl Table for ProcessTable {
    #[inline]
    fn update_rechecking<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry) -> f64,
        mut step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        self.update_as_holder(key, clock, |entry, _| recheck_idle(entry), |entry, _| step(entry))
    }

    fn update_control(
        &mut self,
        clock: impl FnMut() -> f64,
        step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), ScopeError> {
        self.change_all(|table| table.update_control(clock, step))
    }

    fn clear(&mut self) -> Result<(), ScopeError> {
        self.change_all(Table::clear)
    }

    fn visit_slots(
        &mut self,
        slots: Range<usize>,
        visitor: impl FnMut(&[u64]),
    ) -> Result<bool, ScopeError> {
        self.rejoin_if_removed()?;
        self.shared.write().visit_slots(slots, visitor)
    }
}

impl SharedTable for ProcessTable {
    fn record_version(&self) -> RecordVersion {
        **self.last_seen
    }

    /// Never true of a key that has no record, or of the record without a key once that is stored.
    #[inline]
    fn is_current(&mut self, seen: RecordVersion) -> bool {
        let (shared, slot) = (&*self.shared, seen.record_id as u32);
        let current = match slot {
            NO_SLOT => Some(shared.version(NO_SLOT, 0)),
            _ => shared
                .read()
                .keyed_records()
                .version(slot as usize)
                .map(|it| shared.version(slot, it)),
        };
        current == Some(seen) && !shared.has_ended()
    }
}

impl HolderTable for ProcessTable {
    #[inline]
    fn update_as_holder<R>(
        &mut self,
        key: Key,
        mut clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry, &dyn Holders) -> f64,
        mut step: impl FnMut(Entry, &dyn Holders) -> (Change, R),
    ) -> Result<R, ScopeError> {
        self.rejoin_if_removed()?;
        if let Some(answer) = self.update_as_reader(key, &mut clock, &mut step) {
            return Ok(answer);
        }
        let (shared, mut table) = (&*self.shared, self.shared.write());
        let recheck_idle = |entry: Entry| recheck_idle(entry, shared);
        let answer = table.update_rechecking(key, clock, recheck_idle, |entry| step(entry, shared));
        if key.is_none() {
            shared.outdate_versions();
        }
        **self.last_seen = shared.version_of(key, table.locate(key));
        answer
    }

    fn wake_counter(&mut self) -> Result<Arc<dyn WakeCounter>, ScopeError> {
        self.rejoin_if_removed()?;
        Ok(self.shared.clone())
    }

    fn is_removed(&mut self) -> Result<bool, ScopeError> {
        Ok(self.shared.has_ended())
    }
}

/// The whole process is one holder, since each of its threads frees what it holds as it ends.
impl Holders for Registered {
    fn own_id(&self) -> u32 {
        self.serial.max(1)
    }

    fn is_alive(&self, _: u32) -> bool {
        true
    }
}

impl WakeCounter for Registered {
    fn get(&self) -> u32 {
        *self.wakes.lock()
    }

    fn raise(&self) {
        let mut wakes = self.wakes.lock();
        *wakes = wakes.wrapping_add(1);
        self.woken.notify_all();
    }

    fn wait(&self, seen: u32) {
        self.woken.wait_while(&mut self.wakes.lock(), |wakes| *wakes == seen);
    }

    fn has_ended(&self) -> bool {
        self.removed.load(Ordering::Acquire)
    }
}
