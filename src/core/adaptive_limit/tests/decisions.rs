//! What one window does to a limit whose baseline is 100 ms.

use super::*;

const ACTIVE: f64 = 7.0;

fn learned(limit: f64) -> AdaptiveLimit {
    AdaptiveLimit {
        min: 1.0,
        max: 1000.0,
        limit,
        baseline_ms: Some(100.0),
        has_probed: true,
        burstiness: 1.0,
        ..AdaptiveLimit::default()
    }
}

/// A window in which a call found no free slot.
fn full(latency_ms: f64, in_flight: f64) -> Summary {
    Summary {
        was_full: true,
        duration_ms: 500.0,
        samples: 100.0,
        latency_ms,
        mean_in_flight: in_flight,
        met_in_flight: in_flight,
        ..Summary::default()
    }
}

fn not_full(latency_ms: f64, in_flight: f64) -> Summary {
    Summary { was_full: false, ..full(latency_ms, in_flight) }
}

fn after(mut adaptive: AdaptiveLimit, windows: &[Summary]) -> AdaptiveLimit {
    windows.iter().for_each(|window| adaptive.decide(window, ACTIVE, 1e6));
    adaptive
}

/// The standard error of each window's latency is then a tenth.
fn after_noisy(adaptive: AdaptiveLimit, windows: &[Summary]) -> AdaptiveLimit {
    let noisy = Vec::from_iter(windows.iter().map(|&it| Summary { relative_variance: 1.0, ..it }));
    after(AdaptiveLimit { relative_variance: 1.0, ..adaptive }, &noisy)
}

fn baseline(adaptive: AdaptiveLimit) -> f64 {
    adaptive.baseline_ms.unwrap().round()
}

#[test]
fn with_no_queue_the_limit_grows_by_one_and_then_ever_faster_as_far_as_is_useful() {
    let mut adaptive = learned(40.0);
    let limits = [(); 8].map(|()| {
        adaptive.decide(&full(119.0, adaptive.limit), ACTIVE, 0.0);
        adaptive.limit()
    });
    assert_eq!(limits, [41.0, 42.0, 43.0, 54.0, 81.0, 141.0, 282.0, 564.0]);

    let calm = |window| after(AdaptiveLimit { calm_windows: 8, ..learned(40.0) }, &[window]);
    let outcomes = [full(100.0, 5.0), not_full(100.0, 30.0), not_full(100.0, 5.0)].map(calm);
    assert_eq!(
        outcomes.map(|it| (it.limit(), it.to_skip)),
        [(50.0, 0.0), (64.0, 64.0), (40.0, 0.0)]
    );
}

#[test]
fn a_queue_moves_the_limit_halfway_to_what_the_working_calls_need() {
    // 36 calls are being worked on, which need a limit of 49.2.
    assert_eq!(after(learned(60.0), &[full(150.0, 54.0)]).limit(), 55.0);
    let queue = not_full(150.0, 27.0);
    assert_eq!([2, 3].map(|count| after(learned(40.0), &vec![queue; count]).limit()), [40.0, 26.0]);
    let is_lowered = |ms| after_noisy(learned(40.0), &[not_full(ms, 27.0); 3]).limit() < 40.0;
    assert_eq!([144.0, 146.0].map(is_lowered), [false, true]);
}

#[test]
fn routine_probes_come_at_powers_of_two_until_the_queue_has_long_gone() {
    let queued = |is_confirmed, duration_ms| {
        after(
            AdaptiveLimit { is_confirmed, ..learned(60.0) },
            &[Summary { duration_ms, ..full(150.0, 54.0) }],
        )
    };
    let periods = [(false, 500.0), (true, 500.0), (true, 2000.0), (true, 1e6)]
        .map(|(is_confirmed, ms)| queued(is_confirmed, ms).schedule.unwrap().period_ms);
    assert_eq!(periods, [4096.0, 16_384.0, 32_768.0, 131_072.0]);

    let is_scheduled = |calm: &[Summary]| after(queued(true, 500.0), calm).schedule.is_some();
    let (idle, busy) = ([not_full(100.0, 5.0); 9], [full(100.0, 5.0); 9]);
    assert_eq!([&idle[1..], &idle, &busy].map(is_scheduled), [true, false, true]);

    let probes_at = |now| {
        let mut adaptive = queued(false, 500.0);
        adaptive.record(Sample { kind: SampleKind::Success, latency_ms: 1.0, others: 0.0 }, now);
        adaptive.probe.is_some()
    };
    assert_eq!([245.0 * 4096.0 - 1.0, 245.0 * 4096.0].map(probes_at), [false, true]);
}

#[test]
fn a_probe_goes_deeper_until_latency_stops_falling_or_meets_the_baseline() {
    let windows = [full(300.0, 60.0), full(150.0, 30.0), full(100.0, 15.0)];
    let steps = [1, 2, 3].map(|count| after(learned(60.0), &windows[..count]));
    assert_eq!(steps[0].to_skip, ACTIVE + 1.0 + 30.0);
    assert_eq!(
        steps.map(|it| (it.limit(), it.is_confirmed)),
        [(30.0, false), (15.0, false), (28.0, true)]
    );
    assert_eq!(after(learned(60.0), &[full(500.0, 60.0)]).limit(), 15.0);

    let ending_at = |latency_ms| [windows[0], full(latency_ms, 30.0)];
    let slower = after(learned(60.0), &ending_at(300.0));
    assert_eq!((slower.limit(), slower.is_confirmed), (80.0, false));
    let baselines = [300.0, 110.0, 80.0].map(|ms| baseline(after(learned(60.0), &ending_at(ms))));
    assert_eq!(baselines, [300.0, 105.0, 80.0]);
    assert_eq!(baseline(after_noisy(learned(60.0), &ending_at(300.0))), 330.0);
}

#[test]
fn outside_a_probe_the_baseline_only_falls_once_it_has_been_probed() {
    assert_eq!(baseline(after_noisy(learned(40.0), &[full(50.0, 40.0)])), 65.0);
    let drifted = |(has_probed, window)| {
        baseline(after(AdaptiveLimit { has_probed, ..learned(40.0) }, &[window]))
    };
    let (idle, busy) = (not_full(110.0, 5.0), full(110.0, 40.0));
    assert_eq!([(false, idle), (false, busy), (true, idle)].map(drifted), [101.0, 100.0, 100.0]);
}

#[test]
fn failures_beyond_the_usual_share_cut_the_limit() {
    let failing = |(usual_failures, timeouts, overloads)| {
        let adaptive = AdaptiveLimit { usual_failures, ..learned(40.0) };
        after(adaptive, &[Summary { timeouts, overloads, ..full(100.0, 40.0) }])
    };
    let limit = |case| failing(case).limit();
    assert_eq!([(0.0, 2.0, 3.0), (0.0, 3.0, 3.0)].map(limit), [41.0, 36.0]);
    assert_eq!([(0.16, 0.0, 28.0), (0.16, 0.0, 30.0)].map(limit), [41.0, 36.0]);
    assert_eq!([(0.4, 0.0, 50.0), (0.4, 0.0, 51.0)].map(limit), [41.0, 36.0]);
    assert_eq!([(0.0, 50.0, 0.0), (0.0, 51.0, 0.0)].map(limit), [36.0, 20.0]);
    let few_accepted = Summary { overloads: 90.0, ..full(100.0, 10.0) };
    assert_eq!(after(learned(40.0), &[few_accepted]).limit(), 20.0);

    let usual_after_a_cut = |overloads| {
        let next = after(failing((0.1, 0.0, 60.0)), &[Summary { overloads, ..full(100.0, 36.0) }]);
        (next.usual_failures * 1000.0).round()
    };
    assert_eq!(usual_after_a_cut(20.0), 130.0);
    assert_eq!((failing((0.2, 0.0, 10.0)).usual_failures * 1000.0).round(), 195.0);
}

#[test]
fn calls_in_flight_are_judged_by_how_bursty_they_were_without_a_queue() {
    let met = |latency_ms, met_in_flight| Summary { met_in_flight, ..not_full(latency_ms, 10.0) };
    let in_flight = |count| after(learned(40.0), &[met(100.0, 30.0), met(150.0, count)]).in_flight;
    assert_eq!([20.0, 50.0, 100.0].map(in_flight), [20.0, 30.0, 50.0]);
    let noisy = Summary { relative_variance: 1.0, ..met(100.0, 10.0) };
    assert_eq!((after(learned(40.0), &[noisy; 2]).relative_variance * 100.0).round(), 36.0);
}

#[test]
fn only_a_latency_that_says_something_is_counted() {
    use SampleKind::*;
    let recent_ms = |(kind, latency_ms)| {
        let mut adaptive = AdaptiveLimit { recent_ms: 100.0, ..learned(40.0) };
        adaptive.record(Sample { kind, latency_ms, others: 0.0 }, 0.0);
        adaptive.recent_ms
    };
    let cases = [(Success, 300.0), (Overload, 500.0), (Inconclusive, 300.0), (Inconclusive, 500.0)];
    assert_eq!(cases.map(recent_ms), [110.0, 100.0, 100.0, 120.0]);
}

#[test]
fn a_probe_starts_from_the_latest_latency_and_ends_at_the_minimum() {
    let adaptive = AdaptiveLimit { min: 30.0, recent_ms: 400.0, ..learned(60.0) };
    let probing = after(adaptive, &[full(300.0, 60.0)]);
    assert_eq!(probing.probe.unwrap().latency_ms, 400.0 + RESOLUTION_MS);
    assert!(after(probing, &[full(150.0, 30.0)]).probe.is_none());
}

#[test]
fn a_clock_that_steps_back_starts_a_new_window() {
    let mut adaptive = AdaptiveLimit { window: Window::starting_at(5000.0), ..learned(40.0) };
    adaptive.record(Sample { kind: SampleKind::Success, latency_ms: 1.0, others: 0.0 }, 1000.0);
    assert_eq!(adaptive.window.started_at, 1000.0);
}
