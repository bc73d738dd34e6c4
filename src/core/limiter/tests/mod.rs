//! What a single record answers. Whole limiters are tested in `state::kinds::limiter`.

mod leases;
mod overrides;
mod serving;

use super::control::Base;
use super::turn::Turn;
use super::*;

const NEVER: f64 = f64::INFINITY;
const SETTINGS: Settings = Settings { limit: 2.0, period_ms: 100.0, burst: 5.0, initial: 5.0 };
const BUCKET: (AlgorithmKind, Settings) = (AlgorithmKind::TokenBucket, SETTINGS);

struct Record {
    layout: RecordLayout,
    control: Vec<u64>,
    words: Vec<u64>,
    fresh: bool,
}

impl Record {
    fn new(limits: &[(AlgorithmKind, Settings)], shared: bool) -> Self {
        let layout = RecordLayout::new(limits, shared);
        let (control, words) =
            (vec![0; control::words(limits.len())], vec![0; layout.record_words()]);
        Self { layout, control, words, fresh: true }
    }

    fn at(&mut self, now: f64) -> KeyState<'_> {
        self.layout.open(&self.control, &mut self.words, std::mem::take(&mut self.fresh), now)
    }

    fn take(&mut self, cost: f64, now: f64) -> TakeResult {
        self.at(now).take(&[cost], Caller::Direct, &mut [])
    }

    fn status(&mut self, now: f64) -> LimitStatus {
        let mut statuses = [LimitStatus::default()];
        self.at(now).take(&[0.0], Caller::Direct, &mut statuses);
        statuses[0]
    }

    fn configure(&mut self, settings: Settings, now: f64) {
        self.layout.base().configure(&mut self.control, &[settings], now);
    }
}

#[test]
fn a_refusal_is_kept_only_if_it_started_or_refilled_a_bucket() {
    let kept = |record: &mut Record, now| record.take(9.0, now).changed;
    let mut empty =
        Record::new(&[(AlgorithmKind::TokenBucket, Settings { initial: 0.0, ..SETTINGS })], false);
    assert_eq!(
        [0.0, 99.0, 100.0, 101.0].map(|now| kept(&mut empty, now)),
        [true, false, true, false]
    );
    for kind in AlgorithmKind::RATES {
        let mut full = Record::new(&[(kind, SETTINGS)], false);
        assert!(!kept(&mut full, 0.0), "{kind:?}");
        assert_eq!(kept(&mut full, 100.0), kind == AlgorithmKind::TokenBucket, "{kind:?}");
    }
}

#[test]
fn a_bucket_prepays_its_whole_tokens_until_the_next_refill() {
    let mut record = Record::new(&[BUCKET], false);
    record.take(1.5, 10.0);
    assert_eq!(record.at(40.0).prepaid_permits(), PrepaidPermits { permits: 3.0, ms: 70.0 });
}

#[test]
fn nothing_is_prepaid_while_anything_else_could_change_the_answer() {
    assert_eq!(
        Record::new(&[BUCKET], true).at(0.0).prepaid_permits(),
        PrepaidPermits::default(),
        "shared"
    );
    assert_eq!(
        Record::new(&[BUCKET; 2], false).at(0.0).prepaid_permits(),
        PrepaidPermits::default(),
        "combined"
    );
    let mut record = Record::new(&[BUCKET], false);
    record.at(0.0).pause(50.0);
    assert_eq!(record.at(49.0).prepaid_permits(), PrepaidPermits::default(), "paused");
    assert_eq!(record.at(100.0).prepaid_permits(), PrepaidPermits::default(), "refilled");
    for kind in [AlgorithmKind::Gcra, AlgorithmKind::FixedWindow, AlgorithmKind::SlidingWindow] {
        assert_eq!(
            Record::new(&[(kind, SETTINGS)], false).at(0.0).prepaid_permits().ms,
            0.0,
            "{kind:?}"
        );
    }
}

#[test]
fn a_bucket_reports_its_capacity_as_the_limit_and_the_others_their_rate() {
    let limit = |kind| Record::new(&[(kind, SETTINGS)], false).status(0.0).limit;
    assert_eq!(AlgorithmKind::RATES.map(limit), [5.0, 2.0, 2.0, 2.0]);
}

#[test]
fn a_paused_key_has_nothing_left_and_resets_no_sooner_than_the_pause_ends() {
    for (pause_ms, retry_after_ms, reset_ms) in [(20.0, 20.0, 100.0), (300.5, 301.0, 301.0)] {
        let mut record = Record::new(&[BUCKET], false);
        record.take(1.0, 0.0);
        record.at(0.0).pause(pause_ms);
        assert_eq!(
            record.status(0.0),
            LimitStatus { limit: 5.0, remaining: 0.0, retry_after_ms, reset_ms }
        );
    }
}

#[test]
fn the_most_restrictive_limit_refuses_longest_or_has_the_fewest_calls_left() {
    let status = |remaining, retry_after_ms| LimitStatus {
        remaining,
        retry_after_ms,
        ..LimitStatus::default()
    };
    assert_eq!(
        most_restrictive(&[status(0.0, 5.0), status(1.0, 0.0), status(9.0, 6.0)], &[10.0; 3]),
        2
    );
    let granted = [status(3.0, 0.0), status(100.0, 0.0)];
    assert_eq!(most_restrictive(&granted, &[1.0, 10.0]), 0);
    assert_eq!(most_restrictive(&granted, &[1.0, 40.0]), 1);
    // A limit that the call does not use counts single permits.
    assert_eq!(most_restrictive(&granted, &[0.0, 10.0]), 0);
}

#[test]
fn a_change_keeps_what_it_leaves_out_and_new_keys_that_started_full_still_do() {
    const KEEP: Settings =
        Settings { limit: f64::NAN, period_ms: f64::NAN, burst: f64::NAN, initial: f64::NAN };
    let changed = |initial, change| {
        let mut settings = Settings { initial, ..SETTINGS };
        settings.change(change);
        settings
    };
    let other = Settings { limit: 7.0, period_ms: 8.0, burst: 9.0, initial: 1.0 };
    assert_eq!([changed(5.0, KEEP), changed(5.0, other)], [SETTINGS, other]);
    for (initial, burst, expected) in
        [(5.0, 9.0, 9.0), (3.0, 9.0, 3.0), (3.0, 2.0, 2.0), (8.0, 5.0, 8.0)]
    {
        let settings = changed(initial, Settings { burst, ..KEEP });
        assert_eq!(settings, Settings { burst, initial: expected, ..SETTINGS });
    }
}

#[test]
fn the_stored_layout_names_and_tags_tell_limits_apart() {
    assert_eq!(RecordLayout::new(&[BUCKET; 3], false).limits(), 3);
    assert_eq!([1, 2, MAX_LIMITS].map(control::words), [11, 19, 67]);
    assert_eq!(AlgorithmKind::RATES.map(|kind| kind.words(DEFAULT_SEGMENTS)), [2, 2, 2, 12]);
    assert_eq!(
        AlgorithmKind::RATES.map(AlgorithmKind::name),
        ["tokenBucket", "gcra", "fixedWindow", "slidingWindow"]
    );
    let tag = |limit| Base::new(&[(BUCKET.0, Settings { limit, ..SETTINGS })]).tag();
    assert_eq!(tag(2.0), tag(2.0));
    assert_ne!(tag(2.0), tag(3.0));
}

#[test]
fn a_smooth_limit_of_zero_or_infinity_ignores_its_burst() {
    let refusal = |limit, cost| {
        Record::new(&[(AlgorithmKind::Gcra, Settings { limit, ..SETTINGS })], false)
            .take(cost, 0.0)
            .refusal
    };
    assert_eq!([refusal(0.0, 1.0), refusal(NEVER, 9.0)], [Some(Shortfall::of(NEVER)), None]);
}

#[test]
fn a_longer_period_does_not_revive_a_fixed_window_that_had_ended() {
    let mut record = Record::new(&[(AlgorithmKind::FixedWindow, SETTINGS)], false);
    record.take(2.0, 0.0);
    record.configure(Settings { period_ms: 1000.0, ..SETTINGS }, 100.0);
    assert_eq!(record.take(2.0, 100.0).refusal, None, "the old window had ended");
    assert_eq!(record.take(1.0, 300.0).refusal, Some(Shortfall::of(800.0)));
}

#[test]
fn a_waiter_for_one_token_looks_again_at_the_next_refill() {
    let slow = Settings { limit: 0.25, initial: 0.0, ..SETTINGS };
    let mut record = Record::new(&[(AlgorithmKind::TokenBucket, slow)], false);
    record.take(0.0, 10.0);
    let waits =
        |cost| record.take(cost, 40.0).refusal.map(|wait| (wait.retry_after_ms, wait.recheck_ms));
    assert_eq!([1.0, 2.0].map(waits), [Some((370.0, 70.0)), Some((770.0, 770.0))]);
}

#[test]
fn a_wait_is_long_enough_where_the_tolerance_is_worth_a_second() {
    let slow = Settings { limit: 1.0, period_ms: 1e12, burst: 1.0, initial: 1.0 };
    let mut record = Record::new(&[(AlgorithmKind::Gcra, slow)], false);
    record.take(1.0, 0.0);
    let wait = record.take(1.0, 0.0).refusal.unwrap();
    assert_eq!(record.take(1.0, wait.retry_after_ms).refusal, None);
}

#[test]
fn a_refund_across_tenths_returns_no_more_than_itself() {
    let mut record =
        Record::new(&[(AlgorithmKind::SlidingWindow, Settings { limit: 5.0, ..SETTINGS })], false);
    record.take(2.0, 0.0);
    record.take(2.0, 50.0);
    record.at(50.0).adjust(&[-3.0]);
    assert_eq!(record.status(50.0).remaining, 4.0);
}

#[test]
fn a_bucket_may_start_above_its_capacity_but_is_cut_to_a_lowered_one() {
    for period_ms in [0.0, 100.0] {
        let generous = Settings { initial: 8.0, period_ms, ..SETTINGS };
        let mut record = Record::new(&[(AlgorithmKind::TokenBucket, generous)], false);
        assert_eq!([0.0, 0.0].map(|now| record.status(now).remaining), [8.0; 2]);
        record.configure(Settings { burst: 3.0, initial: 3.0, ..generous }, 0.0);
        assert_eq!(record.status(0.0).remaining, 3.0);
    }
}

#[test]
fn a_shorter_interval_restarts_only_if_it_has_already_passed() {
    for (period_ms, wait_ms) in [(10.0, 10.0), (80.0, 30.0)] {
        let mut record = Record::new(&[BUCKET], false);
        record.take(5.0, 1000.0);
        record.configure(Settings { period_ms, ..SETTINGS }, 1050.0);
        assert_eq!(record.take(1.0, 1050.0).refusal, Some(Shortfall::of(wait_ms)));
    }
}

#[test]
fn a_whole_bucket_can_be_waited_for() {
    let mut record = Record::new(&[BUCKET], false);
    record.take(5.0, 0.0);
    assert_eq!(record.take(5.0, 0.0).refusal, Some(Shortfall::of(300.0)));
}

#[test]
fn a_turn_blocks_later_arrivals_until_its_holder_is_overdue_or_gives_it_up() {
    let mut turn: Turn = bytemuck::Zeroable::zeroed();
    assert!(turn.blocks(5.0, 5.0).is_none() && !turn.give_up(0.0));
    turn.claim(10.0, 30.0, 20.0);
    let blocks = |since| turn.blocks(since, 25.0);
    assert_eq!(
        [9.0, 10.0, 11.0].map(blocks),
        [None, None, Some(Shortfall::of(25.0).because(Reason::Queue))]
    );
    let overdue = 50.0 + turn::GRACE_MS;
    assert!(turn.blocks(11.0, overdue - 0.5).is_some() && turn.blocks(11.0, overdue).is_none());
    assert!(!turn.give_up(11.0) && turn.give_up(10.0));
    assert_eq!(turn.blocks(11.0, 25.0), None);
}

#[test]
fn an_emptied_limit_earns_only_for_the_time_since() {
    let remaining = |kind, now| {
        let mut record = Record::new(&[(kind, SETTINGS)], false);
        let all = record.status(1000.0).remaining;
        record.take(all, 1000.0);
        record.status(now).remaining
    };
    assert_eq!(AlgorithmKind::RATES.map(|kind| remaining(kind, 1050.0)), [0.0, 1.0, 0.0, 0.0]);
    assert_eq!(AlgorithmKind::RATES.map(|kind| remaining(kind, 1100.0)), [2.0, 2.0, 2.0, 0.0]);
}
