//! One suite, which every in-memory scope must pass.

mod controls;
mod naive;
mod promises;
mod rig;
mod turns;

use proptest::prelude::*;
use proptest::sample::select;

use crate::core::limiter::{AlgorithmKind, Caller, LimitStatus, Settings, Shortfall};
use crate::state::table::Key;
use rig::Rig;

type Limit = (AlgorithmKind, Settings);

const KEYS: [Key; 4] = [None, Some(&[]), Some(&[1]), Some(&[2])];

/// A whole number of permits, of which 3 always fit.
fn settings(kind: AlgorithmKind) -> impl Strategy<Value = Settings> {
    (1..8u32, 10..200u32, 3..8u32).prop_map(move |(rate, period_ms, burst)| {
        let limit = if kind.is_window() { burst } else { rate };
        let [limit, period_ms, burst] = [limit, period_ms, burst].map(f64::from);
        Settings { limit, period_ms, burst, initial: burst }
    })
}

fn limit() -> impl Strategy<Value = Limit> {
    select(&AlgorithmKind::RATES).prop_flat_map(|kind| (Just(kind), settings(kind)))
}

fn limits() -> impl Strategy<Value = Vec<Limit>> {
    prop::collection::vec(limit(), 1..4)
}

fn key() -> impl Strategy<Value = Key<'static>> {
    select(&KEYS)
}

fn cost() -> impl Strategy<Value = f64> {
    (1..=3u32).prop_map(f64::from)
}

/// In quarters of a millisecond, which floats hold exactly. Mostly bursts, with some idle spells.
fn gap_ms() -> impl Strategy<Value = f64> {
    prop_oneof![4 => Just(0), 4 => 0..80, 1 => 0..1200].prop_map(|gap| f64::from(gap) / 4.0)
}

/// Calls, each as the time before it and its cost.
fn history() -> impl Strategy<Value = Vec<(f64, f64)>> {
    prop::collection::vec((gap_ms(), cost()), 0..20)
}
