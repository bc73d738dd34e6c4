use std::collections::HashMap;

use bytemuck::cast_slice;
use proptest::prelude::*;

use super::*;
use crate::state::any::AnyTable;
use crate::state::process::ProcessScope;

fn shape(max_keys: usize) -> Shape {
    Shape { kind: "counter".into(), control_words: 0, record_words: 1, max_keys }
}

fn table(max_keys: usize) -> LocalTable {
    LocalTable::new(&shape(max_keys))
}

/// Returns the key's count so far.
fn count(table: &mut impl Table, key: u32, now: f64, idle_at: f64) -> Result<u64, ScopeError> {
    table.update(
        Some(cast_slice(&[key])),
        || now,
        |entry| {
            entry.record[0] += 1;
            (Change::Store { idle_at }, entry.record[0] - 1)
        },
    )
}

#[test]
fn its_size_follows_the_live_keys() {
    let mut table = table(1_000_000);
    for key in 0..50_000 {
        count(&mut table, key, key.into(), f64::from(key) + 100.0).unwrap();
    }
    assert!(table.keys.slots() < 200, "{} slots for 100 live keys", table.keys.slots());
}

#[test]
fn it_knows_the_latest_idle_time_without_reading_every_record() {
    let (mut table, reads) = (table(9), std::cell::Cell::new(0));
    // Under these settings a record is idle at ten times its count.
    let latest = |table: &mut LocalTable| {
        table.latest_idle_at(0.0, |entry| {
            reads.set(reads.get() + 1);
            entry.record[0] as f64 * 10.0
        })
    };
    assert_eq!(latest(&mut table), f64::NEG_INFINITY);
    for (key, idle_at) in [(1, 5.0), (2, 7.0), (2, 90.0), (3, 8.0)] {
        count(&mut table, key, 0.0, idle_at).unwrap();
    }
    assert_eq!((latest(&mut table), reads.get()), (90.0, 0));
    count(&mut table, 2, 0.0, 30.0).unwrap();
    assert_eq!((latest(&mut table), latest(&mut table), reads.get()), (30.0, 30.0, 3));
    table.update_control(|| 0.0, |_, _| {}).unwrap();
    assert_eq!((latest(&mut table), reads.get()), (30.0, 6));
}

proptest! {
    #![proptest_config(crate::core::seeded::config())]

    #[test]
    fn it_keeps_every_live_key_and_is_full_only_with_no_idle_one(
        max_keys in 0..40usize,
        is_shared: bool,
        steps in prop::collection::vec((0..80u32, 0..3u32, 1..120u32), 0..400),
    ) {
        let scope = ProcessScope::open("live keys");
        scope.remove();
        let mut table = match is_shared {
            true => AnyTable::Process(scope.table("counters", &shape(max_keys)).unwrap()),
            false => AnyTable::Local(table(max_keys)),
        };
        let (mut live, mut now) = (HashMap::new(), 0.0);
        for (key, elapsed, lifetime) in steps {
            now += f64::from(elapsed);
            live.retain(|_, &mut (idle_at, _)| idle_at > now);
            let idle_at = now + f64::from(lifetime);
            match count(&mut table, key, now, idle_at) {
                Ok(before) => {
                    let known = live.insert(key, (idle_at, before + 1));
                    prop_assert!(known.is_none_or(|(_, count)| count == before));
                    prop_assert!(live.len() <= max_keys);
                }
                Err(ScopeError::Full { retry_after_ms, .. }) => {
                    prop_assert!(live.len() == max_keys && !live.contains_key(&key));
                    prop_assert!(retry_after_ms > 0.0);
                    prop_assert!(live.values().all(|&(idle_at, _)| now + retry_after_ms <= idle_at));
                }
                Err(other) => prop_assert!(false, "{other}"),
            }
        }
    }
}
