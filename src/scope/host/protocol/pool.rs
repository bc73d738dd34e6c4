//! Cells of any size that change with one compare-and-swap.
//!
//! A cell's head names the buffer that holds its value. A writer fills its seat's spare buffer and
//! swaps it into the head; the buffer it displaced is its next spare. Buffer numbers are stored
//! XORed with their starting value, so that all zeros is a valid pool.
//!
//! A writer may die between the swap and noting its new spare. Its successor knows that the swap
//! landed if the old spare is still in the head, or if whoever displaced it left a mark.

use super::word::{Damaged, Tagged, Word, below};

/// Words in a cache line. Each seat has one to itself.
pub const LINE: usize = 8;

/// A seat's spare. An odd version marks it as already swapped in.
const SPARE: usize = 0;
/// The cell of the seat's latest swap, and the buffer which that swap would displace.
const TARGET: usize = 1;
const DISPLACED: usize = 2;

/// Where a pool lies, in words.
#[derive(Clone, Copy)]
pub struct Pool {
    cells: usize,
    seats: usize,
    /// A buffer is its writer's seat number, then the value.
    buffer_words: usize,
    seats_at: usize,
    heads_at: usize,
    buffers_at: usize,
}

impl Pool {
    pub fn new(at: usize, cells: usize, value_words: usize, seats: usize) -> Self {
        let heads_at = at + seats * LINE;
        let buffers_at = (heads_at + cells).next_multiple_of(LINE);
        Self { cells, seats, buffer_words: 1 + value_words, seats_at: at, heads_at, buffers_at }
    }

    pub fn end(&self) -> usize {
        (self.buffers_at + (self.cells + self.seats) * self.buffer_words).next_multiple_of(LINE)
    }

    #[inline]
    pub fn head<W: Word>(&self, words: &[W], cell: usize) -> Tagged {
        Tagged(self.head_word(words, cell).get())
    }

    #[inline]
    pub fn head_word<'a, W>(&self, words: &'a [W], cell: usize) -> &'a W {
        &words[self.heads_at + cell]
    }

    /// Copies as much of the cell's value as fits `copy`, and returns the head it belongs to.
    #[inline]
    pub fn read<W: Word>(
        &self,
        words: &[W],
        cell: usize,
        copy: &mut [u64],
    ) -> Result<Tagged, Damaged> {
        loop {
            let head = self.head(words, cell);
            let value = &self.buffer(words, head.index() ^ cell)?[1..];
            copy.iter_mut().zip(value).for_each(|(to, from)| *to = from.get());
            if self.head(words, cell) == head {
                return Ok(head);
            }
        }
    }

    /// Gives the cell `value` if its head is still `head`, and returns the new head.
    #[inline]
    pub fn swap<W: Word>(
        &self,
        words: &[W],
        seat: usize,
        cell: usize,
        head: Tagged,
        value: &[u64],
    ) -> Result<Option<Tagged>, Damaged> {
        let notes = self.notes(words, seat);
        let claim = Tagged(notes[SPARE].get());
        let spare = self.spare(seat, claim);
        let buffer = self.buffer(words, spare)?;
        buffer[0].set(seat as u64);
        buffer[1..].iter().zip(value).for_each(|(to, from)| to.set(*from));

        let displaced = head.index() ^ cell;
        let writer = below(self.buffer(words, displaced)?[0].get() as usize, self.seats)?;
        if writer != seat {
            self.mark_landed(words, writer, cell, head);
        }
        notes[TARGET].set(cell as u64);
        notes[DISPLACED].set(displaced as u64);
        let new_head = head.then(spare ^ cell);
        if !self.head_word(words, cell).replace(head.0, new_head.0) {
            return Ok(None);
        }
        self.note_spare(words, seat, claim, displaced);
        Ok(Some(new_head))
    }

    /// Finishes the notes of the seat's last holder, who may have died at any step.
    pub fn recover<W: Word>(&self, words: &[W], seat: usize) -> Result<(), Damaged> {
        let notes = self.notes(words, seat);
        let cell = below(notes[TARGET].get() as usize, self.cells)?;
        // The head comes first: a mark is made before the head moves on.
        let published = self.head(words, cell).index() ^ cell;
        let claim = Tagged(notes[SPARE].get());
        if published == self.spare(seat, claim) || claim.version() & 1 == 1 {
            let displaced = below(notes[DISPLACED].get() as usize, self.cells + self.seats)?;
            self.note_spare(words, seat, claim, displaced);
        }
        Ok(())
    }

    /// Marks `writer`'s swap as landed, if it still counts the buffer in `head` as its spare.
    fn mark_landed<W: Word>(&self, words: &[W], writer: usize, cell: usize, head: Tagged) {
        let word = &self.notes(words, writer)[SPARE];
        let claim = Tagged(word.get());
        let unnoted = claim.version() & 1 == 0 && self.spare(writer, claim) == head.index() ^ cell;
        if unnoted && self.head(words, cell) == head {
            word.replace(claim.0, claim.then(claim.index()).0);
        }
    }

    #[inline]
    fn note_spare<W: Word>(&self, words: &[W], seat: usize, old: Tagged, spare: usize) {
        let claim = Tagged::new((old.version() | 1) + 1, spare ^ (self.cells + seat));
        self.notes(words, seat)[SPARE].set(claim.0);
    }

    #[inline]
    fn spare(&self, seat: usize, claim: Tagged) -> usize {
        claim.index() ^ (self.cells + seat)
    }

    #[inline]
    fn notes<'a, W>(&self, words: &'a [W], seat: usize) -> &'a [W] {
        &words[self.seats_at + seat * LINE..][..LINE]
    }

    #[inline]
    fn buffer<'a, W>(&self, words: &'a [W], number: usize) -> Result<&'a [W], Damaged> {
        let at = self.buffers_at + below(number, self.cells + self.seats)? * self.buffer_words;
        Ok(&words[at..][..self.buffer_words])
    }

    /// True if no buffer is lost or owned twice. It holds once every seat is at rest or recovered.
    #[cfg(test)]
    pub fn is_whole<W: Word>(&self, words: &[W]) -> bool {
        let spare = |seat| self.spare(seat, Tagged(self.notes(words, seat)[SPARE].get()));
        let published = |cell| self.head(words, cell).index() ^ cell;
        let mut all: Vec<_> =
            (0..self.cells).map(published).chain((0..self.seats).map(spare)).collect();
        all.sort_unstable();
        all.into_iter().eq(0..self.cells + self.seats)
    }
}
