use std::sync::Barrier;
use std::thread::scope;

use super::*;
use crate::state::any_scope::AnyScope;

const THREADS: u16 = 4;

/// A table of counters that span two cache lines. Its control record is one word.
fn counters(name: &str, max_keys: usize) -> ProcessTable {
    let shape = Shape { kind: "counter".into(), control_words: 1, record_words: 9, max_keys };
    ProcessScope::open(name).table("counters", &shape).unwrap()
}

/// Adds 1 to every word of the record, unless the control word is set. Returns the count so far.
fn count(table: &mut ProcessTable, key: Key, now: f64, idle_at: f64) -> Result<u64, ScopeError> {
    table.update(
        key,
        || now,
        |entry| {
            let before = entry.record[0];
            assert!(entry.record.iter().all(|&word| word == before), "a torn record");
            if entry.control[0] != 0 {
                return (Change::Discard, before);
            }
            entry.record.fill(before + 1);
            (Change::Store { idle_at }, before + 1)
        },
    )
}

fn total(table: &mut ProcessTable) -> u64 {
    let mut total = 0;
    table.visit(|record| total += record[0]).unwrap();
    total
}

/// Runs `work` on several threads at once, and adds up the results.
fn on_threads(table: &ProcessTable, work: impl Fn(u16, &mut ProcessTable) -> u64 + Sync) -> u64 {
    let (start, work) = (&Barrier::new(THREADS.into()), &work);
    scope(|scope| {
        let spawn = |thread| {
            let mut table = table.clone();
            scope.spawn(move || {
                start.wait();
                work(thread, &mut table)
            })
        };
        let threads: Vec<_> = (0..THREADS).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

#[test]
fn threads_lose_no_count_while_the_table_grows() {
    let mut table = counters("growing", 10_000);
    on_threads(&table, |_, table| {
        for key in 0..3000 {
            for key in [Some(&[key][..]), Some(&[0]), None] {
                count(table, key, 0.0, 1.0).unwrap();
            }
        }
        0
    });
    assert_eq!(total(&mut table), u64::from(THREADS) * 6000);
    assert_eq!(count(&mut table, None, 0.0, 1.0).unwrap(), u64::from(THREADS) * 3000 + 1);
}

#[test]
fn threads_together_get_exactly_max_keys() {
    let table = counters("full", 1500);
    for now in [0.0, 10.0] {
        let admitted = on_threads(&table, |thread, table| {
            let mut admit = |key| count(table, Some(&[now as u16, thread, key]), now, now + 10.0);
            (0..1000).filter(|&key| admit(key).is_ok()).count() as u64
        });
        assert_eq!(admitted, 1500);
    }
}

#[test]
fn a_full_table_reuses_a_slot_whose_idle_time_has_moved_earlier() {
    let mut table = counters("refund", 40);
    for key in 0..40 {
        count(&mut table, Some(&[key]), 0.0, 100.0 + f64::from(key)).unwrap();
    }
    assert!(count(&mut table, Some(&[99]), 5.0, 200.0).is_err());
    assert_eq!(count(&mut table, Some(&[30]), 5.0, 5.0).unwrap(), 2);
    assert_eq!(count(&mut table, Some(&[99]), 5.0, 200.0).unwrap(), 1);
}

#[test]
fn no_step_uses_the_old_control_record_once_it_has_changed() {
    on_threads(&counters("pausing", 100), |thread, table| {
        for round in 0..300 {
            if thread > 0 {
                (0..20).for_each(|key| drop(count(table, Some(&[key]), 0.0, 1.0)));
                continue;
            }
            table.update_control(|| 0.0, |control, _| control[0] = 1).unwrap();
            if round % 2 == 0 {
                table.clear().unwrap();
            }
            let before = if round % 2 == 0 { 0 } else { total(table) };
            std::thread::yield_now();
            assert_eq!(total(table), before);
            table.update_control(|| 0.0, |control, _| control[0] = 0).unwrap();
        }
        0
    });
}

#[test]
fn a_version_lasts_until_its_own_record_could_have_changed() {
    let (mut table, mut other) = (counters("versions", 2), counters("versions", 2));
    let changes: [fn(&mut ProcessTable); 5] = [
        |other| drop(count(other, Some(&[1]), 0.0, 1.0)),
        |other| other.update_control(|| 0.0, |_, _| {}).unwrap(),
        // Another key takes the slot.
        |other| drop(count(other, Some(&[3]), 1.0, 0.0)),
        |other| other.clear().unwrap(),
        |_| ProcessScope::open("versions").remove(),
    ];
    for change in changes {
        // The first store of the record without a key outdates every version, and later ones none.
        count(&mut other, None, 0.0, 9.0).unwrap();
        count(&mut table, Some(&[1]), 0.0, 1.0).unwrap();
        let seen = table.record_version();
        count(&mut other, Some(&[2]), 0.0, 9.0).unwrap();
        count(&mut other, None, 0.0, 9.0).unwrap();
        assert!(table.is_current(seen) && !table.is_current(RecordVersion::default()));
        change(&mut other);
        assert!(!table.is_current(seen));
    }
}

#[test]
fn the_version_of_an_unused_keyless_record_follows_the_control_record() {
    let (mut table, mut other) = (counters("watched", 2), counters("watched", 2));
    let changes: [fn(&mut ProcessTable); 2] = [
        |other| other.update_control(|| 0.0, |_, _| {}).unwrap(),
        |other| drop(count(other, None, 0.0, 1.0)),
    ];
    for change in changes {
        table.update(None, || 0.0, |_| (Change::Discard, ())).unwrap();
        let seen = table.record_version();
        count(&mut other, Some(&[1]), 0.0, 9.0).unwrap();
        assert!(table.is_current(seen));
        change(&mut other);
        assert!(!table.is_current(seen));
    }
}

#[test]
fn a_step_that_stores_no_new_record_runs_beside_other_readers() {
    let mut table = counters("readers", 2);
    count(&mut table, Some(&[1]), 0.0, 1.0).unwrap();
    let shared = table.shared.clone();
    for (key, change) in [([1], Change::Store { idle_at: 2.0 }), ([2], Change::Discard)] {
        let can_read =
            || scope(|scope| scope.spawn(|| shared.table.try_read().is_ok()).join().unwrap());
        assert!(table.update(Some(&key), || 0.0, |_| (change, can_read())).unwrap());
    }
}

#[test]
fn a_sharer_that_only_found_the_table_creates_it_again_with_the_same_shape() {
    let mut creator = counters("found", 4);
    let scope = AnyScope::Process(ProcessScope::open("found"));
    let mut finder = scope.existing_table("counters").unwrap().unwrap();
    scope.remove().unwrap();
    finder.update(None, || 0.0, |_| (Change::Discard, ())).unwrap();
    let counts = [(); 2].map(|()| count(&mut creator, Some(&[1]), 0.0, 1.0).unwrap());
    assert_eq!(counts, [1, 2]);
}
