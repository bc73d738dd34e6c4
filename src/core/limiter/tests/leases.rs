//! Slots, and the corrections that end a lease.

use super::*;
use crate::core::limiter::concurrency::SLOT_RETRY_MS;

const FIVE: Settings = Settings { limit: 5.0, ..SETTINGS };
const SLOTS: (AlgorithmKind, Settings) = (AlgorithmKind::Concurrency, FIVE);

fn correction<'a>(charged: &'a [f64], actual: &'a [f64]) -> Correction<'a> {
    Correction { charged_at: 0.0, charged, actual }
}

#[test]
fn only_a_release_frees_slots() {
    let mut record = Record::new(&[SLOTS], true);
    assert_eq!(record.at(0.0).repaid_at(), 0.0);
    let waits = [3.0, 3.0, 5.0, 6.0, 2.0]
        .map(|cost| record.take(cost, 0.0).refusal.map(|it| it.retry_after_ms));
    assert_eq!(waits, [None, Some(SLOT_RETRY_MS), Some(SLOT_RETRY_MS), Some(NEVER), None]);
    record.at(1e9).reset();
    assert_eq!((record.status(1e9).remaining, record.at(1e9).repaid_at()), (0.0, NEVER));
    let mut release = |slots| {
        record.at(1e9).correct(correction(&[slots], &[0.0]));
        record.status(1e9).remaining
    };
    assert_eq!([3.0, 4.0].map(&mut release), [3.0, 5.0]);
}

#[test]
fn no_share_of_the_slots_is_reserved() {
    let mut record = Record::new(&[SLOTS], false);
    record.layout = record.layout.reserving(0.9);
    assert_eq!(record.take(5.0, 0.0).refusal, None);
}

#[test]
fn a_correction_spends_or_refunds_the_difference() {
    for kind in AlgorithmKind::RATES {
        let corrected = |actual| {
            let mut record = Record::new(&[(kind, FIVE)], false);
            record.take(3.0, 0.0);
            let (charged, actual) = ([3.0], [actual]);
            record.at(0.0).correct(correction(&charged, &actual));
            (record.status(0.0).remaining, correction(&charged, &actual).spends())
        };
        assert_eq!(
            [2.0, 3.0, 4.0].map(corrected),
            [(3.0, false), (2.0, false), (1.0, true)],
            "{kind:?}"
        );
    }
}

#[test]
fn what_remains_can_be_lowered_but_not_raised() {
    let mut record = Record::new(&[BUCKET], false);
    let remaining = [NEVER, 2.0, 4.0].map(|most| {
        record.at(0.0).lower_to(&[most]);
        record.status(0.0).remaining
    });
    assert_eq!(remaining, [5.0, 2.0, 2.0]);

    let mut unlimited =
        Record::new(&[(AlgorithmKind::FixedWindow, Settings { limit: NEVER, ..FIVE })], false);
    unlimited.at(0.0).lower_to(&[2.0]);
    assert_eq!(unlimited.at(0.0).usage().used, [0.0]);
}

#[test]
fn a_waiter_for_a_slot_holds_the_turn_and_is_woken_by_a_release() {
    let mut record = Record::new(&[SLOTS], true);
    record.take(5.0, 0.0);
    let waiter = [NEVER, 0.0, 1.0];
    let mut key_state = record.at(10.0);
    let blocked = key_state.serve(Ask::now(None, &waiter)).0.blocked.unwrap();
    assert!(blocked.wait.is_until_woken() && !key_state.wakes_sharers);

    let later = 10.0 + turn::RENEW_MS;
    let mut key_state = record.at(later);
    key_state.serve(Ask::now(blocked.since, &waiter));
    assert!(!key_state.wakes_sharers);
    key_state.correct(correction(&[5.0], &[0.0]));
    assert!(key_state.wakes_sharers);

    let mut key_state = record.at(later + turn::RENEW_MS);
    assert_eq!(key_state.serve(Ask::now(None, &waiter)).0.outcomes, []);
    assert_eq!(key_state.serve(Ask::now(blocked.since, &waiter)).0.outcomes.len(), 1);
    assert!(key_state.wakes_sharers, "the next waiter may take the turn");
    let mut key_state = record.at(later + turn::RENEW_MS);
    key_state.serve(Ask::now(None, &waiter));
    assert!(!key_state.wakes_sharers);
}
