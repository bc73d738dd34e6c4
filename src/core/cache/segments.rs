//! The lists that order a cache's entries from the least to the most recently used.

use std::ops::{Index, IndexMut};

/// Slots are small, and are reused once their entry is gone, so that JS can index arrays with them.
pub type Slot = u32;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Segment {
    /// The more recently used half of the window.
    WindowHead,
    /// The rest of the window. Hits here show what the window's last slots are worth.
    WindowTail,
    /// Entries of the main area that are next in line for eviction.
    Probation,
    /// Entries of the main area that were used while on probation.
    Protected,
    /// Slots that have no entry.
    Free,
}

const SEGMENTS: usize = Segment::Free as usize + 1;

struct Node<T> {
    older: u32,
    newer: u32,
    segment: Segment,
    value: T,
}

/// Each segment is a ring through a node of its own, so that linking needs no branch. Those nodes
/// come first in `nodes`, and the slots follow them.
pub struct Segments<T> {
    nodes: Vec<Node<T>>,
    lengths: [u32; SEGMENTS],
}

impl<T: Default> Segments<T> {
    pub fn new() -> Self {
        let empty_ring =
            |at| Node { older: at, newer: at, segment: Segment::Free, value: T::default() };
        Self { nodes: (0..SEGMENTS as u32).map(empty_ring).collect(), lengths: [0; SEGMENTS] }
    }

    /// How many slots there are, including the free ones.
    pub fn slots(&self) -> u32 {
        (self.nodes.len() - SEGMENTS) as u32
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.nodes)
    }

    pub fn len(&self, segment: Segment) -> u32 {
        self.lengths[segment as usize]
    }

    /// A slot that was never made counts as free.
    pub fn segment_of(&self, slot: Slot) -> Segment {
        self.nodes[SEGMENTS..].get(slot as usize).map_or(Segment::Free, |node| node.segment)
    }

    pub fn oldest(&self, segment: Segment) -> Option<Slot> {
        self.nodes[segment as usize].newer.checked_sub(SEGMENTS as u32)
    }

    /// Makes one more slot, which is free.
    pub fn grow(&mut self) -> Slot {
        let (slot, at) = (self.slots(), self.nodes.len() as u32);
        self.nodes.push(Node { older: at, newer: at, segment: Segment::Free, value: T::default() });
        self.lengths[Segment::Free as usize] += 1;
        self.move_to(Segment::Free, slot);
        slot
    }

    /// Makes `slot` the newest of `segment`.
    #[inline]
    pub fn move_to(&mut self, segment: Segment, slot: Slot) {
        let (nodes, at) = (&mut *self.nodes, slot + SEGMENTS as u32);
        let Node { older, newer, segment: from, .. } = nodes[at as usize];
        nodes[older as usize].newer = newer;
        nodes[newer as usize].older = older;
        self.lengths[from as usize] -= 1;

        let newest = std::mem::replace(&mut nodes[segment as usize].older, at);
        nodes[newest as usize].newer = at;
        let node = &mut nodes[at as usize];
        (node.older, node.newer, node.segment) = (newest, segment as u32, segment);
        self.lengths[segment as usize] += 1;
    }

    #[inline]
    pub fn move_oldest(&mut self, from: Segment, to: Segment) {
        if let Some(slot) = self.oldest(from) {
            self.move_to(to, slot);
        }
    }
}

impl<T> Index<Slot> for Segments<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        &self.nodes[slot as usize + SEGMENTS].value
    }
}

impl<T> IndexMut<Slot> for Segments<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.nodes[slot as usize + SEGMENTS].value
    }
}
