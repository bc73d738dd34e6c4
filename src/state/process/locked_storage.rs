//! Records that each have a lock, and cache lines, of their own.
//!
//! Moving a cache line between cores takes about as long as a whole decision. So threads on different
//! keys must write to no common line, which rules out a sharded map: its keys share their shard's lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::{Mutex, MutexGuard};

use crate::state::storage::Storage;

const WORDS_PER_LINE: usize = 6;

/// Storage grows page by page, so that it never stops to copy all its records.
const SLOTS_PER_PAGE: usize = 1024;

/// A record takes one line or more. Only its first line's lock, version and idle time are used.
/// The lock orders every access: the numbers are atomic only so that a shared reference can write them.
#[derive(Default)]
#[repr(align(64))]
struct Line {
    lock: Mutex<()>,
    version: AtomicU32,
    idle_at: AtomicU64,
    words: [AtomicU64; WORDS_PER_LINE],
}

const _: () = assert!(size_of::<Line>() == 64);

pub struct LockedStorage {
    lines_per_slot: usize,
    slots: usize,
    pages: Vec<Vec<Line>>,
}

/// One record. Its user holds either its `lock`, or the only reference to the storage.
#[derive(Clone, Copy)]
pub struct Record<'a>(&'a [Line]);

impl<'a> Record<'a> {
    #[inline]
    pub fn lock(self) -> MutexGuard<'a, ()> {
        self.0[0].lock.lock()
    }

    /// Changes with each write. It may be read without the lock.
    #[inline]
    pub fn version(self) -> u32 {
        self.0[0].version.load(Relaxed)
    }

    #[inline]
    pub fn read(self, record: &mut [u64]) {
        for (line, part) in self.0.iter().zip(record.chunks_mut(WORDS_PER_LINE)) {
            line.words.iter().zip(part).for_each(|(stored, word)| *word = stored.load(Relaxed));
        }
    }

    #[inline]
    pub fn write(self, record: &[u64]) {
        for (line, part) in self.0.iter().zip(record.chunks(WORDS_PER_LINE)) {
            line.words.iter().zip(part).for_each(|(stored, &word)| stored.store(word, Relaxed));
        }
        self.0[0].version.store(self.version().wrapping_add(1), Relaxed);
    }

    #[inline]
    pub fn idle_at(self) -> f64 {
        f64::from_bits(self.0[0].idle_at.load(Relaxed))
    }

    #[inline]
    pub fn set_idle_at(self, idle_at: f64) {
        self.0[0].idle_at.store(idle_at.to_bits(), Relaxed);
    }
}

impl LockedStorage {
    #[inline]
    pub fn version(&self, slot: usize) -> Option<u32> {
        (slot < self.slots).then(|| self.record(slot).version())
    }

    #[inline]
    pub fn record(&self, slot: usize) -> Record<'_> {
        let first_line = slot % SLOTS_PER_PAGE * self.lines_per_slot;
        Record(&self.pages[slot / SLOTS_PER_PAGE][first_line..][..self.lines_per_slot])
    }
}

impl Storage for LockedStorage {
    fn new(record_words: usize) -> Self {
        let lines_per_slot = record_words.div_ceil(WORDS_PER_LINE).max(1);
        Self { lines_per_slot, slots: 0, pages: Vec::new() }
    }

    fn push(&mut self) {
        let page = self.slots / SLOTS_PER_PAGE;
        self.pages.resize_with(page + 1, Vec::new);
        self.pages[page].extend((0..self.lines_per_slot).map(|_| Line::default()));
        self.slots += 1;
    }

    fn read(&self, slot: usize, record: &mut [u64]) {
        self.record(slot).read(record);
    }

    fn write(&mut self, slot: usize, record: &[u64]) {
        self.record(slot).write(record);
    }

    fn idle_at(&self, slot: usize) -> f64 {
        self.record(slot).idle_at()
    }

    fn set_idle_at(&mut self, slot: usize, idle_at: f64) {
        self.record(slot).set_idle_at(idle_at);
    }
}
