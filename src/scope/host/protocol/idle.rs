//! Finds an idle place, or learns that there is none, without looking at every record.
//!
//! Each node of a tree holds a time before which no place under it is idle. A record that is
//! extended leaves the tree alone, and the next search to be misled corrects it.
//!
//! The tree only guides: a place is taken on the word of its own record. A thread that dies while
//! correcting it can hide an idle place, so every failed search also audits one leaf in turn.

use std::ops::Range;

use super::layout::{AUDITS_AT, Body, ERA, FANOUT, IDLE_AT};
use super::word::{Damaged, Tagged, Word};

const SIGN: u64 = 1 << 63;

/// A time as a word that sorts as times do. Zero precedes every time.
#[inline]
pub fn rank(time: f64) -> u64 {
    // Adding zero turns -0 into 0.
    let bits = (time + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

fn time(rank: u64) -> f64 {
    f64::from_bits(if rank & SIGN == 0 { !rank } else { rank ^ SIGN })
}

impl<W: Word> Body<'_, W> {
    /// A ticket for a place that is idle at `now`. The one after `last` is preferred, so that
    /// unused places go first and keys that idle often do not keep displacing each other.
    pub fn idle_place(&self, last: usize, now: f64) -> Result<Option<Tagged>, Damaged> {
        let (next, now) = ((last + 1) % self.layout.max_keys, rank(now));
        if let Some(ticket) = self.first_idle(next..next + 1, now)? {
            return Ok(Some(ticket));
        }
        if let Some(ticket) = self.search(0, now)? {
            return Ok(Some(ticket));
        }
        let leaf = self.words[AUDITS_AT].increment() as usize % self.layout.leaves;
        let found = self.first_idle(self.places(leaf), now)?;
        if let Some(ticket) = found {
            self.idles_sooner(ticket.index(), now);
        }
        Ok(found)
    }

    /// No place is idle sooner than this, in ms, unless a key is reset or refunded.
    pub fn wait_for_place(&self, now: f64) -> f64 {
        (time(self.node(0).get()) - now).max(0.0)
    }

    /// Call after storing a record whose idle time moved earlier.
    pub fn idles_sooner(&self, place: usize, idle_at: u64) {
        let mut node = self.layout.inner_nodes + place / FANOUT;
        self.node(node).lower_to(idle_at);
        while node > 0 {
            node = (node - 1) / FANOUT;
            self.node(node).lower_to(idle_at);
        }
    }

    /// Call after making every place idle.
    pub fn all_idle(&self) {
        (0..self.nodes()).rev().for_each(|node| self.node(node).lower_to(0));
    }

    fn search(&self, node: usize, now: u64) -> Result<Option<Tagged>, Damaged> {
        if self.node(node).get() > now {
            return Ok(None);
        }
        if let Some(leaf) = node.checked_sub(self.layout.inner_nodes) {
            if let Some(ticket) = self.first_idle(self.places(leaf), now)? {
                return Ok(Some(ticket));
            }
        } else {
            for child in self.children(node) {
                if let Some(ticket) = self.search(child, now)? {
                    return Ok(Some(ticket));
                }
            }
        }
        // The second look restores a time that was lowered just before the exchange overwrote it.
        self.node(node).exchange(self.earliest_under(node)?);
        self.node(node).lower_to(self.earliest_under(node)?);
        Ok(None)
    }

    fn earliest_under(&self, node: usize) -> Result<u64, Damaged> {
        match node.checked_sub(self.layout.inner_nodes) {
            Some(leaf) => self
                .places(leaf)
                .try_fold(u64::MAX, |earliest, place| Ok(earliest.min(self.idle_at(place)?.1))),
            None => {
                Ok(self.children(node).fold(u64::MAX, |t, child| t.min(self.node(child).get())))
            }
        }
    }

    fn first_idle(&self, places: Range<usize>, now: u64) -> Result<Option<Tagged>, Damaged> {
        for place in places {
            let (head, idle_at) = self.idle_at(place)?;
            if idle_at <= now {
                return Ok(Some(Tagged::new(head.version(), place)));
            }
        }
        Ok(None)
    }

    fn idle_at(&self, place: usize) -> Result<(Tagged, u64), Damaged> {
        let (head, label) = self.label::<{ IDLE_AT + 1 }>(place)?;
        Ok((head, if label[ERA] == self.era() { label[IDLE_AT] } else { 0 }))
    }

    fn places(&self, leaf: usize) -> Range<usize> {
        leaf * FANOUT..self.layout.max_keys.min((leaf + 1) * FANOUT)
    }

    fn children(&self, node: usize) -> Range<usize> {
        node * FANOUT + 1..self.nodes().min((node + 1) * FANOUT + 1)
    }

    fn nodes(&self) -> usize {
        self.layout.inner_nodes + self.layout.leaves
    }

    fn node(&self, node: usize) -> &W {
        &self.words[self.layout.tree_at + node]
    }
}
