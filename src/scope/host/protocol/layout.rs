//! Where everything lies in a table's body, in words. All zeros is an empty table.

use super::pool::{LINE, Pool};
use super::word::{Damaged, Tagged, Word};
use crate::scope::table::Shape;

/// Counts the calls of `clear`.
pub const CLEARS_AT: usize = 0;
/// Names the place, and its version, that the next new key takes.
pub const TICKET_AT: usize = LINE;
/// Counts the searches that found no idle place.
pub const AUDITS_AT: usize = 2 * LINE;

/// Children of a node in the tree of idle times.
pub const FANOUT: usize = 8;

/// The label that precedes each record and is swapped with it: these fields, in words.
pub const LABEL_WORDS: usize = 5;
/// Two words.
pub const FINGERPRINT: usize = 0;
/// The record counts only while this equals [`Body::era`].
pub const ERA: usize = 2;
pub const IDLE_AT: usize = 3;
/// The bucket of the key that had this place before.
pub const FORMER_BUCKET: usize = 4;

pub type Fingerprint = [u64; 2];

#[derive(Clone, Copy)]
pub struct Layout {
    pub max_keys: usize,
    pub control_words: usize,
    pub record_words: usize,
    pub control: Pool,
    /// A cell for each place, then one for the record without a key.
    pub records: Pool,
    pub buckets_at: usize,
    pub links_at: usize,
    pub tree_at: usize,
    pub inner_nodes: usize,
    pub leaves: usize,
}

impl Layout {
    pub fn new(shape: &Shape, seats: usize) -> Self {
        let Shape { max_keys, control_words, record_words, .. } = *shape;
        let control = Pool::new(3 * LINE, 1, control_words, seats);
        let records = Pool::new(control.end(), max_keys + 1, LABEL_WORDS + record_words, seats);
        let buckets_at = records.end();
        let leaves = max_keys.div_ceil(FANOUT);
        Self {
            max_keys,
            control_words,
            record_words,
            control,
            records,
            buckets_at,
            links_at: buckets_at + max_keys,
            tree_at: buckets_at + 2 * max_keys,
            inner_nodes: leaves.saturating_sub(1).div_ceil(FANOUT - 1),
            leaves,
        }
    }

    pub fn words(&self) -> usize {
        self.tree_at + self.inner_nodes + self.leaves
    }
}

/// The shared words, with the layout that gives them meaning.
pub struct Body<'a, W> {
    pub words: &'a [W],
    pub layout: &'a Layout,
}

impl<W: Word> Body<'_, W> {
    /// Starts at 1, so that a zeroed record does not count. Read it after the record it judges.
    #[inline]
    pub fn era(&self) -> u64 {
        self.words[CLEARS_AT].get().wrapping_add(1)
    }

    #[inline]
    pub fn head(&self, place: usize) -> Tagged {
        self.layout.records.head(self.words, place)
    }

    /// The first `N` words of a place's label.
    #[inline]
    pub fn label<const N: usize>(&self, place: usize) -> Result<(Tagged, [u64; N]), Damaged> {
        let mut label = [0; N];
        Ok((self.layout.records.read(self.words, place, &mut label)?, label))
    }
}
