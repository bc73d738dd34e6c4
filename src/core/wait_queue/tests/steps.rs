//! The steps of one queue, whose store's answers the test writes.

use super::super::renewals::Renewals;
use super::*;
use crate::core::limiter::turn::RENEW_MS;
use crate::core::limiter::{Blocked, Outcome, Reason, Shortfall};

const KEY: KeyId = 1;
const NOW: f64 = 1000.0;
const UNSHARED: QueueOptions =
    QueueOptions { max_waiters: NEVER, pacing: Pacing::Exact, is_shared: false, has_slots: false };
const REMOTE: QueueOptions = QueueOptions { pacing: Pacing::Reserve, ..UNSHARED };

fn join(queue: &mut WaitQueue, priority: f64, wait_ms: f64) -> Result<usize, Shortfall> {
    queue.join(
        KEY,
        Newcomer { costs: &[1.0], deadline: NOW + wait_ms, priority, tenant: None },
        NOW,
    )
}

fn steps(queue: &mut WaitQueue, now: f64) -> Vec<Step> {
    std::iter::from_fn(|| queue.next_step(now)).take(20).collect()
}

/// A queue whose ask for all its waiters is in flight. They can wait so long.
fn asking(options: QueueOptions, waits_ms: &[f64]) -> WaitQueue {
    let mut queue = WaitQueue::new(options);
    waits_ms.iter().for_each(|&wait_ms| _ = join(&mut queue, 0.0, wait_ms));
    assert_eq!(steps(&mut queue, NOW)[0], Step::Ask(KEY));
    queue
}

fn block(queue: &mut WaitQueue, wait: Shortfall) -> Vec<Step> {
    let blocked = Some(Blocked { wait, since: Some(NOW), paused_until: 0.0 });
    queue.finish_ask(KEY, Served { outcomes: Vec::new(), blocked }, NOW);
    steps(queue, NOW)
}

fn grant(queue: &mut WaitQueue, delays_ms: &[f64]) -> Vec<Step> {
    let granted = |&delay_ms| Outcome::Granted { delay_ms, charged_at: NOW + delay_ms };
    queue.finish_ask(
        KEY,
        Served { outcomes: delays_ms.iter().map(granted).collect(), blocked: None },
        NOW,
    );
    steps(queue, NOW)
}

#[test]
fn whoever_cannot_wait_for_the_first_in_line_is_refused_at_once() {
    let (mut queue, wait) =
        (asking(UNSHARED, &[100.0, 99.0]), Shortfall { limit: 2, ..Shortfall::of(100.0) });
    assert_eq!(block(&mut queue, wait), [Step::Refuse(1, wait), Step::SetTimer { ms: 100.0 }]);
    assert_eq!(join(&mut queue, 0.0, 99.0), Err(wait));
    assert!(join(&mut queue, 0.0, 100.0).is_ok());
    assert_eq!(queue.wait_of(KEY, NOW + 30.0), Shortfall { limit: 2, ..Shortfall::of(70.0) });

    let mut queue = asking(UNSHARED, &[99.0, NEVER]);
    assert_eq!(block(&mut queue, wait), [Step::Refuse(0, wait), Step::Ask(KEY)]);
    block(&mut queue, Shortfall { recheck_ms: 40.0, ..wait });
    assert_eq!(queue.wait_of(KEY, NOW + 30.0).retry_after_ms, 70.0);
}

#[test]
fn a_higher_priority_goes_first_and_takes_the_place_of_the_lowest_in_a_full_queue() {
    let options = QueueOptions { max_waiters: 2.0, is_shared: true, ..UNSHARED };
    let (mut queue, wait) = (asking(options, &[NEVER; 2]), Shortfall::of(100.0));
    block(&mut queue, wait);
    assert_eq!(join(&mut queue, 0.0, NEVER), Err(wait.because(Reason::Queue)));
    assert_eq!(join(&mut queue, 1.0, 5.0), Ok(2));
    let taken = steps(&mut queue, NOW);
    assert_eq!(taken[0], Step::GiveUpTurn { key: KEY, since: NOW });
    assert!(matches!(taken[1..3], [Step::Refuse(1, _), Step::Ask(KEY)]), "{taken:?}");
    assert_eq!(
        queue.begin_ask(KEY, &mut Vec::new(), NOW).waiters,
        [5.0, 1.0, 1.0, NEVER, 0.0, 1.0]
    );
}

#[test]
fn the_last_waiter_to_leave_gives_up_the_turn_and_the_key() {
    let mut queue = asking(QueueOptions { is_shared: true, ..UNSHARED }, &[NEVER]);
    block(&mut queue, Shortfall::of(100.0));
    queue.leave(0, NOW);
    let gives_up = Step::GiveUpTurn { key: KEY, since: NOW };
    assert_eq!(steps(&mut queue, NOW), [gives_up, Step::Forget(KEY), Step::SetTimer { ms: NEVER }]);
}

#[test]
fn slots_that_were_granted_to_a_waiter_that_leaves_are_freed() {
    let mut queue = asking(QueueOptions { has_slots: true, ..REMOTE }, &[NEVER; 3]);
    let freed = |charged_at| Step::FreeSlots { key: KEY, charged_at, costs: [1.0].into() };
    queue.leave(0, NOW);
    assert_eq!(grant(&mut queue, &[0.0, 10.0, 20.0])[0], freed(NOW));
    queue.leave(2, NOW);
    assert_eq!(steps(&mut queue, NOW)[0], freed(NOW + 20.0));
    let granted = Step::Grant { id: 1, charged_at: NOW + 10.0 };
    assert_eq!(steps(&mut queue, NOW + 10.0)[..2], [granted, Step::Forget(KEY)]);
}

#[test]
fn a_wait_for_a_slot_ends_when_it_is_woken_or_at_its_deadline() {
    let options = QueueOptions { has_slots: true, ..UNSHARED };
    let (mut queue, wait) = (asking(options, &[50.0]), Shortfall::of(1000.0).until_woken());
    assert_eq!(block(&mut queue, wait), []);
    queue.wake(Some(KEY), NOW);
    assert_eq!(steps(&mut queue, NOW), [Step::Ask(KEY)]);
    // Its answer may be from before a second wake.
    queue.wake(None, NOW);
    assert_eq!(block(&mut queue, wait), [Step::Ask(KEY)]);
    block(&mut queue, wait);
    assert_eq!(steps(&mut queue, NOW + 49.0), []);
    assert_eq!(steps(&mut queue, NOW + 50.0)[0], Step::Refuse(0, wait));
}

#[test]
fn a_failed_ask_fails_its_first_waiter_or_on_a_remote_store_all() {
    let after_failure = |options| {
        let mut queue = asking(options, &[NEVER; 2]);
        queue.fail(KEY, NOW);
        steps(&mut queue, NOW)
    };
    assert_eq!(after_failure(UNSHARED), [Step::Fail(0), Step::Ask(KEY)]);
    assert_eq!(after_failure(REMOTE), [Step::Fail(0), Step::Fail(1), Step::Forget(KEY)]);
}

#[test]
fn permits_are_used_in_order_even_if_a_later_one_is_due_sooner() {
    let mut queue = asking(REMOTE, &[NEVER; 4]);
    assert_eq!(grant(&mut queue, &[10.0, 0.0, 5.0, 20.0]), [Step::SetTimer { ms: 10.0 }]);
    let granted = |id, delay_ms| Step::Grant { id, charged_at: NOW + delay_ms };
    assert_eq!(
        steps(&mut queue, NOW + 10.0),
        [granted(0, 10.0), granted(1, 0.0), granted(2, 5.0), Step::SetTimer { ms: 10.0 }]
    );
    queue.recall_reservations(Some(KEY + 1), NEVER, NOW + 10.0);
    queue.recall_reservations(Some(KEY), NOW + 20.0, NOW + 10.0);
    assert_eq!(steps(&mut queue, NOW + 10.0), []);
    queue.recall_reservations(Some(KEY), NOW + 21.0, NOW + 10.0);
    assert_eq!(steps(&mut queue, NOW + 10.0)[0], Step::Ask(KEY));
}

#[test]
fn a_remote_store_is_asked_early_and_a_timer_that_fires_early_counts() {
    let timer = |reason| {
        let mut queue = asking(REMOTE, &[NEVER]);
        queue.round_trip_ms = 16.0;
        let taken = block(&mut queue, Shortfall::of(100.0).because(reason));
        queue.timer_fired(NOW + 70.0);
        assert_eq!(steps(&mut queue, NOW + 70.0), [Step::Ask(KEY)]);
        taken
    };
    assert_eq!(
        [Reason::Limit, Reason::Queue].map(timer),
        [77.0, 84.0].map(|ms| [Step::SetTimer { ms }])
    );
    assert_eq!([16.0, 1e6].map(|ms| Pacing::Reserve.horizon_ms(ms)), [30.0, 1000.0]);
    assert_eq!([-1.0, 3.0, 6.0].map(|ms| Pacing::CatchUp.late_ms(ms)), [0.0, 4.0, 0.0]);
    assert_eq!((Pacing::Exact.late_ms(3.0), RoundTrip::allowance_ms(16.0)), (0.0, 36.0));
}

#[test]
fn many_keys_take_turns_at_renewing() {
    let (mut renewals, queues) = (Renewals::every(100.0), (0..700).map(|key| (key, ())).collect());
    let rounds = [0.0, 100.0].map(|now| renewals.next_round(&queues, now));
    assert_eq!(rounds.map(|keys| (keys[0], keys[keys.len() - 1])), [(0, 499), (500, 299)]);
    assert_eq!([renewals.next_round_at, renewals.longest_gap_ms(700)], [200.0, 200.0]);
    assert_eq!([500, 501, 501].map(|keys| renewals.must_wake_all(keys)), [false, true, false]);
}

#[test]
fn an_ask_carries_twice_what_the_last_one_served_and_keeps_the_turn_for_a_round_trip_more() {
    let mut queue = asking(QueueOptions { is_shared: true, ..UNSHARED }, &[NEVER; 100]);
    queue.round_trip_ms = 16.0;
    assert_eq!(grant(&mut queue, &[0.0; 16])[16], Step::Ask(KEY));
    let mut waiters = Vec::new();
    assert_eq!(queue.begin_ask(KEY, &mut waiters, NOW).renew_ms, RENEW_MS + 16.0);
    assert_eq!(waiters.len(), 32 * 3);
}

#[test]
fn a_renewal_that_finds_its_key_due_far_sooner_wakes_the_keys_that_its_round_left_out() {
    let asks_when_due_in = |wait_ms| {
        let mut queue = WaitQueue::new(QueueOptions { is_shared: true, ..UNSHARED });
        let newcomer = Newcomer { costs: &[1.0], deadline: NEVER, priority: 0.0, tenant: None };
        (0..600).for_each(|key| _ = queue.join(key, newcomer, NOW));
        let mut answer_all = |wait_ms, now| {
            let mut asked = std::collections::HashSet::new();
            while let Some(Step::Ask(key)) = queue.next_step(now) {
                queue.finish_ask(key, Served::blocked_for(Shortfall::of(wait_ms)), now);
                asked.insert(key);
            }
            asked.len()
        };
        assert_eq!(answer_all(60_000.0, NOW), 600);
        answer_all(wait_ms, NOW + RENEW_MS)
    };
    let expected_ms = 60_000.0 - RENEW_MS;
    assert_eq!(
        [RENEW_MS, RENEW_MS + 1.0].map(|sooner| asks_when_due_in(expected_ms - sooner)),
        [500, 600]
    );
}

#[test]
fn a_grant_that_comes_early_ends_the_wait_and_the_claim_to_the_turn() {
    let mut queue = asking(UNSHARED, &[NEVER; 2]);
    block(&mut queue, Shortfall::of(100.0));
    queue.wake(None, NOW);
    steps(&mut queue, NOW);
    assert_eq!(queue.begin_ask(KEY, &mut Vec::new(), NOW).since, Some(NOW));
    grant(&mut queue, &[0.0]);
    assert_eq!(queue.begin_ask(KEY, &mut Vec::new(), NOW).since, None);
    assert!(join(&mut queue, 0.0, 5.0).is_ok());
}

#[test]
fn a_timer_that_fires_early_begins_the_round_of_renewals_that_it_was_set_for() {
    let mut queue = asking(QueueOptions { is_shared: true, ..UNSHARED }, &[NEVER]);
    block(&mut queue, Shortfall::of(60_000.0));
    let early = NOW + RENEW_MS - 1.0;
    queue.timer_fired(early);
    assert_eq!(steps(&mut queue, early)[0], Step::Ask(KEY));
}
