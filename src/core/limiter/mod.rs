//! Rate limiting: one or more limits, applied all or nothing to one key's record.
//!
//! A record is the time its pause ends, the turn if it is shared, and then each limit's state.

mod algorithm;
pub mod control;
mod fixed_window;
mod gcra;
mod limit;
mod sliding_window;
#[cfg(test)]
mod tests;
mod token_bucket;
pub mod turn;

use std::ops::Range;

use bytemuck::cast_slice_mut;

pub use algorithm::Settings;
use control::{Base, InForce};
pub use limit::{Kind, Lease, Shortfall, Standing};
use turn::Turn;

pub const MAX_LIMITS: usize = 8;

const PAUSE: usize = 0;
const TURN: Range<usize> = 1..3;

/// Who asks for a permit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asker {
    Newcomer,
    /// A newcomer whose own thread has waiters for the key, so it only learns how long they take.
    Overtaker,
    /// The first waiter of a thread, with the time of its first refusal if it has had one.
    Waiter {
        since: Option<f64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// `None` if the permit is granted.
    pub refusal: Option<Shortfall>,
    /// Whether the record must be kept as it now is.
    pub changed: bool,
}

/// A limiter's fixed layout.
pub struct Plan {
    limits: Vec<(Kind, Range<usize>)>,
    base: Base,
    shared: bool,
}

impl Plan {
    pub fn new(limits: &[(Kind, Settings)], shared: bool) -> Self {
        let mut end = if shared { TURN.end } else { TURN.start };
        let mut place = |kind: Kind| {
            end += kind.words();
            (kind, end - kind.words()..end)
        };
        Self {
            limits: limits.iter().map(|&(kind, _)| place(kind)).collect(),
            base: Base::new(limits.iter().map(|&(_, settings)| settings).collect()),
            shared,
        }
    }

    pub fn limits(&self) -> usize {
        self.limits.len()
    }

    pub fn base(&self) -> &Base {
        &self.base
    }

    pub fn record_words(&self) -> usize {
        self.limits.last().map_or(TURN.end, |(_, words)| words.end)
    }

    /// Brings a record up to `now`. A fresh one is zeros.
    #[inline]
    pub fn open<'a>(
        &'a self,
        control: &'a [u64],
        record: &'a mut [u64],
        fresh: bool,
        now: f64,
    ) -> Account<'a> {
        let rules = self.base.in_force(control);
        let mut refilled = false;
        for (index, (kind, words)) in self.limits.iter().enumerate() {
            let (settings, state) = (&rules.settings[index], &mut record[words.clone()]);
            if fresh {
                kind.start(settings, state, now);
                refilled |= kind.remembers_refusals() && kind.reset_ms(settings, state, now) > 0.0;
                continue;
            }
            if let Some((previous, changed_at)) = rules.previous {
                kind.carry_over(&previous[index], settings, state, changed_at);
            }
            refilled |= kind.advance(settings, state, now);
        }
        Account { plan: self, rules, record, now, refilled }
    }
}

/// One key's record at one instant. Every `costs` has one finite entry for each limit.
pub struct Account<'a> {
    plan: &'a Plan,
    rules: InForce<'a>,
    record: &'a mut [u64],
    now: f64,
    /// Opening it started or refilled a token bucket.
    refilled: bool,
}

impl Account<'_> {
    /// Grants `costs` in full or spends nothing. `standings` is empty, or receives an entry for each limit.
    #[inline]
    pub fn take(&mut self, costs: &[f64], asker: Asker, standings: &mut [Standing]) -> Verdict {
        let now = self.now;
        let spends = costs.iter().any(|&cost| cost > 0.0);
        let since = match asker {
            Asker::Waiter { since } => since.unwrap_or(now),
            Asker::Newcomer | Asker::Overtaker => f64::INFINITY,
        };
        let behind = self.turn().filter(|_| spends).and_then(|turn| turn.blocks(since, now));
        let mut held = self.pause_left().map(Shortfall::of);
        if let Some(behind) =
            behind.or((spends && asker == Asker::Overtaker).then(|| Shortfall::of(0.0)))
        {
            held = Some(behind.and(held));
        }

        let mut refusal = held;
        for (index, &cost) in costs.iter().enumerate() {
            if let Some(shortfall) = self.shortfall(index, cost) {
                refusal = Some(shortfall.and(refusal));
            }
        }
        if refusal.is_none() {
            self.adjust(costs);
        }
        for (index, standing) in standings.iter_mut().enumerate() {
            let own = refusal.and_then(|_| self.shortfall(index, costs[index]));
            *standing = self.standing(index, held.map(|held| held.and(own)).or(own));
        }

        let mut turn_changed = false;
        if let (Asker::Waiter { .. }, None, Some(turn)) = (asker, behind, self.turn()) {
            turn_changed = true;
            match refusal {
                Some(Shortfall { recheck_ms, .. }) if recheck_ms.is_finite() => {
                    turn.claim(since, recheck_ms, now)
                }
                _ => turn_changed = turn.give_up(since),
            }
        }
        Verdict { refusal, changed: turn_changed || spends && (refusal.is_none() || self.refilled) }
    }

    /// Spends `costs` unconditionally; a negative one is a refund.
    #[inline]
    pub fn adjust(&mut self, costs: &[f64]) {
        for (((kind, words), settings), &cost) in
            self.plan.limits.iter().zip(self.rules.settings).zip(costs)
        {
            kind.spend(settings, &mut self.record[words.clone()], cost, self.now);
        }
    }

    /// It holds only while nobody else uses the record, and what it grants must be spent before anyone does.
    pub fn lease(&self) -> Lease {
        match &self.plan.limits[..] {
            [(kind, words)]
                if !self.plan.shared && !self.refilled && self.pause_left().is_none() =>
            {
                kind.lease(&self.rules.settings[0], &self.record[words.clone()], self.now)
            }
            _ => Lease::default(),
        }
    }

    /// A pause is only ever lengthened.
    pub fn pause(&mut self, ms: f64) {
        self.record[PAUSE] = f64::from_bits(self.record[PAUSE]).max(self.now + ms).to_bits();
    }

    pub fn reset(&mut self) {
        self.record.fill(0);
        for ((kind, words), settings) in self.plan.limits.iter().zip(self.rules.settings) {
            kind.start(settings, &mut self.record[words.clone()], self.now);
        }
    }

    /// For a waiter that leaves. True if it held the turn.
    pub fn give_up_turn(&mut self, since: f64) -> bool {
        self.turn().is_some_and(|turn| turn.give_up(since))
    }

    /// When forgetting this record stops being a gift to its key.
    #[inline]
    pub fn idle_at(&self) -> f64 {
        let owed = self.plan.limits.iter().zip(self.rules.settings);
        let resets = owed.map(|((kind, words), settings)| {
            kind.reset_ms(settings, &self.record[words.clone()], self.now)
        });
        (self.now + resets.fold(0.0, f64::max)).max(f64::from_bits(self.record[PAUSE]))
    }

    #[inline]
    fn turn(&mut self) -> Option<&mut Turn> {
        self.plan.shared.then(|| &mut cast_slice_mut(&mut self.record[TURN])[0])
    }

    #[inline]
    fn pause_left(&self) -> Option<f64> {
        let until = self.rules.paused_until.max(f64::from_bits(self.record[PAUSE]));
        (until > self.now).then_some(until - self.now)
    }

    #[inline]
    fn shortfall(&self, index: usize, cost: f64) -> Option<Shortfall> {
        let (kind, words) = &self.plan.limits[index];
        kind.shortfall(&self.rules.settings[index], &self.record[words.clone()], cost, self.now)
    }

    fn standing(&self, index: usize, shortfall: Option<Shortfall>) -> Standing {
        let (kind, words) = &self.plan.limits[index];
        let standing = kind.standing(
            &self.rules.settings[index],
            &self.record[words.clone()],
            shortfall,
            self.now,
        );
        match self.pause_left() {
            Some(ms) => {
                Standing { remaining: 0.0, reset_ms: standing.reset_ms.max(ms.ceil()), ..standing }
            }
            None => standing,
        }
    }
}

/// The limit that speaks for all: the one that refuses longest, or else has the fewest such calls left.
pub fn tightest(standings: &[Standing], costs: &[f64]) -> usize {
    let calls_left = |index: usize| {
        standings[index].remaining / if costs[index] > 0.0 { costs[index] } else { 1.0 }
    };
    let tighter = |&a: &usize, &b: &usize| {
        standings[b]
            .retry_after_ms
            .total_cmp(&standings[a].retry_after_ms)
            .then(calls_left(a).total_cmp(&calls_left(b)))
    };
    (0..standings.len()).min_by(tighter).unwrap_or(0)
}
