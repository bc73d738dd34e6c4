//! Who waits, in what order and until when.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use slab::Slab;

use super::pacing::Pacing;
use super::renewals::Renewals;
use super::step::{KeyId, Step};
use crate::core::limiter::turn::{RENEW_MS, SLOT_RENEW_MS};
use crate::core::limiter::{Reason, Shortfall};
use crate::core::line::{Line, Place};
use crate::core::{WaiterId, time_key};

pub(super) const NEVER: f64 = f64::INFINITY;

#[derive(Clone, Copy)]
pub struct QueueOptions {
    pub max_waiters: f64,
    pub pacing: Pacing,
    pub is_shared: bool,
    /// The limiter has a concurrency limit.
    pub has_slots: bool,
}

/// A caller that is about to wait.
#[derive(Clone, Copy)]
pub struct Newcomer<'a> {
    pub costs: &'a [f64],
    pub deadline: f64,
    pub priority: f64,
    pub tenant: Option<&'a [u16]>,
}

pub(super) struct Waiter {
    pub key: KeyId,
    pub place: Place,
    pub deadline: f64,
    pub costs: Rc<[f64]>,
    pub reservation: Option<Reservation>,
}

/// A permit that is spent, and may not be used yet.
#[derive(Clone, Copy)]
pub(super) struct Reservation {
    pub release_at: f64,
    /// Keeps the order of permits that are released at the same time.
    pub serial: u64,
    pub charged_at: f64,
}

pub(super) struct KeyQueue {
    /// The waiters that have no permit yet.
    pub line: Line<WaiterId>,
    /// How many others hold a reserved permit, and when the last of those is released.
    pub reserved: usize,
    pub last_release_at: f64,
    /// When the first in line can next be served, and why not sooner.
    pub due: Option<(f64, Shortfall)>,
    /// The `since` of the first in line, once it has been refused.
    pub since: Option<f64>,
    /// When to ask next. Infinite while an ask is in flight.
    ask_at: f64,
    /// The waiters of the ask in flight, and their costs.
    pub asked: Option<Vec<(Place, Rc<[f64]>)>>,
    /// The limiter changed while an ask was in flight, so a refusal may be outdated.
    pub is_outdated: bool,
    /// The ask is made only because a round of renewals came to this key.
    pub is_renewal: bool,
    /// When the latest ask was made.
    pub asked_at: f64,
    /// How long the last answer took to be read. `due` may be this much later than the true time.
    pub answer_ms: f64,
    pub batch: usize,
}

pub struct WaitQueue {
    pub(super) options: QueueOptions,
    pub round_trip_ms: f64,
    pub(super) waiters: Slab<Waiter>,
    /// Numbers the arrivals and the reservations.
    pub(super) serial: u64,
    pub(super) queues: BTreeMap<KeyId, KeyQueue>,
    /// The lines of all keys as one, to choose whom a full queue drops. `None` if it is never full.
    all_lines: Option<Line<WaiterId>>,
    /// Each set is ordered by the `time_key` in it. Only waiters in line are among the deadlines. They
    /// are among the expiries too if an answer may not say in time that they must give up.
    pub(super) asks: BTreeSet<(u64, KeyId)>,
    deadlines: BTreeSet<(KeyId, u64, WaiterId)>,
    pub(super) expiries: BTreeSet<(u64, WaiterId)>,
    pub(super) releases: BTreeSet<(u64, u64, WaiterId)>,
    /// `None` unless the limiter is shared.
    pub(super) renewals: Option<Renewals>,
    pub(super) steps: VecDeque<Step>,
    pub(super) timer_at: f64,
}

impl WaitQueue {
    pub fn new(options: QueueOptions) -> Self {
        let renew_ms = if options.has_slots { SLOT_RENEW_MS } else { RENEW_MS };
        Self {
            options,
            round_trip_ms: 0.0,
            waiters: Slab::new(),
            serial: 0,
            queues: BTreeMap::new(),
            all_lines: options.max_waiters.is_finite().then(Line::default),
            asks: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            expiries: BTreeSet::new(),
            releases: BTreeSet::new(),
            renewals: options.is_shared.then(|| Renewals::every(renew_ms)),
            steps: VecDeque::new(),
            timer_at: NEVER,
        }
    }

    pub fn waiting(&self) -> usize {
        self.waiters.len()
    }

    /// The wait of the key's first waiter, which a newcomer cannot beat.
    pub fn wait_of(&self, key: KeyId, now: f64) -> Shortfall {
        match self.queues.get(&key).and_then(|queue| queue.due) {
            Some((_, wait)) if wait.is_until_woken() => wait,
            Some((due, wait)) => {
                let retry_after_ms = wait.retry_after_ms - wait.recheck_ms + due - now;
                Shortfall {
                    limit: wait.limit,
                    ..Shortfall::of(retry_after_ms).because(wait.reason)
                }
            }
            None => Shortfall::of(0.0).because(Reason::Queue),
        }
    }

    /// Whether a caller of that priority goes before all the key's waiters.
    pub fn is_overtaken(&self, key: KeyId, priority: f64) -> bool {
        let first = self.queues.get(&key).and_then(|queue| queue.line.first());
        first.is_some_and(|(place, _)| priority > place.priority())
    }

    /// Refused if the key's queue will not move before the deadline, or if the queue is full and nobody
    /// has to make room. The steps that follow must be taken before anyone else joins.
    pub fn join(&mut self, key: KeyId, caller: Newcomer, now: f64) -> Result<WaiterId, Shortfall> {
        let Newcomer { costs, deadline, priority, tenant } = caller;
        self.serial += 1;
        let place = Place::new(priority, tenant, self.serial);
        let mut dropped = None;
        if self.waiting() as f64 >= self.options.max_waiters {
            dropped = self.all_lines.as_ref().and_then(|line| line.to_drop_for(place));
            if dropped.is_none() {
                return Err(self.wait_of(key, now).because(Reason::Queue));
            }
        }
        let due = self.queues.get(&key).and_then(|queue| queue.due);
        if due.is_some_and(|(due, _)| deadline < due) && !self.is_overtaken(key, priority) {
            return Err(self.wait_of(key, now));
        }
        if let Some(renewals) = self.renewals.as_mut().filter(|_| self.queues.is_empty()) {
            renewals.begin(now);
        }
        let costs = costs.into();
        let id = self.waiters.insert(Waiter { key, place, deadline, costs, reservation: None });
        self.queues.entry(key).or_insert_with(|| KeyQueue {
            line: Line::default(),
            reserved: 0,
            last_release_at: now,
            due: None,
            since: None,
            ask_at: NEVER,
            asked: None,
            is_outdated: false,
            is_renewal: false,
            asked_at: now,
            answer_ms: 0.0,
            batch: self.options.pacing.min_batch(),
        });
        self.line_up(id, now);
        if let Some((_, dropped)) = dropped {
            let wait = self.wait_of(self.waiters[dropped].key, now);
            self.refuse(dropped, wait.because(Reason::Queue), now);
        }
        Ok(id)
    }

    /// For a waiter that is aborted. A permit that it had reserved stays spent, but its slots are freed.
    pub fn leave(&mut self, id: WaiterId, now: f64) {
        self.remove(id, None, now);
    }

    /// The limiter has changed: asks again for that key, or for every key.
    pub fn wake(&mut self, key: Option<KeyId>, now: f64) {
        let keys = key.map_or_else(|| self.queues.keys().copied().collect(), |key| vec![key]);
        for key in keys {
            self.ask_again(key, now);
        }
    }

    /// A waiter in the key's line whose deadline is before `time`.
    pub(super) fn late_waiter(&self, key: KeyId, time: f64) -> Option<WaiterId> {
        self.deadlines.range((key, 0, 0)..(key, time_key(time), 0)).next().map(|&(.., id)| id)
    }

    pub(super) fn line_up(&mut self, id: WaiterId, now: f64) {
        let Waiter { key, place, deadline, ref costs, .. } = self.waiters[id];
        let Some(queue) = self.queues.get_mut(&key) else { return };
        let (cost, was_first) = (costs.iter().copied().fold(0.0, f64::max), queue.line.first());
        queue.line.push(place, cost, id);
        if let Some(line) = &mut self.all_lines {
            line.push(place, cost, id);
        }
        if deadline.is_finite() {
            self.deadlines.insert((key, time_key(deadline), id));
            if self.options.pacing.is_remote() || self.options.has_slots {
                self.expiries.insert((time_key(deadline), id));
            }
        }
        if queue.line.first() != was_first {
            // A claim to the turn is made at one priority, and passes to another tenant's waiter.
            let is_higher = was_first.is_some_and(|(it, _)| it.priority() != place.priority());
            let since = queue.since.take_if(|_| is_higher);
            self.give_up_turn(key, since);
            self.ask_again(key, now);
        }
    }

    /// True if the waiter was first in line.
    pub(super) fn leave_line(&mut self, id: WaiterId, is_served: bool) -> bool {
        let Waiter { key, place, deadline, .. } = self.waiters[id];
        if deadline.is_finite() {
            self.deadlines.remove(&(key, time_key(deadline), id));
            self.expiries.remove(&(time_key(deadline), id));
        }
        if let Some(line) = &mut self.all_lines {
            line.remove(place, false);
        }
        let Some(queue) = self.queues.get_mut(&key) else { return false };
        let was_first = queue.line.first() == Some((place, id));
        queue.line.remove(place, is_served);
        was_first
    }

    pub(super) fn refuse(&mut self, id: WaiterId, wait: Shortfall, now: f64) {
        self.remove(id, Some(Step::Refuse(id, wait)), now);
    }

    /// `step` tells the owner what became of the waiter, unless the owner knows.
    pub(super) fn remove(&mut self, id: WaiterId, step: Option<Step>, now: f64) {
        let Some(&Waiter { key, reservation, .. }) = self.waiters.get(id) else { return };
        let is_granted = matches!(step, Some(Step::Grant { .. }));
        self.steps.extend(step);
        if reservation.is_some() {
            self.unreserve(id, is_granted);
        } else if self.leave_line(id, false) {
            let since = self.queues.get_mut(&key).and_then(|queue| queue.since.take());
            self.give_up_turn(key, since);
            self.ask_again(key, now);
        }
        self.waiters.remove(id);
        self.forget_if_empty(key);
    }

    pub(super) fn give_up_turn(&mut self, key: KeyId, since: Option<f64>) {
        if let Some(since) = since.filter(|_| self.renewals.is_some()) {
            self.steps.push_back(Step::GiveUpTurn { key, since });
        }
    }

    pub(super) fn forget_if_empty(&mut self, key: KeyId) {
        let is_empty = |it: &KeyQueue| it.line.is_empty() && it.reserved == 0 && it.asked.is_none();
        if !self.queues.get(&key).is_some_and(is_empty) {
            return;
        }
        self.schedule(key, NEVER);
        self.queues.remove(&key);
        self.steps.push_back(Step::Forget(key));
        if self.waiters.is_empty() {
            // Ids start from 0 again, and a burst's memory is returned.
            self.waiters = Slab::new();
        }
    }

    /// Drops what was known of the key's wait, and asks as soon as no ask is in flight.
    pub(super) fn ask_again(&mut self, key: KeyId, now: f64) {
        let Some(queue) = self.queues.get_mut(&key) else { return };
        queue.due = None;
        queue.is_outdated = queue.asked.is_some();
        self.schedule(key, now);
    }

    /// Nothing is scheduled for a key with an empty line, or with an ask in flight.
    pub(super) fn schedule(&mut self, key: KeyId, at: f64) {
        let Some(queue) = self.queues.get_mut(&key) else { return };
        let at = if queue.line.is_empty() || queue.asked.is_some() { NEVER } else { at };
        self.asks.remove(&(time_key(std::mem::replace(&mut queue.ask_at, at)), key));
        if at != NEVER {
            self.asks.insert((time_key(at), key));
        }
    }
}
