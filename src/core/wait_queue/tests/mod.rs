//! Queues of several sharers on one record, with simulated timers and round trips.

mod steps;

use std::collections::{HashMap, VecDeque};

use super::*;
use crate::core::limiter::{AlgorithmKind, Ask, RecordLayout, Served, Settings, control};

const STEP_MS: f64 = 0.125;
const NEVER: f64 = f64::INFINITY;

enum Message {
    Ask { key: KeyId, since: Option<f64>, horizon_ms: f64, renew_ms: f64, waiters: Vec<f64> },
    GiveUpTurn { key: KeyId, since: f64 },
    Answer(KeyId, Served),
}

struct Store {
    layout: RecordLayout,
    control: Vec<u64>,
    records: HashMap<KeyId, Vec<u64>>,
    asks: usize,
}

impl Store {
    fn serve(&mut self, key: KeyId, ask: Ask, now: f64) -> Served {
        let fresh = !self.records.contains_key(&key);
        let record = self.records.entry(key).or_insert(vec![0; self.layout.record_words()]);
        let mut copy = record.clone();
        let (served, changed) = self
            .layout
            .open_under(&self.control, None, &mut copy, fresh, now, ask.late_ms)
            .serve(ask);
        if changed || fresh {
            *record = copy;
        }
        self.asks += 1;
        served
    }
}

#[derive(Clone, Copy, Debug)]
struct Ended {
    sharer: usize,
    /// Counts the waiters of all sharers in order of arrival.
    number: usize,
    is_granted: bool,
    at: f64,
    deadline: f64,
}

struct Sharer {
    queue: WaitQueue,
    timer_at: f64,
    /// Each waiter's number and deadline.
    waiters: HashMap<usize, (usize, f64)>,
}

struct World {
    store: Store,
    sharers: Vec<Sharer>,
    /// Half of it is spent each way. With 0, the store is in memory.
    round_trip_ms: f64,
    in_flight: VecDeque<(f64, usize, Message)>,
    random: fastrand::Rng,
    now: f64,
    joined: usize,
    ended: Vec<Ended>,
}

impl World {
    fn new(limit: (AlgorithmKind, Settings), sharers: usize, round_trip_ms: f64) -> Self {
        let layout = RecordLayout::with_segments(&[limit], &[100], true);
        let pacing = if round_trip_ms > 0.0 { Pacing::Reserve } else { Pacing::CatchUp };
        let sharer = |_| {
            let mut queue = WaitQueue::new(QueueOptions {
                max_waiters: NEVER,
                pacing,
                is_shared: true,
                has_slots: false,
            });
            queue.round_trip_ms = round_trip_ms;
            Sharer { queue, timer_at: NEVER, waiters: HashMap::new() }
        };
        Self {
            store: Store {
                layout,
                control: vec![0; control::words(1)],
                records: HashMap::new(),
                asks: 0,
            },
            sharers: (0..sharers).map(sharer).collect(),
            round_trip_ms,
            in_flight: VecDeque::new(),
            random: fastrand::Rng::with_seed(7),
            now: 1.8e12,
            joined: 0,
            ended: Vec::new(),
        }
    }

    fn join(&mut self, sharer: usize, key: KeyId, cost: f64, wait_ms: f64) {
        let (number, deadline, at) = (self.joined, self.now + wait_ms, self.now);
        self.joined += 1;
        let caller = Newcomer { costs: &[cost], deadline, priority: 0.0, tenant: None };
        match self.sharers[sharer].queue.join(key, caller, at) {
            Ok(id) => drop(self.sharers[sharer].waiters.insert(id, (number, deadline))),
            Err(_) => self.ended.push(Ended { sharer, number, is_granted: false, at, deadline }),
        }
    }

    /// Joins waiters until each sharer has so many.
    fn top_up(&mut self, waiters: usize, wait_ms: f64) {
        for sharer in 0..self.sharers.len() {
            let missing = waiters.saturating_sub(self.sharers[sharer].queue.waiting());
            (0..missing).for_each(|_| self.join(sharer, 1, 1.0, wait_ms));
            if missing > 0 {
                self.advance(sharer);
            }
        }
    }

    fn run(&mut self, ms: f64, mut each_step: impl FnMut(&mut Self)) {
        (0..self.sharers.len()).for_each(|sharer| self.advance(sharer));
        for _ in 0..(ms / STEP_MS) as usize {
            each_step(self);
            self.now += STEP_MS;
            let now = self.now;
            while self.in_flight.front().is_some_and(|&(arrives_at, ..)| arrives_at <= now) {
                let (_, sharer, message) = self.in_flight.pop_front().unwrap();
                self.deliver(sharer, message);
            }
            for index in 0..self.sharers.len() {
                if self.sharers[index].timer_at <= now {
                    self.sharers[index].timer_at = NEVER;
                    self.sharers[index].queue.timer_fired(now);
                    self.advance(index);
                }
            }
        }
    }

    fn send(&mut self, sharer: usize, message: Message) {
        self.in_flight.push_back((self.now + self.round_trip_ms / 2.0, sharer, message));
    }

    fn deliver(&mut self, sharer: usize, message: Message) {
        match message {
            Message::Ask { key, since, horizon_ms, renew_ms, waiters } => {
                let ask = Ask { since, late_ms: 0.0, horizon_ms, renew_ms, waiters: &waiters };
                let served = self.store.serve(key, ask, self.now);
                self.send(sharer, Message::Answer(key, served));
            }
            Message::GiveUpTurn { key, since } => {
                let Store { layout, control, records, .. } = &mut self.store;
                layout
                    .open(control, records.get_mut(&key).unwrap(), false, self.now)
                    .give_up_turn(since);
            }
            Message::Answer(key, served) => {
                self.sharers[sharer].queue.finish_ask(key, served, self.now);
                self.advance(sharer);
            }
        }
    }

    fn advance(&mut self, sharer: usize) {
        let at = self.now;
        while let Some(step) = self.sharers[sharer].queue.next_step(at) {
            match step {
                Step::Grant { id, .. } | Step::Refuse(id, _) | Step::Fail(id) => {
                    let (number, deadline) = self.sharers[sharer].waiters.remove(&id).unwrap();
                    let is_granted = matches!(step, Step::Grant { .. });
                    self.ended.push(Ended { sharer, number, is_granted, at, deadline });
                }
                Step::Ask(key) => {
                    let mut buffer = Vec::new();
                    let ask = self.sharers[sharer].queue.begin_ask(key, &mut buffer, at);
                    let Ask { since, horizon_ms, renew_ms, .. } = ask;
                    if self.round_trip_ms > 0.0 {
                        self.send(
                            sharer,
                            Message::Ask { key, since, horizon_ms, renew_ms, waiters: buffer },
                        );
                    } else {
                        let served = self.store.serve(key, ask, at);
                        self.sharers[sharer].queue.finish_ask(key, served, at);
                    }
                }
                Step::GiveUpTurn { key, since } => {
                    self.send(sharer, Message::GiveUpTurn { key, since })
                }
                // A timer takes at least a millisecond, and is up to one late.
                Step::SetTimer { ms } => {
                    self.sharers[sharer].timer_at = at + ms.max(1.0) + self.random.f64()
                }
                Step::Forget(_) | Step::FreeSlots { .. } => {}
            }
        }
    }

    fn grants(&self) -> Vec<f64> {
        self.ended.iter().filter(|it| it.is_granted).map(|it| it.at).collect()
    }

    /// The most grants in any span of that length.
    fn peak(&self, span_ms: f64) -> usize {
        let grants = self.grants();
        let in_span =
            |(index, &at): (usize, &f64)| grants.partition_point(|&it| it < at + span_ms) - index;
        grants.iter().enumerate().map(in_span).max().unwrap()
    }
}

fn per_second(kind: AlgorithmKind, limit: f64) -> (AlgorithmKind, Settings) {
    let burst = if kind == AlgorithmKind::Gcra { 1.0 } else { limit };
    (kind, Settings { limit, period_ms: 1000.0, burst, initial: burst })
}

#[test]
fn saturated_queues_get_the_whole_rate_at_any_round_trip_and_no_more() {
    let limits = AlgorithmKind::RATES.map(|kind| per_second(kind, 200.0));
    for limit in limits.into_iter().chain([per_second(AlgorithmKind::Gcra, 5000.0)]) {
        for (sharers, round_trip_ms) in
            [1, 4].into_iter().flat_map(|n| [0.0, 0.5, 20.0, 100.0].map(|ms| (n, ms)))
        {
            let mut world = World::new(limit, sharers, round_trip_ms);
            world.run(4000.0 + round_trip_ms, |world| world.top_up(2000, NEVER));
            let (case, rate) =
                (format!("{limit:?}, {sharers} sharers, {round_trip_ms} ms"), limit.1.limit);
            let delivered = world.grants().len() as f64 / (4.0 * rate);
            assert!(delivered >= 0.97, "{delivered} for {case}");
            match limit.0 {
                AlgorithmKind::SlidingWindow => {
                    assert!(world.peak(1000.0) as f64 <= rate, "{case}")
                }
                // A timer's tick is up to 2 ms.
                AlgorithmKind::Gcra => {
                    assert!(world.peak(1000.0) as f64 <= rate * 1.003 + 1.0, "{case}")
                }
                _ => {
                    assert!(delivered <= 1.25, "{case}")
                }
            }
            for sharer in 0..sharers {
                let order = world.ended.iter().filter(|it| it.sharer == sharer).map(|it| it.number);
                assert!(order.is_sorted(), "{case}");
            }
        }
    }
}

#[test]
fn under_overload_every_deadline_is_kept_and_no_permit_is_lost() {
    for round_trip_ms in [0.0, 20.0, 100.0] {
        let mut world = World::new(per_second(AlgorithmKind::Gcra, 200.0), 2, round_trip_ms);
        world.run(4000.0 + round_trip_ms, |world| {
            if world.random.u8(..8) == 0 {
                let sharer = world.random.usize(..2);
                world.join(sharer, 1, 1.0, 500.0);
                world.advance(sharer);
            }
        });
        assert!(world.grants().len() >= 776, "{} at {round_trip_ms} ms", world.grants().len());
        assert!(world.ended.len() > 3000);
        assert!(
            world.ended.iter().all(|it| it.at <= it.deadline + round_trip_ms + 2.0),
            "{round_trip_ms} ms"
        );
    }
}

#[test]
fn a_deadline_is_kept_when_the_store_never_answers() {
    let mut world = World::new(per_second(AlgorithmKind::Gcra, 200.0), 1, 10.0);
    world.join(0, 1, 1.0, 100.0);
    world.run(200.0, |world| world.in_flight.clear());
    let [Ended { is_granted: false, at, deadline, .. }] = world.ended[..] else { panic!() };
    assert!((0.0..=RoundTrip::allowance_ms(10.0) + 2.0).contains(&(at - deadline)));
}

#[test]
fn a_pause_takes_back_the_permits_that_were_reserved() {
    let mut world = World::new(per_second(AlgorithmKind::Gcra, 200.0), 1, 100.0);
    world.run(500.0, |world| world.top_up(300, NEVER));
    let paused_at = world.now;
    control::set_pause(&mut world.store.control, |_| paused_at + 2000.0);
    // The owner hears that its pause is in force half a round trip later.
    world.run(50.0, |_| {});
    world.sharers[0].queue.recall_reservations(None, NEVER, world.now);
    world.run(2500.0, |_| {});
    assert!(world.grants().iter().all(|at| !(paused_at + 50.5..paused_at + 2000.0).contains(at)));
    assert!(
        world.ended.iter().all(|it| it.is_granted)
            && world.ended.iter().map(|it| it.number).is_sorted()
    );
    assert!(world.grants().last().unwrap() > &(paused_at + 2400.0));
}

#[test]
fn idle_keys_cost_a_bounded_number_of_asks_and_still_see_a_reset() {
    let hourly = Settings { limit: 1.0, period_ms: 3.6e6, burst: 0.0, initial: 0.0 };
    let mut world = World::new((AlgorithmKind::FixedWindow, hourly), 1, 0.0);
    (0..10_000).for_each(|number| world.join(0, number / 2, 1.0, NEVER));
    world.run(10.0, |_| {});
    let before = world.store.asks;
    world.run(3000.0, |_| {});
    assert_eq!((world.grants().len(), world.store.asks - before), (5000, 1500));
    world.store.records.clear();
    world.run(1010.0, |_| {});
    assert_eq!((world.grants().len(), world.sharers[0].timer_at), (10_000, NEVER));
}

#[test]
fn the_round_trip_estimate_rises_at_once_and_fades_with_time() {
    let mut round_trip = RoundTrip::default();
    assert_eq!(round_trip.ms(), None);
    let estimates =
        [(10.0, 0.0), (80.0, 0.0), (10.0, 1000.0), (10.0, 9000.0)].map(|(sample_ms, now)| {
            round_trip.add(sample_ms, now);
            round_trip.ms().unwrap()
        });
    assert_eq!(estimates, [10.0, 80.0, 40.0, 10.0]);
}
