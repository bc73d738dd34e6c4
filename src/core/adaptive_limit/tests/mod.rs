mod decisions;

use proptest::prelude::*;
use strum::VariantArray;

use super::*;

proptest! {
    #![proptest_config(crate::core::seeded::config())]

    #[test]
    fn the_limit_stays_within_its_bounds_whatever_happens(
        min in 1u8..30,
        span in 0u8..100,
        runs in prop::collection::vec(
            (0usize..4, prop_oneof![Just(0.0), -5.0..500.0, Just(1e12)], -20.0..200.0, 0u8..50, any::<bool>(), 1..150),
            0..30,
        ),
    ) {
        let (min, max) = (f64::from(min), f64::from(min + span));
        let (mut adaptive, mut now) = (AdaptiveLimit::new(min, max), 1.7e12);
        for (kind, latency_ms, gap_ms, others, is_full, count) in runs {
            for _ in 0..count {
                now += gap_ms;
                if is_full {
                    adaptive.note_full();
                }
                let kind = SampleKind::VARIANTS[kind];
                adaptive.record(Sample { kind, latency_ms, others: others.into() }, now);
                prop_assert!((min..=max).contains(&adaptive.limit()));
                prop_assert!(adaptive.baseline_ms.is_none_or(f64::is_finite));
            }
        }
    }
}

/// One client, whose callers each start a call as soon as their last one has ended.
struct Client {
    adaptive: AdaptiveLimit,
    callers: f64,
    now: f64,
}

impl Client {
    fn new(callers: f64) -> Self {
        Self { adaptive: AdaptiveLimit::new(1.0, 1000.0), callers, now: 1.7e12 }
    }

    /// `answer` is given the calls in flight and a call's number. Returns the limit after each call.
    fn run(&mut self, ms: f64, answer: impl Fn(f64, usize) -> (SampleKind, f64)) -> Vec<f64> {
        let (end, mut limits) = (self.now + ms, Vec::new());
        while self.now < end {
            let in_flight = self.adaptive.limit().min(self.callers);
            if self.callers > in_flight {
                self.adaptive.note_full();
            }
            let (kind, latency_ms) = answer(in_flight, limits.len());
            self.now += latency_ms / in_flight;
            self.adaptive.record(Sample { kind, latency_ms, others: in_flight - 1.0 }, self.now);
            limits.push(self.adaptive.limit());
        }
        limits
    }

    /// The median limit, once the client has had half a minute to adapt.
    fn settle(&mut self, answer: impl Fn(f64, usize) -> (SampleKind, f64)) -> f64 {
        self.run(30_000.0, &answer);
        let mut limits = self.run(30_000.0, &answer);
        let middle = limits.len() / 2;
        *limits.select_nth_unstable_by(middle, f64::total_cmp).1
    }
}

/// A dependency that works on `workers` calls at once, and queues the others.
fn queueing(workers: f64, work_ms: f64) -> impl Fn(f64, usize) -> (SampleKind, f64) {
    move |in_flight, _| (SampleKind::Success, work_ms * (in_flight / workers).max(1.0))
}

#[track_caller]
fn assert_suits(limit: f64, workers: f64) {
    let most = 1.25 * workers + workers.sqrt() + 1.0;
    assert!((1.1 * workers..=most).contains(&limit), "a limit of {limit} for {workers} workers");
}

#[test]
fn the_limit_follows_a_dependency_that_shrinks_grows_slows_and_speeds_up() {
    let mut client = Client::new(500.0);
    for (workers, work_ms) in
        [(4.0, 50.0), (100.0, 50.0), (25.0, 50.0), (25.0, 200.0), (25.0, 40.0)]
    {
        assert_suits(client.settle(queueing(workers, work_ms)), workers);
    }
}

#[test]
fn a_limit_that_is_not_reached_stays_near_twice_the_calls_in_flight() {
    assert_eq!(Client::new(5.0).settle(queueing(100.0, 50.0)), INITIAL_LIMIT);
    let limit = Client::new(30.0).settle(queueing(100.0, 50.0));
    assert!((60.0..=66.0).contains(&limit), "{limit}");
}

#[test]
fn a_lasting_queue_lowers_a_limit_that_is_not_reached_unless_the_calls_are_few() {
    let after_slowing = |callers: f64| {
        let mut client = Client::new(callers);
        client.settle(queueing(100.0, 50.0));
        let limits = client.run(5000.0, queueing(callers / 2.0, 50.0));
        limits.into_iter().fold(f64::INFINITY, f64::min)
    };
    assert!(after_slowing(30.0) < 30.0);
    assert_eq!(after_slowing(6.0), INITIAL_LIMIT);
}

#[test]
fn timeouts_and_overload_signs_keep_the_limit_near_what_the_dependency_accepts() {
    for (kind, failure_ms) in [(SampleKind::Timeout, 200.0), (SampleKind::Overload, 50.0)] {
        let limit = Client::new(500.0).settle(|in_flight, call| {
            let is_accepted = (call * 37 % 100) as f64 / 100.0 < 40.0 / in_flight;
            if is_accepted { (SampleKind::Success, 50.0) } else { (kind, failure_ms) }
        });
        assert!((30.0..=80.0).contains(&limit), "{kind:?}: {limit}");
        assert_eq!(Client::new(500.0).settle(|_, _| (kind, failure_ms)), 1.0, "{kind:?}");
    }
}

#[test]
fn failures_that_do_not_come_from_the_load_leave_the_limit_alone() {
    for kind in [SampleKind::Overload, SampleKind::Inconclusive] {
        let limit = Client::new(500.0).settle(|in_flight, call| {
            let (success, latency_ms) = queueing(40.0, 50.0)(in_flight, call);
            (if call % 10 == 0 { kind } else { success }, latency_ms)
        });
        assert!((40.0..=60.0).contains(&limit), "{kind:?}: {limit}");
    }
}

#[test]
fn new_bounds_move_the_limit_only_as_far_as_they_must() {
    let mut adaptive = AdaptiveLimit::new(1.0, 1000.0);
    let limits = [(5.0, 50.0), (1.0, 8.0), (1.0, 50.0), (30.0, 50.0)].map(|(min, max)| {
        adaptive.set_bounds(min, max);
        adaptive.limit()
    });
    assert_eq!(limits, [20.0, 8.0, 8.0, 30.0]);
}

#[test]
fn a_window_ends_once_it_has_enough_samples_and_time_and_sums_them_up() {
    let mut window = Window::starting_at(1000.0);
    let mut add = |count, kind, latency_ms| {
        (0..count).for_each(|_| window.add(Sample { kind, latency_ms, others: 3.0 }));
        [(0.2, 1079.0), (0.2, 1080.0), (0.3, 1479.0), (0.3, 1480.0)]
            .map(|(relative_variance, now)| window.summary(relative_variance, now))
    };
    add(10, SampleKind::Success, 19.0);
    add(10, SampleKind::Timeout, 59.0);
    assert!(add(9, SampleKind::Overload, 1e6).iter().all(Option::is_none));
    let summaries = add(1, SampleKind::Overload, 1e6);
    assert_eq!(summaries.map(|it| it.is_some()), [false, true, false, true]);
    let it = summaries[1].unwrap();
    assert_eq!([it.samples, it.timeouts, it.overloads, it.duration_ms], [30.0, 10.0, 10.0, 80.0]);
    assert_eq!(
        [it.latency_ms, it.relative_variance, it.mean_in_flight, it.met_in_flight],
        [40.0, 0.25, 9.75, 3.0]
    );
}

#[test]
fn a_window_of_instant_calls_still_lasts_50_ms() {
    let mut window = Window::starting_at(0.0);
    (0..100).for_each(|_| {
        window.add(Sample { kind: SampleKind::Success, latency_ms: 0.0, others: 0.0 })
    });
    assert_eq!([49.0, 50.0].map(|now| window.summary(0.0, now).is_some()), [false, true]);
}
