//! Where a table on the heap keeps its records.

use std::ops::Range;

/// Records of one size in numbered slots, each with the time from which its slot may be reused.
pub trait Storage {
    fn new(record_words: usize) -> Self;

    /// Adds a slot after the last. The slot must be written before it is read.
    fn push(&mut self);

    fn read(&self, slot: usize, record: &mut [u64]);

    fn write(&mut self, slot: usize, record: &[u64]);

    fn idle_at(&self, slot: usize) -> f64;

    fn set_idle_at(&mut self, slot: usize, idle_at: f64);
}

/// For one thread: each slot's idle time and then its record, with nothing between the slots.
pub struct PackedStorage {
    slot_words: usize,
    words: Vec<u64>,
}

impl PackedStorage {
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    #[inline]
    fn record_words(&self, slot: usize) -> Range<usize> {
        slot * self.slot_words + 1..(slot + 1) * self.slot_words
    }
}

impl Storage for PackedStorage {
    fn new(record_words: usize) -> Self {
        Self { slot_words: 1 + record_words, words: Vec::new() }
    }

    fn push(&mut self) {
        self.words.resize(self.words.len() + self.slot_words, 0);
    }

    #[inline]
    fn read(&self, slot: usize, record: &mut [u64]) {
        record.copy_from_slice(&self.words[self.record_words(slot)]);
    }

    #[inline]
    fn write(&mut self, slot: usize, record: &[u64]) {
        let words = self.record_words(slot);
        self.words[words].copy_from_slice(record);
    }

    #[inline]
    fn idle_at(&self, slot: usize) -> f64 {
        f64::from_bits(self.words[slot * self.slot_words])
    }

    #[inline]
    fn set_idle_at(&mut self, slot: usize, idle_at: f64) {
        self.words[slot * self.slot_words] = idle_at.to_bits();
    }
}
