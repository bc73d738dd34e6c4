//! Schedules of overrides, and a record that follows them.

use super::*;

const HISTORY_MS: f64 = 60_000.0;
const NO_CHANGE: Settings =
    Settings { limit: f64::NAN, period_ms: f64::NAN, burst: f64::NAN, initial: f64::NAN };
/// One permit a second, and room for many.
const SLOW: Settings = Settings { limit: 1.0, period_ms: 1000.0, burst: 1000.0, initial: 1000.0 };

/// Each override is its limit, when it is set, and how long it lasts.
fn schedule(overrides: &[(f64, f64, f64)]) -> Schedule {
    let mut schedule = Schedule::default();
    for &(limit, now, ttl_ms) in overrides {
        let new = NewOverride { changes: &[Settings { limit, ..NO_CHANGE }], ttl_ms };
        assert!(schedule.set(new, HISTORY_MS, now));
    }
    schedule
}

fn for_all_keys(overrides: &[(f64, f64, f64)]) -> Overrides {
    Overrides { all: schedule(overrides), key: Schedule::default() }
}

fn limit_in_force(schedule: &Schedule, now: f64) -> Option<(f64, f64)> {
    schedule.in_force(1, now).map(|(changes, until)| (changes[0].limit, until))
}

/// A GCRA that was emptied at 0.
fn emptied() -> Record {
    let mut record = Record::new(&[(AlgorithmKind::Gcra, SLOW)], true);
    record.take(SLOW.burst, 0.0);
    record
}

impl Record {
    fn under<R>(mut self, overrides: &Overrides, now: f64, work: impl FnOnce(KeyState) -> R) -> R {
        let timeline = overrides.timeline(&self.layout, &self.control, now);
        work(self.layout.open_under(
            &self.control,
            timeline.as_ref(),
            &mut self.words,
            false,
            now,
            0.0,
        ))
    }

    fn regained(self, overrides: &Overrides, now: f64) -> f64 {
        self.under(overrides, now, |key_state| (SLOW.burst - key_state.usage().used[0]).round())
    }
}

#[test]
fn an_override_lasts_until_it_expires_or_is_cleared_and_is_kept_a_while_longer() {
    let mut schedule = schedule(&[(7.0, 1000.0, 500.0)]);
    assert_eq!(
        [1499.0, 1500.0].map(|now| limit_in_force(&schedule, now)),
        [Some((7.0, 1500.0)), None]
    );
    assert_eq!(schedule.kept_until(), 1500.0 + HISTORY_MS);
    let clear = NewOverride { changes: &[NO_CHANGE], ttl_ms: 0.0 };
    assert_eq!(
        [1500.0, 1200.0, 1300.0].map(|now| schedule.set(clear, HISTORY_MS, now)),
        [false, true, false]
    );
    assert_eq!(limit_in_force(&schedule, 1200.0), None);
}

#[test]
fn history_lasts_for_a_refill_but_from_a_minute_to_a_year() {
    let history =
        |(limit, period_ms, burst)| history_ms(&[Settings { limit, period_ms, burst, ..SLOW }]);
    assert_eq!(
        [(2.0, 100.0, 6.0), (2.0, 1e5, 6.0), (2.0, 1e5, 1.0), (0.0, 1e5, 6.0)].map(history),
        [60_000.0, 3e5, 1e5, 31_622_400_000.0]
    );
}

#[test]
fn a_schedule_is_bounded_and_only_whole_ones_are_read() {
    let full = schedule(&[1.0, 2.0, 3.0, 4.0, 5.0].map(|it| (it, it, NEVER)));
    let numbers = full.numbers();
    assert_eq!((numbers.len(), Schedule::max_numbers(1), Schedule::max_numbers(3)), (22, 22, 54));
    let is_read = |length| !Schedule::from_numbers(&numbers[..length], 1).is_empty();
    assert_eq!([0, 2, 7, 21, 22].map(is_read), [false, false, true, false, true]);
    let halved = full.map(1, |_, it| Settings { limit: it.limit / 2.0, ..it });
    assert_eq!(limit_in_force(&halved, 9.0), Some((2.5, NEVER)));
}

#[test]
fn after_the_clock_is_set_back_the_latest_override_holds() {
    let schedule = schedule(&[(7.0, 1000.0, NEVER), (9.0, 2000.0, NEVER)]);
    assert_eq!([0.0, 1500.0].map(|now| limit_in_force(&schedule, now)), [Some((9.0, NEVER)); 2]);
}

#[test]
fn each_span_of_time_refills_at_the_rate_that_was_then_in_force() {
    let overrides = for_all_keys(&[(10.0, 1000.0, 2000.0), (100.0, 5000.0, 1000.0)]);
    let regained = [5000.0, 5500.0, 9000.0].map(|now| emptied().regained(&overrides, now));
    assert_eq!(regained, [23.0, 73.0, 126.0]);

    let replaced = for_all_keys(&[(10.0, 1000.0, NEVER), (100.0, 2000.0, NEVER)]);
    assert_eq!(emptied().regained(&replaced, 3000.0), 111.0);

    let mut configured = emptied();
    configured.configure(Settings { limit: 3.0, ..SLOW }, 4000.0);
    assert_eq!(configured.regained(&overrides, 9000.0), 134.0);
}

#[test]
fn a_keys_own_override_goes_before_that_of_all_keys() {
    let key = schedule(&[(100.0, 2000.0, 1000.0)]);
    let both = Overrides { key: key.clone(), ..for_all_keys(&[(10.0, 1000.0, NEVER)]) };
    assert_eq!(emptied().regained(&both, 4000.0), 121.0);
    let own = Overrides { key, ..Overrides::default() };
    assert_eq!(emptied().regained(&own, 4000.0), 103.0);
    let Record { layout, control, .. } = emptied();
    assert!(own.timeline(&layout, &control, 3000.0 + HISTORY_MS).is_none());
}

#[test]
fn a_wait_allows_for_the_expiry_and_a_waiter_asks_again_then() {
    let overrides = for_all_keys(&[(10.0, 1000.0, 2000.0)]);
    let wait = |cost| {
        let take = |mut it: KeyState| it.take(&[cost], Caller::Direct, &mut []).refusal.unwrap();
        let Shortfall { retry_after_ms, recheck_ms, .. } =
            emptied().under(&overrides, 1500.0, take);
        (retry_after_ms, recheck_ms)
    };
    assert_eq!([11.0, 26.0].map(wait), [(500.0, 500.0), (6500.0, 1500.0)]);
}
