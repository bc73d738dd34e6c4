//! What is granted, and what a refusal advertises.

use super::naive::{Call, fits};
use super::rig::SCOPES;
use super::*;
use crate::state::table::{Change, Entry, Table};

fn extreme() -> impl Strategy<Value = f64> {
    select(&[0.0, 1e-12, 0.1, 0.5, 1.0, 3.0, 2.592e9, 4_294_967_296.0, f64::MAX, f64::INFINITY])
}

fn extreme_settings() -> impl Strategy<Value = Settings> {
    [extreme(), extreme(), extreme(), extreme()].prop_map(|[limit, period_ms, burst, initial]| {
        Settings { limit, period_ms, burst, initial }
    })
}

proptest! {
    #![proptest_config(crate::core::seeded::config())]

    #[test]
    fn each_key_keeps_its_algorithms_promise_through_corrections(
        limit in limit(),
        calls in prop::collection::vec(
            (gap_ms(), key(), cost(), prop::option::weighted(0.2, 1..12u32)),
            0..100,
        ),
    ) {
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &[limit]);
            let mut logs = std::collections::HashMap::<Key, Vec<Call>>::new();
            // The record without a key starts with the limiter.
            logs.insert(None, vec![Call { at: rig.now, granted: 0.0, spent: 0.0 }]);
            for &(gap_ms, key, cost, corrected) in &calls {
                rig.now += gap_ms;
                let log = logs.entry(key).or_default();
                let (expected, allowed) = (fits(limit, log, cost, rig.now), rig.take(key, cost));
                prop_assert_ne!(expected, Some(!allowed), "{:?}", scope);
                let granted = if allowed { cost } else { 0.0 };
                let spent = corrected.filter(|_| allowed).map_or(granted, f64::from);
                if spent != granted {
                    rig.adjust(key, &[spent - granted]);
                }
                log.push(Call { at: rig.now, granted, spent });
            }
        }
    }

    #[test]
    fn combined_limits_grant_all_or_spend_nothing(
        limits in prop::collection::vec(limit(), 2..4),
        calls in prop::collection::vec((gap_ms(), [cost(), cost(), cost()]), 0..60),
    ) {
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &limits);
            let mut logs = vec![Vec::new(); limits.len()];
            for (gap_ms, costs) in &calls {
                rig.now += gap_ms;
                let (costs, before) = (&costs[..limits.len()], rig.peek(KEYS[1]));
                let (refusal, statuses) = rig.ask(KEYS[1], costs, Caller::Direct);
                let longest = statuses.iter().map(|one| one.retry_after_ms).fold(0.0, f64::max);
                prop_assert_eq!(refusal.map_or(0.0, |refusal| refusal.retry_after_ms), longest);
                for (index, log) in logs.iter_mut().enumerate() {
                    let expected = fits(limits[index], log, costs[index], rig.now);
                    let fitted = statuses[index].retry_after_ms == 0.0;
                    prop_assert_ne!(expected, Some(!fitted), "{:?}", scope);
                    let spent = if refusal.is_none() { costs[index] } else { 0.0 };
                    prop_assert_eq!(statuses[index].remaining, before[index].remaining - spent);
                    log.push(Call { at: rig.now, granted: spent, spent });
                }
            }
        }
    }

    #[test]
    fn the_advertised_wait_is_exact(
        limits in limits(),
        key in key(),
        history in history(),
        cost in cost(),
        debt in prop::option::of(cost()),
        pause_ms in prop::option::of(gap_ms()),
    ) {
        for scope in SCOPES {
            // A refusal restarts a token bucket's interval, so each try needs a limiter of its own.
            for (early_ms, expected) in [(1.0, false), (0.0, true)] {
                let mut rig = Rig::new(scope, &limits).replay(key, &history);
                while rig.take(key, cost) {}
                rig.adjust(key, &rig.costs(debt.unwrap_or(0.0)));
                rig.pause(key, pause_ms.unwrap_or(0.0));
                rig.now += rig.wait(key, cost).unwrap() - early_ms;
                prop_assert_eq!(rig.take(key, cost), expected, "{:?}", scope);
            }
        }
    }

    /// `take` has a shortcut for the calls that plainly pass, and `peek` has none.
    #[test]
    fn take_answers_as_peek_foretold(
        limits in limits(),
        key in key(),
        calls in prop::collection::vec(
            (gap_ms(), cost(), prop::option::weighted(0.1, gap_ms()), prop::bool::weighted(0.1)),
            0..60,
        ),
    ) {
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &limits);
            for &(gap_ms, cost, pause_ms, is_behind) in &calls {
                rig.now += gap_ms;
                rig.pause(key, pause_ms.unwrap_or(0.0));
                let caller = if is_behind { Caller::BehindQueue } else { Caller::Direct };
                let costs = rig.costs(cost);
                let foretold = rig.limiter.peek(key, &costs, caller, &mut [], || rig.now).unwrap();
                prop_assert_eq!(rig.ask(key, &costs, caller).0, foretold, "{:?}", scope);
            }
        }
    }

    #[test]
    fn remaining_and_the_time_to_reset_are_exact(limit in limit(), key in key(), history in history()) {
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &[limit]).replay(key, &history);
            prop_assert_eq!(rig.peek(key)[0].remaining, rig.drain(key), "{:?}", scope);
            rig.now += rig.peek(key)[0].reset_ms - 1.0;
            prop_assert!(rig.peek(key)[0].remaining < limit.1.burst, "{scope:?}");
            rig.now += 1.0;
            prop_assert_eq!(rig.drain(key), limit.1.burst, "{:?}", scope);
        }
    }

    #[test]
    fn a_flood_of_keys_neither_erases_a_debt_nor_passes(limit in limit(), max_keys in 1..20u16) {
        for scope in SCOPES {
            let mut rig = Rig::with_max_keys(scope, &[limit], max_keys.into());
            let mut new_keys = 0..;
            for _ in 0..2 {
                let debtor = [new_keys.next().unwrap()];
                rig.drain(Some(&debtor));
                rig.now += 1.0;
                let owed = rig.peek(Some(&debtor));
                let flood = new_keys.by_ref().take(50).map(|key| rig.wait(Some(&[key]), 1.0));
                let waits: Vec<_> = flood.flatten().collect();
                prop_assert_eq!(50 - waits.len(), usize::from(max_keys) - 1, "{:?}", scope);
                prop_assert!(waits.iter().all(|wait| (1.0..2000.0).contains(wait)));
                prop_assert_eq!(rig.peek(Some(&debtor)), owed, "{:?}", scope);
                rig.now += 2000.0;
            }
        }
    }

    #[test]
    fn extreme_numbers_never_make_nan(
        kind in select(&AlgorithmKind::RATES),
        first in extreme_settings(),
        steps in prop::collection::vec((0..8, key(), extreme(), extreme_settings(), gap_ms()), 0..40),
    ) {
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &[(kind, first)]);
            for &(action, key, number, settings, gap_ms) in &steps {
                rig.now += gap_ms;
                let cost = number.min(f64::MAX);
                match action {
                    0 => rig.adjust(key, &[cost]),
                    1 => rig.adjust(key, &[-cost]),
                    2 => rig.configure(settings),
                    3 if key.is_some() => rig.pause(key, number),
                    _ => {}
                }
                let (refusal, statuses) = rig.ask(key, &[cost], Caller::Direct);
                let LimitStatus { limit, remaining, retry_after_ms, reset_ms } = statuses[0];
                prop_assert!([limit, remaining, retry_after_ms, reset_ms].iter().all(|n| *n >= 0.0));
                prop_assert!(refusal.is_none_or(|wait| wait.retry_after_ms >= 1.0 && wait.recheck_ms >= 1.0));
                let stored = |entry: Entry| {
                    (Change::Discard, entry.record.iter().any(|&word| f64::from_bits(word).is_nan()))
                };
                prop_assert!(!rig.limiter.table.update(key, || 0.0, stored).unwrap(), "{scope:?}");
            }
        }
    }
}

fn per_second(kind: AlgorithmKind, permits: f64) -> [Limit; 1] {
    [(kind, Settings { limit: permits, period_ms: 1000.0, burst: permits, initial: permits })]
}

#[test]
fn a_cost_above_the_limit_never_fits_and_an_infinite_limit_fits_any() {
    for (scope, kind) in
        SCOPES.into_iter().flat_map(|scope| AlgorithmKind::RATES.map(|kind| (scope, kind)))
    {
        for (permits, cost) in [(0.0, 1.0), (0.5, 1.0), (5.0, 6.0)] {
            let wait = Rig::new(scope, &per_second(kind, permits)).wait(None, cost);
            assert_eq!(wait, Some(f64::INFINITY), "{scope:?} {kind:?}");
        }
        let mut unlimited = Rig::new(scope, &per_second(kind, f64::INFINITY));
        assert!((0..5).all(|_| unlimited.take(None, f64::MAX)), "{scope:?} {kind:?}");
    }
}

#[test]
fn tenths_add_up_to_the_limit() {
    // The token bucket does polly-ts-core's arithmetic, rounding and all.
    for kind in [AlgorithmKind::Gcra, AlgorithmKind::FixedWindow, AlgorithmKind::SlidingWindow] {
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &per_second(kind, 3.0));
            assert_eq!((0..40).filter(|_| rig.take(None, 0.1)).count(), 30, "{scope:?} {kind:?}");
        }
    }
}
