//! How often keys have been used, including keys that the cache no longer holds.

/// Counts stop here, so that a key that was once popular is forgotten in four epochs.
const MAX_COUNT: u8 = 15;

/// How many evicted keys can be remembered for each entry of the cache.
const RECORDS_PER_ENTRY: usize = 4;

/// A count of uses that halves with each epoch. The halving is done when the count is read, so no
/// call pauses to age the whole cache.
#[derive(Clone, Copy, Default)]
pub struct Frequency {
    count: u8,
    epoch: u8,
}

impl Frequency {
    pub fn at(self, epoch: u8) -> u8 {
        self.count.checked_shr(epoch.wrapping_sub(self.epoch).into()).unwrap_or(0)
    }

    pub fn with_use(self, epoch: u8) -> Self {
        Self { count: (self.at(epoch) + 1).min(MAX_COUNT), epoch }
    }
}

#[derive(Clone, Copy, Default)]
struct Record {
    /// The low bits of the key's hash. Its high bits chose the record.
    tag: u16,
    frequency: Frequency,
    /// `History::evictions` when the key was evicted.
    evicted_at: u32,
}

pub struct Recalled {
    pub frequency: Frequency,
    pub evictions_since: u32,
}

/// Evicted keys, by their hashes. A key overwrites any other that has the same record, so keys that
/// collide cost some accuracy and never any time.
pub struct History {
    /// Grows with the evictions, so that a cache that is never full pays nothing for it.
    records: Vec<Record>,
    size: usize,
    evictions: u32,
}

impl History {
    pub fn new(capacity: u32) -> Self {
        let size = (capacity as usize).saturating_mul(RECORDS_PER_ENTRY);
        Self { records: Vec::new(), size, evictions: 0 }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.records)
    }

    pub fn remember(&mut self, hash: u32, frequency: Frequency) {
        if self.records.len() < self.size {
            self.grow();
        }
        self.evictions = self.evictions.wrapping_add(1);
        let (at, evicted_at) = (self.position(hash), self.evictions);
        if let Some(record) = self.records.get_mut(at) {
            *record = Record { tag: hash as u16, frequency, evicted_at };
        }
    }

    pub fn recall(&self, hash: u32) -> Option<Recalled> {
        let record = self.records.get(self.position(hash))?;
        (record.tag == hash as u16 && record.frequency.count > 0).then(|| Recalled {
            frequency: record.frequency,
            evictions_since: self.evictions.wrapping_sub(record.evicted_at),
        })
    }

    /// Clearing all the records of a large cache at once would be a long pause.
    #[cold]
    fn grow(&mut self) {
        const STEP: usize = 4096;
        self.records.reserve_exact(self.size - self.records.len());
        self.records.resize(self.size.min(self.records.len() + STEP), Record::default());
    }

    fn position(&self, hash: u32) -> usize {
        (u64::from(hash).wrapping_mul(self.size as u64) >> 32) as usize
    }
}
