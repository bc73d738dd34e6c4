//! One key's record at one instant, and what a single call does to it.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::algorithm::Settings;
use super::caller::Caller;
use super::control::InForce;
use super::layout::{PAUSE, RecordLayout, TURN};
use super::limit::{AlgorithmKind, LimitStatus, PrepaidPermits};
use super::refusal::{Reason, Shortfall};
use super::timeline::Timeline;
use super::turn::{NEWCOMER_DELAY_MS, Turn, head_start_ms};

/// No permit is reserved further ahead than this.
pub const MAX_HORIZON_MS: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TakeResult {
    /// `None` if the permit is granted.
    pub refusal: Option<Shortfall>,
    /// Whether the record has changed in a way that must be stored.
    pub changed: bool,
}

/// Every `costs` has one finite entry for each limit. Every `statuses` is empty, or receives an entry
/// for each limit.
pub struct KeyState<'a> {
    pub(super) layout: &'a RecordLayout,
    pub(super) in_force: InForce<'a>,
    pub(super) timeline: Option<&'a Timeline>,
    pub(super) record: &'a mut [u64],
    pub(super) now: f64,
    /// `open` started or refilled a token bucket, which must be stored even if the call is refused.
    pub(super) refilled: bool,
    /// Once the record is stored, the other sharers' waiters must ask again. Set only with slots.
    pub wakes_sharers: bool,
}

pub(super) fn spends(costs: &[f64]) -> bool {
    costs.iter().any(|&cost| cost > 0.0)
}

impl KeyState<'_> {
    pub fn now(&self) -> f64 {
        self.now
    }

    pub fn settings(&self) -> &[Settings] {
        self.in_force.settings
    }

    /// Set if the key has overrides. WebAssembly has none, and leaves their code out.
    #[inline]
    pub(super) fn timeline(&self) -> Option<&Timeline> {
        self.timeline.filter(|_| cfg!(native))
    }

    /// Grants `costs` in full or spends nothing.
    #[inline(always)]
    pub fn take(
        &mut self,
        costs: &[f64],
        caller: Caller,
        statuses: &mut [LimitStatus],
    ) -> TakeResult {
        if self.plainly_fits(costs, caller) {
            self.adjust(costs);
            // `report` gives the same statuses, but calling it here slows `acquire` by an eighth.
            for (index, status) in statuses.iter_mut().enumerate() {
                *status = self.status(index, None);
            }
            return TakeResult { refusal: None, changed: spends(costs) };
        }
        let blocked = self.blocked(costs, caller);
        let refusal = self.wait_for_limits(costs, caller.priority(), blocked);
        if refusal.is_none() {
            self.adjust(costs);
        }
        self.report(costs, refusal.map(|_| caller), blocked, statuses);
        TakeResult { refusal, changed: spends(costs) && (refusal.is_none() || self.refilled) }
    }

    /// True for most calls that pass, without the work of saying how long a refusal lasts.
    #[inline(always)]
    fn plainly_fits(&mut self, costs: &[f64], caller: Caller) -> bool {
        let is_first = caller == Caller::Direct && !self.turn().is_some_and(|turn| turn.is_held());
        let mut limits = self.layout.limits.iter().zip(self.in_force.settings).zip(costs);
        is_first
            && self.layout.reserved_share == 0.0
            && self.paused_until() <= self.now
            && limits.all(|(((kind, words), settings), &cost)| {
                kind.exact_wait_ms(settings, &self.record[words.clone()], cost, self.now).is_none()
            })
    }

    /// What `take` would refuse, with nothing spent.
    pub fn peek(
        &mut self,
        costs: &[f64],
        caller: Caller,
        statuses: &mut [LimitStatus],
    ) -> Option<Shortfall> {
        let blocked = self.blocked(costs, caller);
        let refusal = self.wait_for_limits(costs, caller.priority(), blocked);
        self.report(costs, refusal.map(|_| caller), blocked, statuses);
        refusal
    }

    /// The wait for everything but the limits themselves: a pause, and the callers that came earlier.
    #[inline]
    fn blocked(&mut self, costs: &[f64], caller: Caller) -> Option<Shortfall> {
        let (now, paused) = (self.now, self.wait_for_pause());
        if !spends(costs) {
            return paused;
        }
        let since = now + NEWCOMER_DELAY_MS - head_start_ms(caller.priority());
        let behind_sharer = self.wait_for_turn(since);
        let behind_own = || Shortfall::of(0.0).because(Reason::Queue);
        let behind = behind_sharer.or((caller == Caller::BehindQueue).then(behind_own));
        behind.map(|behind| behind.and(paused)).or(paused)
    }

    /// The wait behind a sharer's waiter that goes before `since`.
    #[inline]
    pub(super) fn wait_for_turn(&mut self, since: f64) -> Option<Shortfall> {
        let now = self.now;
        let wait = self.turn()?.blocks(since, now)?;
        // A holder that waits for a slot may be served at any moment.
        Some(if self.layout.has_slots() { wait.until_woken() } else { wait })
    }

    #[inline]
    pub(super) fn wake_sharers_if_waiting(&mut self) {
        self.wakes_sharers |=
            self.layout.has_slots() && self.turn().is_some_and(|turn| turn.is_held());
    }

    /// What a limit must have available to grant `cost` at that priority.
    #[inline]
    pub(super) fn needed(&self, index: usize, cost: f64, priority: f64) -> f64 {
        let share = self.layout.reserved_share;
        if share == 0.0 || priority > 0.0 {
            return cost;
        }
        self.layout.limits[index].0.cost_with_reserve(&self.in_force.settings[index], cost, share)
    }

    /// Adds to `wait` that of each limit which `costs` does not fit.
    #[inline]
    pub(super) fn wait_for_limits(
        &self,
        costs: &[f64],
        priority: f64,
        mut wait: Option<Shortfall>,
    ) -> Option<Shortfall> {
        for (index, &cost) in costs.iter().enumerate() {
            if let Some(shortfall) = self.shortfall(index, cost, priority) {
                wait = Some(Shortfall { limit: index as u32, ..shortfall }.and(wait));
            }
        }
        wait
    }

    #[inline]
    pub(super) fn wait_for_pause(&self) -> Option<Shortfall> {
        let wait = Shortfall::of(self.pause_left()?);
        let is_paused = self.true_pause_end() > self.now;
        Some(wait.because(if is_paused { Reason::Paused } else { Reason::Queue }))
    }

    /// When the pause that a user asked for ends. `serve` also pauses a key, to hold reserved permits,
    /// and then leaves its limits as far ahead.
    pub(super) fn true_pause_end(&self) -> f64 {
        let is_ahead = |(kind, words): &(AlgorithmKind, Range<usize>)| {
            kind.as_of(&self.record[words.clone()]) > self.now
        };
        let is_reservation = f64::from_bits(self.record[PAUSE]) <= self.now + MAX_HORIZON_MS
            && self.layout.limits.iter().any(is_ahead);
        if is_reservation { self.in_force.paused_until } else { self.paused_until() }
    }

    #[inline]
    fn report(
        &self,
        costs: &[f64],
        refused: Option<Caller>,
        blocked: Option<Shortfall>,
        statuses: &mut [LimitStatus],
    ) {
        for (index, status) in statuses.iter_mut().enumerate() {
            let own = refused.and_then(|it| self.shortfall(index, costs[index], it.priority()));
            *status = self.status(index, blocked.map(|blocked| blocked.and(own)).or(own));
        }
    }

    /// Whether a window holds permits, which a sharer with a shorter window would forget too early.
    pub fn has_permits_in_a_window(&self) -> bool {
        self.layout.limits.iter().zip(self.in_force.settings).any(|((kind, words), settings)| {
            kind.is_window() && kind.reset_ms(settings, &self.record[words.clone()], self.now) > 0.0
        })
    }

    /// Takes over `other`'s pause, and its state of each limit in which it has the smaller share left.
    /// `other` has the same algorithms, and limits that may be larger.
    pub fn adopt_debt(&mut self, other: &KeyState) {
        let limits = self.layout.limits.iter().zip(&other.layout.limits);
        for (index, ((kind, words), (_, other_words))) in limits.enumerate() {
            let (own, whole) = (&self.in_force.settings[index], &other.in_force.settings[index]);
            let mut scaled = other.record[other_words.clone()].to_vec();
            kind.rescale(whole, own, &mut scaled);
            let state = &mut self.record[words.clone()];
            if kind.available(own, &scaled) < kind.available(own, state) {
                state.copy_from_slice(&scaled);
            }
        }
        self.pause(f64::from_bits(other.record[PAUSE]) - self.now);
    }

    /// The permits that may be granted without asking again. They are valid only until the record
    /// is next used, and any that were granted must be charged to the record before that.
    pub fn prepaid_permits(&self) -> PrepaidPermits {
        match &self.layout.limits[..] {
            [(kind, words)]
                if !self.layout.shared
                    && self.layout.reserved_share == 0.0
                    && !self.refilled
                    && self.pause_left().is_none() =>
            {
                kind.prepaid_permits(
                    &self.in_force.settings[0],
                    &self.record[words.clone()],
                    self.now,
                )
            }
            _ => PrepaidPermits::default(),
        }
    }

    /// Pauses the key for `ms`, unless it is already paused for longer.
    pub fn pause(&mut self, ms: f64) {
        self.record[PAUSE] = f64::from_bits(self.record[PAUSE]).max(self.now + ms).to_bits();
    }

    /// Slots stay held.
    #[cold]
    pub fn reset(&mut self) {
        self.wake_sharers_if_waiting();
        self.record[..self.layout.limits[0].1.start].fill(0);
        for ((kind, words), settings) in self.layout.limits.iter().zip(self.in_force.settings) {
            kind.start(settings, &mut self.record[words.clone()], self.now);
        }
    }

    /// Called when a waiter leaves. Returns true if it held the turn.
    pub fn give_up_turn(&mut self, since: f64) -> bool {
        let held = self.turn().is_some_and(|turn| turn.give_up(since));
        self.wakes_sharers |= held && self.layout.has_slots();
        held
    }

    #[inline]
    pub(super) fn turn(&mut self) -> Option<&mut Turn> {
        self.layout.shared.then(|| &mut cast_slice_mut(&mut self.record[TURN])[0])
    }

    #[inline]
    fn pause_left(&self) -> Option<f64> {
        let until = self.paused_until();
        (until > self.now).then_some(until - self.now)
    }

    #[inline]
    pub(super) fn paused_until(&self) -> f64 {
        self.in_force.paused_until.max(f64::from_bits(self.record[PAUSE]))
    }

    #[inline]
    fn shortfall(&self, index: usize, cost: f64, priority: f64) -> Option<Shortfall> {
        let cost = self.needed(index, cost, priority);
        let (kind, words) = &self.layout.limits[index];
        let state = &self.record[words.clone()];
        let wait = kind.shortfall(&self.in_force.settings[index], state, cost, self.now)?;
        Some(match self.timeline() {
            Some(timeline) => timeline.across_expiry(wait, (index, *kind), state, cost, self.now),
            None => wait,
        })
    }

    #[inline]
    fn status(&self, index: usize, shortfall: Option<Shortfall>) -> LimitStatus {
        let (kind, words) = &self.layout.limits[index];
        let status = kind.status(
            &self.in_force.settings[index],
            &self.record[words.clone()],
            shortfall,
            self.now,
        );
        match self.pause_left() {
            Some(ms) => {
                LimitStatus { remaining: 0.0, reset_ms: status.reset_ms.max(ms.ceil()), ..status }
            }
            None => status,
        }
    }
}

/// The index of the limit that a combined decision reports: the one with the longest wait or, among
/// equals, the one with room for the fewest calls of this cost.
pub fn most_restrictive(statuses: &[LimitStatus], costs: &[f64]) -> usize {
    let calls_left = |index: usize| {
        statuses[index].remaining / if costs[index] > 0.0 { costs[index] } else { 1.0 }
    };
    let by_restriction = |&a: &usize, &b: &usize| {
        statuses[b]
            .retry_after_ms
            .total_cmp(&statuses[a].retry_after_ms)
            .then(calls_left(a).total_cmp(&calls_left(b)))
    };
    (0..statuses.len()).min_by(by_restriction).unwrap_or(0)
}
