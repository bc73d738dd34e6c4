//! Pausing, correcting, resetting and changing the settings.

use super::naive::{Call, fits};
use super::rig::{SCOPES, SHARED_SCOPES};
use super::*;

/// A limit, and other settings for it.
fn change() -> impl Strategy<Value = (Limit, Settings)> {
    limit().prop_flat_map(|limit| (Just(limit), settings(limit.0)))
}

proptest! {
    #![proptest_config(crate::core::seeded::config())]

    #[test]
    fn a_pause_ends_on_time_with_no_more_than_idling_earns(
        limits in limits(),
        key in key(),
        history in history(),
        every_key: bool,
        ms in (1..500u32).prop_map(f64::from),
    ) {
        for scope in SCOPES {
            let [mut rig, mut idler] = [(); 2].map(|()| Rig::new(scope, &limits).replay(key, &history));
            let paused = key.filter(|_| !every_key);
            rig.pause(paused, ms);
            rig.pause(paused, 0.5);
            rig.now += ms - 0.25;
            prop_assert_eq!(rig.wait(key, 0.0), Some(1.0), "{:?}", scope);
            prop_assert_eq!(rig.take(Some(&[9]), 1.0), paused.is_some(), "{:?}", scope);
            rig.now += 0.25;
            idler.now += ms;
            prop_assert_eq!(rig.drain(key), idler.drain(key), "{:?}", scope);
        }
    }

    #[test]
    fn a_correction_counts_in_full_but_a_refund_stops_at_the_quota(
        limit in limit(),
        key in key(),
        cost in cost(),
        correction in (-9..9).prop_map(f64::from),
    ) {
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &[limit]);
            prop_assert!(rig.take(key, cost));
            rig.adjust(key, &[correction]);
            let left = (limit.1.burst - cost - correction).clamp(0.0, limit.1.burst);
            prop_assert_eq!(rig.drain(key), left, "{:?}", scope);
        }
    }

    #[test]
    fn a_reset_forgives_one_key_or_all(limits in limits(), target in key()) {
        let quota = limits.iter().map(|limit| limit.1.burst).fold(f64::INFINITY, f64::min);
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &limits);
            for key in KEYS {
                rig.drain(key);
            }
            rig.pause(target, 1000.0);
            rig.reset(target);
            let expected = KEYS.map(|key| if target.is_none() || key == target { quota } else { 0.0 });
            prop_assert_eq!(KEYS.map(|key| rig.drain(key)), expected, "{:?}", scope);
        }
    }

    #[test]
    fn new_settings_give_no_free_burst_and_then_apply(
        ((kind, old), new) in change(),
        key in key(),
        history in history(),
        gap_ms in gap_ms(),
    ) {
        for scope in SCOPES {
            let mut rig = Rig::new(scope, &[(kind, old)]).replay(key, &history);
            let granted = rig.drain(key);
            let log = [Call { at: rig.now, granted, spent: granted }];
            rig.now += gap_ms;
            let saved = rig.peek(key)[0].remaining;
            rig.configure(new);
            let burst = rig.drain(key);
            if !kind.is_window() {
                prop_assert_eq!(burst, saved.min(new.burst), "{:?}", scope);
            } else if kind == AlgorithmKind::SlidingWindow && burst > 0.0 {
                // A permit counts for at least the shorter of the two windows.
                let shorter = Settings { period_ms: old.period_ms.min(new.period_ms), ..new };
                prop_assert_ne!(fits((kind, shorter), &log, burst, rig.now), Some(false));
            } else if new.period_ms >= old.period_ms {
                prop_assert!(burst <= (saved + new.limit - old.limit).max(0.0), "{scope:?}");
            }
            rig.configure(new);
            prop_assert_eq!(rig.drain(key), 0.0, "{:?}", scope);

            let mut born_so = Rig::new(scope, &[(kind, new)]);
            let waits = [&mut rig, &mut born_so].map(|rig| {
                rig.now += 10_000.0;
                (rig.drain(key), rig.wait(key, 3.0))
            });
            prop_assert_eq!(waits[0], waits[1], "{:?}", scope);
        }
    }

    #[test]
    fn a_change_reaches_the_sharers_that_were_constructed_alike(((kind, old), new) in change()) {
        for scope in SHARED_SCOPES {
            let mut rig = Rig::new(scope, &[(kind, old)]);
            rig.drain(None);
            let deployed = Settings { period_ms: 777.0, ..old };
            let [mut alike, mut other] = [old, deployed].map(|own| rig.sharer(&[(kind, own)]));
            prop_assert!(!alike.take(None, 1.0) && !other.take(None, 1.0), "joining refilled it");
            rig.configure(new);
            prop_assert_eq!(alike.limiter.settings(None, || 0.0).unwrap(), [new]);
            prop_assert_eq!(other.limiter.settings(None, || 0.0).unwrap(), [deployed]);
            rig.pause(None, 50.0);
            prop_assert_eq!([alike, other].map(|mut rig| rig.wait(KEYS[1], 1.0)), [Some(50.0); 2]);
        }
    }
}

#[test]
fn a_shortened_sliding_window_still_counts_the_latest_permits() {
    let minute = Settings { limit: 5.0, period_ms: 60_000.0, burst: 5.0, initial: 5.0 };
    for scope in SCOPES {
        let mut rig = Rig::new(scope, &[(AlgorithmKind::SlidingWindow, minute)]);
        rig.now += 5000.0;
        assert_eq!(rig.drain(None), 5.0);
        rig.configure(Settings { period_ms: 1000.0, ..minute });
        assert_eq!(rig.wait(None, 1.0), Some(1100.0), "{scope:?}");
    }
}
