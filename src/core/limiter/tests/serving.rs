//! One ask for several waiters.

use super::*;

const NOW: f64 = 1000.0;

/// A GCRA that gives one permit every 50 ms, and gave the last at `NOW`.
fn just_used() -> Record {
    let mut record = Record::new(
        &[(AlgorithmKind::Gcra, Settings { burst: 1.0, initial: 1.0, ..SETTINGS })],
        true,
    );
    record.take(1.0, NOW);
    record
}

fn waiters(patiences_ms: &[f64]) -> Vec<f64> {
    patiences_ms.iter().flat_map(|&patience_ms| [patience_ms, 0.0, 1.0]).collect()
}

/// For each grant, its delay and the time of its charge, to the nearest millisecond.
fn grants(outcomes: &[Outcome]) -> Vec<Option<(f64, f64)>> {
    let times = |outcome: &Outcome| match *outcome {
        Outcome::Granted { delay_ms, charged_at } => Some((delay_ms.round(), charged_at.round())),
        Outcome::Refused(_) => None,
    };
    outcomes.iter().map(times).collect()
}

#[test]
fn permits_are_reserved_up_to_the_horizon_for_those_who_can_wait() {
    let (mut record, waiters) = (just_used(), waiters(&[NEVER, 99.0, 100.0, NEVER, NEVER]));
    let ask = Ask { horizon_ms: 120.0, ..Ask::now(Some(1.0), &waiters) };
    let (Served { outcomes, blocked }, changed) = record.at(NOW).serve(ask);
    assert!(changed);
    assert_eq!(grants(&outcomes), [Some((50.0, NOW + 50.0)), None, Some((100.0, NOW + 100.0))]);
    let blocked = blocked.unwrap();
    assert_eq!((blocked.wait.retry_after_ms, blocked.since), (150.0, Some(NOW)));
    assert_eq!(record.at(NOW).paused_until().round(), NOW + 100.0);
}

#[test]
fn a_late_ask_gets_the_permits_of_the_time_that_it_missed() {
    let (Record { layout, control, mut words, .. }, now) = (just_used(), NOW + 175.0);
    let waiters = waiters(&[NEVER; 5]);
    let mut key_state = layout.open_under(&control, None, &mut words, false, now, 110.0);
    let (served, _) = key_state.serve(Ask { late_ms: 110.0, ..Ask::now(None, &waiters) });
    assert_eq!(grants(&served.outcomes), [Some((0.0, now)); 3]);
    assert_eq!(served.blocked.unwrap().wait.retry_after_ms, 40.0);
}

#[test]
fn a_refusal_is_stored_only_if_it_gives_up_the_turn() {
    let (mut record, patient, impatient) = (just_used(), waiters(&[50.0]), waiters(&[49.0]));
    let mut ask = |since, waiters| {
        let (served, changed) = record.at(NOW).serve(Ask::now(since, waiters));
        (served.blocked.is_some(), changed)
    };
    assert_eq!(ask(None, &impatient), (false, false));
    assert_eq!(ask(Some(1.0), &patient), (true, true));
    assert_eq!(ask(Some(1.0), &impatient), (false, true));
}

#[test]
fn only_a_waiter_of_a_higher_priority_passes_another_sharers() {
    let granted = |waiters: &[f64]| {
        let mut record = Record::new(&[BUCKET], true);
        record.take(1.0, NOW);
        record.at(NOW).serve(Ask::now(None, &[NEVER, 1.0, 5.0]));
        record.at(NOW + 1.0).serve(Ask::now(None, waiters)).0.outcomes.len()
    };
    assert_eq!(granted(&[NEVER, 1.0, 1.0]), 0);
    assert_eq!(granted(&[NEVER, 3.0, 1.0, NEVER, 2.0, 1.0, NEVER, 1.0, 1.0]), 2);
}
