//! The lock-free table, as atomic steps on shared 64-bit words. It knows nothing of files.
//!
//! Each key's record lives in a *slot*. Each thread that uses the table holds a *writer slot*,
//! which gives it a spare buffer to write into. `pool` replaces a record atomically, `index` maps a
//! key to its slot, and `idle` finds a slot that a new key may reuse. `growth` joins a table's two
//! parts: the *first table*, whose size is fixed, and the *growth*, which takes the keys beyond it.
//!
//! A loop here repeats only after another thread has changed a word, so nobody waits for a thread
//! that is dead or stopped, and damaged words cannot make a loop endless.

mod growth;
mod idle;
mod index;
mod layout;
#[cfg(test)]
mod model;
mod place;
mod pool;
mod word;

use std::ops::Range;

use growth::{Absence, Parts};
pub use growth::{UpdateError, Words};
use layout::{
    Body, CLEAR_GENERATION, CLEARS_AT, FINGERPRINT, FORMER_BUCKET, HAS_GROWTH_AT, IDLE_AT,
    RECORD_HEADER_WORDS,
};
pub use layout::{Fingerprint, Layout, WAKES_AT};
use place::Place;
use word::Tagged;
pub use word::{Damaged, Word, failpoint};

use crate::state::table::{Change, Entry};

/// An update stops looking for a slot to reuse, and asks for a new one, after this many records
/// have turned out not to be idle.
const RECHECKS_BEFORE_NEW_SLOT: usize = 256;
/// After this many the key is refused, so that no decision takes long. Each of those records has had
/// its idle time corrected, so the next update looks further.
const MAX_RECHECKS: usize = 16_384;

/// The state that an answer was computed from. For a missing key, `slot` is the one it would take.
#[derive(Clone, Copy)]
pub struct SlotVersion {
    pub slot: usize,
    /// The sum of the record's version, the control record's version and the clear generation. All
    /// three only rise, so a change to any of them changes the sum.
    pub version: u64,
}

/// One thread's access to a table. No two live sharers may have the same writer slot.
pub struct Sharer {
    layout: Layout,
    growth_layout: Option<Layout>,
    writer_slot: usize,
    /// A private copy of the record being worked on, with its record header first.
    copy: Box<[u64]>,
    control: ControlCopy,
}

impl Sharer {
    /// Takes over a writer slot, even if its last holder died in the middle of an update.
    pub fn new<W: Word>(words: &[W], layout: Layout, writer_slot: usize) -> Result<Self, Damaged> {
        layout.control.recover(words, writer_slot)?;
        layout.records.recover(words, writer_slot)?;
        let copy = vec![0; RECORD_HEADER_WORDS + layout.record_words].into();
        let control = ControlCopy { words: vec![0; layout.control_words].into(), head: None };
        Ok(Self { layout, growth_layout: None, writer_slot, copy, control })
    }

    /// Joins the growth, or follows it to a larger `layout`.
    pub fn join_growth<W: Word>(&mut self, words: Words<W>, layout: Layout) -> Result<(), Damaged> {
        if self.growth_layout.is_none() {
            if layout.slots > 0 {
                layout.records.recover(words.growth, self.writer_slot)?;
            }
            words.first[HAS_GROWTH_AT].exchange(1);
        }
        self.growth_layout = Some(layout);
        Ok(())
    }

    pub fn has_joined_growth(&self) -> bool {
        self.growth_layout.is_some()
    }

    pub fn leave_growth(&mut self) {
        self.growth_layout = None;
    }

    /// The slots of both parts that this thread has mapped.
    pub fn slots(&self) -> usize {
        self.layout.slots + self.growth_layout.as_ref().map_or(0, |layout| layout.slots)
    }

    /// Whether every slot that this thread has mapped has been put to use.
    pub fn is_out_of_slots<W: Word>(&self, words: Words<W>) -> bool {
        let Parts { growth, .. } = Parts::new(&words, &self.layout, &self.growth_layout);
        growth.is_none_or(|growth| growth.used_slots().unwrap_or(usize::MAX) >= growth.layout.slots)
    }

    /// A slot of the growth is put to use only while the table has fewer than `max_keys` in use. An
    /// update that fails has not stored the step's record, and may be tried again.
    #[inline]
    pub fn update<W: Word, R>(
        &mut self,
        words: Words<W>,
        key: Option<Fingerprint>,
        max_keys: usize,
        mut clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry) -> f64,
        mut step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<(R, Option<SlotVersion>), UpdateError> {
        let Self { layout, growth_layout, writer_slot, copy, control } = self;
        let (first, mut rechecks) = (Body::first(words.first, layout), 0);
        let parts = || Parts::new(&words, layout, growth_layout);
        loop {
            let held = match key {
                Some(key) => first.find(key, copy)?,
                None => Some((layout.slots, layout.records.read(words.first, layout.slots, copy)?)),
            };
            let (place, absence) = match (held, key) {
                (Some((slot, head)), _) => (Place { body: first, slot, head }, None),
                (None, key) => {
                    let wants_new_slot = rechecks >= RECHECKS_BEFORE_NEW_SLOT;
                    parts().locate(
                        key.unwrap_or_default(),
                        copy,
                        max_keys,
                        wants_new_slot,
                        &mut clock,
                    )?
                }
            };
            let Place { body, slot, head } = place;
            let control_version = control.refresh(first)?.version();
            let clear_generation = first.clear_generation();
            let now = clock();
            let recheck = || place.recheck(*writer_slot, &control.words, now, &recheck_idle);

            if body.layout.is_growth
                && absence.is_none()
                && parts().may_leave_growth(place, now)?
                && recheck()?
            {
                place.vacate(*writer_slot, copy)?;
                continue;
            }

            let (record_header, record) = copy.split_at_mut(RECORD_HEADER_WORDS);
            let is_valid = record_header[CLEAR_GENERATION] == clear_generation;
            let fresh = absence.is_some() || !is_valid;
            if fresh {
                record.fill(0);
            }
            let (change, answer) = step(Entry { control: &control.words, record, fresh, now });

            if absence.is_some_and(|absence| !parts().is_still_valid(absence)) {
                continue;
            }
            let head = match (change, absence.and_then(Absence::wait_for_slot)) {
                (Change::Discard, Some(_)) => return Ok((answer, None)),
                (Change::Store { .. }, Some(retry_after_ms)) => {
                    return Err(UpdateError::Full { retry_after_ms });
                }
                (Change::Discard, None) if body.head(slot) == head => head,
                (Change::Discard, None) => continue,
                (Change::Store { idle_at }, None) => {
                    if let (Some(key), Some(_)) = (key, absence) {
                        if is_valid && !recheck()? {
                            rechecks += 1;
                            if rechecks == MAX_RECHECKS {
                                return Err(UpdateError::Full { retry_after_ms: 0.0 });
                            }
                            continue;
                        }
                        record_header[FORMER_BUCKET] =
                            body.bucket(record_header[FINGERPRINT]) as u64;
                        record_header[FINGERPRINT..][..2].copy_from_slice(&key);
                    }
                    let idle_at = idle::encode_time(idle_at);
                    let sooner = key.is_some() && is_valid && idle_at < record_header[IDLE_AT];
                    (record_header[CLEAR_GENERATION], record_header[IDLE_AT]) =
                        (clear_generation, idle_at);
                    let Some(head) = place.swap(*writer_slot, copy)? else { continue };
                    if sooner {
                        body.lower_idle_time(slot, idle_at);
                    }
                    head
                }
            };
            let version = clear_generation.wrapping_add(head.version() + control_version);
            return Ok((answer, (!body.layout.is_growth).then_some(SlotVersion { slot, version })));
        }
    }

    pub fn update_control<W: Word>(
        &mut self,
        words: &[W],
        mut clock: impl FnMut() -> f64,
        mut step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), Damaged> {
        loop {
            let head = self.control.refresh(Body::first(words, &self.layout))?;
            let mut copy = self.control.words.clone();
            step(&mut copy, clock());
            let pool = &self.layout.control;
            let done = if copy == self.control.words {
                pool.head(words, 0) == head
            } else {
                pool.swap(words, self.writer_slot, 0, head, &copy)?.is_some()
            };
            if done {
                return Ok(());
            }
        }
    }

    /// The growth's tree of idle times catches up at its next search.
    pub fn clear<W: Word>(&self, words: &[W]) -> Result<(), Damaged> {
        words[CLEARS_AT].increment();
        Body::first(words, &self.layout).mark_all_idle()
    }

    /// Calls `visitor` with each keyed record in `slots`, counting the growth's slots after the first
    /// table's, and returns whether later slots are in use. After a failure, `slots` has those that are left.
    pub fn visit<W: Word>(
        &mut self,
        words: Words<W>,
        slots: &mut Range<usize>,
        mut visitor: impl FnMut(&[u64]),
    ) -> Result<bool, UpdateError> {
        let parts = Parts::new(&words, &self.layout, &self.growth_layout);
        parts.check_joined()?;
        for body in [Some(parts.first), parts.growth].into_iter().flatten() {
            let start = if body.layout.is_growth { self.layout.slots } else { 0 };
            for slot in slots.start.saturating_sub(start)..body.used_slots()? {
                if start + slot >= slots.end {
                    return Ok(true);
                }
                if body.head(slot).0 != 0 {
                    body.layout.records.read(body.words, slot, &mut self.copy)?;
                    if self.copy[CLEAR_GENERATION] == body.clear_generation() {
                        visitor(&self.copy[RECORD_HEADER_WORDS..]);
                    }
                }
                slots.start = start + slot + 1;
            }
        }
        Ok(false)
    }

    #[inline]
    pub fn is_current<W: Word>(
        &self,
        words: &[W],
        SlotVersion { slot, version }: SlotVersion,
    ) -> bool {
        let body = Body::first(words, &self.layout);
        let versions = || body.head(slot).version() + self.layout.control.head(words, 0).version();
        slot <= self.layout.slots && versions().wrapping_add(body.clear_generation()) == version
    }
}

/// A copy of the control record, and the head that it was read at.
struct ControlCopy {
    words: Box<[u64]>,
    head: Option<Tagged>,
}

impl ControlCopy {
    /// Call after reading a record, so that it is never used with older settings than it was stored
    /// under.
    #[inline]
    fn refresh<W: Word>(&mut self, first: Body<W>) -> Result<Tagged, Damaged> {
        let mut head = first.layout.control.head(first.words, 0);
        if self.head != Some(head) {
            self.head = None;
            head = first.layout.control.read(first.words, 0, &mut self.words)?;
            self.head = Some(head);
        }
        Ok(head)
    }
}
