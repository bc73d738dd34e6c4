//! Finds a key's place, and gives a new key exactly one.
//!
//! The ticket names one idle place at one version, and a new key may only be swapped into that.
//! The swap spends the ticket, so of all who saw a key missing under one ticket, one inserts.
//!
//! Places are chained from hash buckets. The chains lag by at most that one insertion: whoever
//! replaces a spent ticket first files its place in the right chain. Any number of threads may do
//! so at once. Each reads a link, checks that the ticket still stands and swaps the link; since
//! that link must change before the ticket can, a stalled thread's swap fails.

use super::layout::{Body, FINGERPRINT, FORMER_BUCKET, Fingerprint, LABEL_WORDS, TICKET_AT};
use super::word::{Damaged, Tagged, Word, below};

/// A walk may be carried into another chain by a place that moves under it, but not this often.
const DETOURS: usize = 1 << 16;

/// Where a new key would go.
#[derive(Clone, Copy)]
pub enum Vacancy {
    At { place: usize, head: Tagged },
    None { ticket: Tagged, retry_after_ms: f64 },
}

/// A word of a chain and what it held: a place plus one, or zero at the end.
struct Link {
    at: usize,
    seen: Tagged,
}

impl<W: Word> Body<'_, W> {
    pub fn bucket(&self, fingerprint: u64) -> usize {
        ((u128::from(fingerprint) * self.layout.max_keys as u128) >> 64) as usize
    }

    /// A miss is certain only if it follows `vacancy`, and that vacancy still stands afterwards.
    #[inline]
    pub fn find(&self, key: Fingerprint) -> Result<Option<usize>, Damaged> {
        let link = self.walk(self.bucket(key[0]), |place| Ok(self.label(place)?.1 == key))?;
        Ok(link.map(|link| link.seen.index() - 1))
    }

    /// Brings the chains up to date, and issues a ticket if the last is spent.
    pub fn vacancy(&self, clock: &mut impl FnMut() -> f64) -> Result<Vacancy, Damaged> {
        loop {
            let ticket = self.ticket();
            let place = below(ticket.index(), self.layout.max_keys)?;
            let head = self.head(place);
            if head.version() == ticket.version() {
                return Ok(Vacancy::At { place, head });
            }
            self.file(ticket)?;
            let now = clock();
            let Some(next) = self.idle_place(place, now)? else {
                return Ok(Vacancy::None { ticket, retry_after_ms: self.wait_for_place(now) });
            };
            self.words[TICKET_AT].replace(ticket.0, next.0);
        }
    }

    /// True if no key has been inserted since `vacancy` was found.
    pub fn stands(&self, vacancy: Vacancy) -> bool {
        match vacancy {
            Vacancy::At { place, head } => self.head(place) == head,
            Vacancy::None { ticket, .. } => self.ticket() == ticket,
        }
    }

    fn ticket(&self) -> Tagged {
        Tagged(self.words[TICKET_AT].get())
    }

    /// Moves a spent ticket's place to the chain of the key that it now holds.
    fn file(&self, ticket: Tagged) -> Result<(), Damaged> {
        let place = ticket.index();
        let (_, label) = self.label::<LABEL_WORDS>(place)?;
        let home = self.bucket(label[FINGERPRINT]);
        let former = below(label[FORMER_BUCKET] as usize, self.layout.max_keys)?;
        let link_to_place = |bucket| self.walk(bucket, |other| Ok(other == place));
        if link_to_place(home)?.is_some() {
            return Ok(());
        }
        let relink = |link: Link, to: usize| {
            if link.seen.index() != to && self.ticket() == ticket {
                self.words[link.at].replace(link.seen.0, link.seen.then(to).0);
            }
        };
        let onward = || self.link(self.layout.links_at + place);
        if former != home
            && let Some(link) = link_to_place(former)?
        {
            relink(link, onward().seen.index());
        }
        let first = self.link(self.layout.buckets_at + home);
        if first.seen.index() != place + 1 {
            relink(onward(), first.seen.index());
            relink(first, place + 1);
        }
        Ok(())
    }

    /// The link that leads to the first wanted place in a bucket's chain.
    #[inline]
    fn walk(
        &self,
        bucket: usize,
        wanted: impl Fn(usize) -> Result<bool, Damaged>,
    ) -> Result<Option<Link>, Damaged> {
        let mut link = self.link(self.layout.buckets_at + bucket);
        for _ in 0..self.layout.max_keys + DETOURS {
            let Some(place) = link.seen.index().checked_sub(1) else { return Ok(None) };
            if wanted(below(place, self.layout.max_keys)?)? {
                return Ok(Some(link));
            }
            link = self.link(self.layout.links_at + place);
        }
        Err(Damaged)
    }

    #[inline]
    fn link(&self, at: usize) -> Link {
        Link { at, seen: Tagged(self.words[at].get()) }
    }
}
