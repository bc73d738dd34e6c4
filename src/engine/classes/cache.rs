use crate::core::cache::{CacheIndex, MAX_CACHE_USES, Slot};
use crate::engine::protocol::class::{Numbers, class};
use crate::engine::protocol::handles::Object;
use crate::engine::protocol::wire::record;
use crate::state::steady_clock::SteadyClock;

record! {
    struct CacheInsertion {
        /// Where JS keeps the key and the value.
        slot: u32,
        /// The slot was taken from another entry, which JS must forget.
        has_evicted: bool,
    }
}

class! {
    /// A cache's expiry and eviction. Its time is the last `now` that `takeExpired` was given.
    CacheCore {
        new(max_entries: f64);
        /// Counts a use of each of the `used` slots, and then makes room for a new key.
        fn insert(hash: u32, ttl_ms: f64, used: Numbers<MAX_CACHE_USES>) -> CacheInsertion;
        fn touch(used: Numbers<MAX_CACHE_USES>);
        fn set_ttl(slot: u32, ttl_ms: f64);
        fn remove(slot: u32);
        /// Removes one expired entry, and returns its slot.
        fn take_expired(now: f64) -> Option<u32>;
        fn is_expired(slot: u32) -> bool;
        fn has_expiries() -> bool;
    }
}

pub struct CacheCore {
    index: CacheIndex,
    clock: SteadyClock,
    now: f64,
}

impl Object for CacheCore {
    #[inline]
    fn heap_bytes(&mut self) -> usize {
        self.index.bytes()
    }
}

impl CacheCore {
    fn new(max_entries: f64) -> Self {
        let index = CacheIndex::new((max_entries as u32).max(1));
        Self { index, clock: SteadyClock::default(), now: 0.0 }
    }

    #[inline]
    fn insert(&mut self, hash: u32, ttl_ms: f64, used: Numbers<MAX_CACHE_USES>) -> CacheInsertion {
        self.touch(used);
        let has_evicted = self.index.is_full();
        CacheInsertion { slot: self.index.insert(hash, self.now + ttl_ms), has_evicted }
    }

    #[inline]
    fn touch(&mut self, Numbers(used): Numbers<MAX_CACHE_USES>) {
        for &slot in used {
            self.index.touch(slot as Slot);
        }
    }

    fn set_ttl(&mut self, slot: Slot, ttl_ms: f64) {
        self.index.set_expiry(slot, self.now + ttl_ms);
    }

    fn remove(&mut self, slot: Slot) {
        self.index.remove(slot);
    }

    fn take_expired(&mut self, now: f64) -> Option<Slot> {
        self.now = self.clock.read(now);
        self.index.take_expired(self.now)
    }

    fn is_expired(&mut self, slot: Slot) -> bool {
        self.index.is_expired(slot, self.now)
    }

    fn has_expiries(&mut self) -> bool {
        self.index.has_expiries()
    }
}
