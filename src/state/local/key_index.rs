//! Which slot of a table belongs to which key.
//!
//! Keys are kept as keyed 128-bit fingerprints, so a slot's size does not depend on its key's.

use std::hash::BuildHasher;

use bytemuck::cast_slice;
use hashbrown::HashTable;
use siphasher::sip128::SipHasher13;

use crate::core::random_state::RandomState;

/// A hash table moves all its entries when it grows, which takes 60 ms for a million. With the keys
/// spread over this many tables, each of which grows alone, no call pauses for long.
const PARTS: usize = 16;

/// The first half is the key's hash within its part, and the second chooses the part.
pub type Fingerprint = [u64; 2];

fn part_of(fingerprint: Fingerprint) -> usize {
    fingerprint[1] as usize % PARTS
}

pub struct KeyIndex {
    hasher: SipHasher13,
    /// Each entry is a slot. Empty until the first key, since many tables never get one.
    parts: Vec<HashTable<u32>>,
    /// By slot.
    fingerprints: Vec<Fingerprint>,
    /// The memory that `parts` have allocated.
    part_bytes: usize,
}

impl KeyIndex {
    pub fn new() -> Self {
        let random = RandomState::new();
        let hasher = SipHasher13::new_with_keys(random.hash_one(0), random.hash_one(1));
        Self { hasher, parts: Vec::new(), fingerprints: Vec::new(), part_bytes: 0 }
    }

    /// Every slot below this number has a key.
    pub fn slots(&self) -> usize {
        self.fingerprints.len()
    }

    pub fn bytes(&self) -> usize {
        self.part_bytes + size_of_val(&*self.fingerprints)
    }

    #[inline]
    pub fn fingerprint(&self, key: &[u16]) -> Fingerprint {
        self.hasher.hash(cast_slice(key)).as_u64().into()
    }

    #[inline]
    pub fn find(&self, wanted: Fingerprint) -> Option<usize> {
        let part = self.parts.get(part_of(wanted))?;
        let slot = part.find(wanted[0], |&slot| self.fingerprints[slot as usize] == wanted);
        slot.map(|&slot| slot as usize)
    }

    /// Gives a new key one more slot, and returns it.
    pub fn push(&mut self, fingerprint: Fingerprint) -> usize {
        let slot = self.slots();
        self.parts.resize_with(PARTS, HashTable::new);
        self.fingerprints.push(fingerprint);
        self.list(slot);
        slot
    }

    /// Gives a new key the slot of another, which is forgotten.
    pub fn replace(&mut self, slot: usize, fingerprint: Fingerprint) {
        let replaced = std::mem::replace(&mut self.fingerprints[slot], fingerprint);
        let part = &mut self.parts[part_of(replaced)];
        if let Ok(entry) = part.find_entry(replaced[0], |&other| other as usize == slot) {
            entry.remove();
        }
        self.list(slot);
    }

    fn list(&mut self, slot: usize) {
        let hash_of = |&slot: &u32| self.fingerprints[slot as usize][0];
        let part = &mut self.parts[part_of(self.fingerprints[slot])];
        self.part_bytes -= part.allocation_size();
        part.insert_unique(hash_of(&(slot as u32)), slot as u32, hash_of);
        self.part_bytes += part.allocation_size();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(index: &KeyIndex, key: u32) -> Fingerprint {
        index.fingerprint(cast_slice(&[key]))
    }

    #[test]
    fn a_replaced_key_leaves_no_entry() {
        let mut index = KeyIndex::new();
        assert_eq!(index.find(fingerprint(&index, 0)), None);
        for key in 0..100 {
            assert_eq!(index.push(fingerprint(&index, key)), key as usize);
        }
        for key in 100..10_000 {
            index.replace(key as usize % 100, fingerprint(&index, key));
        }
        let found = [0, 9899, 9900, 9999].map(|key| index.find(fingerprint(&index, key)));
        assert_eq!(found, [None, None, Some(0), Some(99)]);
        assert_eq!(index.parts.iter().map(HashTable::len).sum::<usize>(), 100);
    }

    #[test]
    fn no_part_holds_much_more_than_its_share() {
        let mut index = KeyIndex::new();
        for key in 0..16_000 {
            index.push(fingerprint(&index, key));
        }
        assert!(index.parts.iter().all(|part| part.len() < 2 * 16_000 / PARTS));
        assert_eq!(index.part_bytes, index.parts.iter().map(HashTable::allocation_size).sum());
    }
}
