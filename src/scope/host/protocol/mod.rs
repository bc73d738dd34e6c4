//! The lock-free table, as steps on shared words. It knows nothing of files.
//!
//! A loop here repeats only after another thread has changed a word, so nobody waits for a thread
//! that is dead or stopped, and damaged words cannot make a loop endless.

mod idle;
mod index;
mod layout;
#[cfg(test)]
mod model;
mod pool;
mod word;

use index::Vacancy;
use layout::{Body, CLEARS_AT, ERA, FINGERPRINT, FORMER_BUCKET, IDLE_AT, LABEL_WORDS};
pub use layout::{Fingerprint, Layout};
use word::Tagged;
pub use word::{Damaged, Word, stepped};

use crate::scope::table::{Change, Entry};

#[derive(Debug)]
pub enum Refusal {
    Full { retry_after_ms: f64 },
    Damaged,
}

impl From<Damaged> for Refusal {
    fn from(_: Damaged) -> Self {
        Self::Damaged
    }
}

/// What an answer was drawn from. For a missing key, that is the place it would take.
#[derive(Clone, Copy)]
pub struct Witness {
    pub place: usize,
    /// The sum of three counters that only rise: the record's, the control record's and the era.
    pub version: u64,
}

/// One thread's side of a table. No two live sharers may have the same seat.
pub struct Sharer {
    layout: Layout,
    seat: usize,
    /// The label and record being worked on.
    copy: Box<[u64]>,
    /// The control record as of `control_head`.
    control: Box<[u64]>,
    control_head: Option<Tagged>,
}

impl Sharer {
    /// Takes over a seat, whatever its last holder was doing.
    pub fn new<W: Word>(words: &[W], layout: Layout, seat: usize) -> Result<Self, Damaged> {
        layout.control.recover(words, seat)?;
        layout.records.recover(words, seat)?;
        let copy = vec![0; LABEL_WORDS + layout.record_words].into();
        let control = vec![0; layout.control_words].into();
        Ok(Self { layout, seat, copy, control, control_head: None })
    }

    pub fn max_keys(&self) -> usize {
        self.layout.max_keys
    }

    #[inline]
    pub fn update<W: Word, R>(
        &mut self,
        words: &[W],
        key: Option<Fingerprint>,
        mut clock: impl FnMut() -> f64,
        mut step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<(R, Option<Witness>), Refusal> {
        loop {
            let (place, head, vacancy) = self.fetch(words, key, &mut clock)?;
            let control_version = self.fetch_control(words)?.version();
            let body = Body { words, layout: &self.layout };
            let era = body.era();
            let (label, record) = self.copy.split_at_mut(LABEL_WORDS);
            let fresh = vacancy.is_some() || label[ERA] != era;
            if fresh {
                record.fill(0);
            }
            let (change, answer) =
                step(Entry { control: &self.control, record, fresh, now: clock() });

            let head = match (change, vacancy) {
                (_, Some(full @ Vacancy::None { .. })) if !body.stands(full) => continue,
                (Change::Discard, Some(Vacancy::None { .. })) => return Ok((answer, None)),
                (Change::Store { .. }, Some(Vacancy::None { retry_after_ms, .. })) => {
                    return Err(Refusal::Full { retry_after_ms });
                }
                (Change::Discard, _) if body.head(place) == head => head,
                (Change::Discard, _) => continue,
                (Change::Store { idle_at }, _) => {
                    let idle_at = idle::rank(idle_at);
                    let sooner = key.is_some() && label[ERA] == era && idle_at < label[IDLE_AT];
                    (label[ERA], label[IDLE_AT]) = (era, idle_at);
                    let swap = self.layout.records.swap(words, self.seat, place, head, &self.copy);
                    let Some(head) = swap? else { continue };
                    if sooner {
                        body.idles_sooner(place, idle_at);
                    }
                    head
                }
            };
            let version = era.wrapping_add(head.version() + control_version);
            return Ok((answer, Some(Witness { place, version })));
        }
    }

    pub fn update_control<W: Word>(
        &mut self,
        words: &[W],
        mut clock: impl FnMut() -> f64,
        mut step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), Damaged> {
        loop {
            let head = self.fetch_control(words)?;
            let mut copy = self.control.clone();
            step(&mut copy, clock());
            let pool = &self.layout.control;
            let done = if copy == self.control {
                pool.head(words, 0) == head
            } else {
                pool.swap(words, self.seat, 0, head, &copy)?.is_some()
            };
            if done {
                return Ok(());
            }
        }
    }

    pub fn clear<W: Word>(&self, words: &[W]) {
        words[CLEARS_AT].increment();
        Body { words, layout: &self.layout }.all_idle();
    }

    pub fn visit<W: Word>(
        &mut self,
        words: &[W],
        mut visitor: impl FnMut(&[u64]),
    ) -> Result<(), Damaged> {
        let body = Body { words, layout: &self.layout };
        for place in (0..self.layout.max_keys).filter(|&place| body.head(place).0 != 0) {
            self.layout.records.read(words, place, &mut self.copy)?;
            if self.copy[ERA] == body.era() {
                visitor(&self.copy[LABEL_WORDS..]);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn is_current<W: Word>(&self, words: &[W], Witness { place, version }: Witness) -> bool {
        let body = Body { words, layout: &self.layout };
        let versions = || body.head(place).version() + self.layout.control.head(words, 0).version();
        place <= self.layout.max_keys && versions().wrapping_add(body.era()) == version
    }

    /// Copies the key's record, and returns its place and head. For a missing key it returns the
    /// vacancy too, and leaves in the copy the label to insert; with no vacancy, the place is void.
    #[inline]
    fn fetch<W: Word>(
        &mut self,
        words: &[W],
        key: Option<Fingerprint>,
        clock: &mut impl FnMut() -> f64,
    ) -> Result<(usize, Tagged, Option<Vacancy>), Damaged> {
        let (body, records) = (Body { words, layout: &self.layout }, &self.layout.records);
        let Some(key) = key else {
            let place = self.layout.max_keys;
            return Ok((place, records.read(words, place, &mut self.copy)?, None));
        };
        let mut vacancy = None;
        loop {
            if let Some(place) = body.find(key)? {
                let head = records.read(words, place, &mut self.copy)?;
                if self.copy[FINGERPRINT..][..2] == key {
                    return Ok((place, head, None));
                }
                continue;
            }
            match vacancy {
                None => vacancy = Some(body.vacancy(clock)?),
                Some(Vacancy::None { .. }) => return Ok((0, Tagged(0), vacancy)),
                Some(Vacancy::At { place, head }) => {
                    records.read(words, place, &mut self.copy[..LABEL_WORDS])?;
                    self.copy[FORMER_BUCKET] = body.bucket(self.copy[FINGERPRINT]) as u64;
                    self.copy[FINGERPRINT..][..2].copy_from_slice(&key);
                    return Ok((place, head, vacancy));
                }
            }
        }
    }

    /// Follows `fetch`, so that a record never meets older settings than it was stored under.
    #[inline]
    fn fetch_control<W: Word>(&mut self, words: &[W]) -> Result<Tagged, Damaged> {
        let mut head = self.layout.control.head(words, 0);
        if self.control_head != Some(head) {
            self.control_head = None;
            head = self.layout.control.read(words, 0, &mut self.control)?;
            self.control_head = Some(head);
        }
        Ok(head)
    }
}
