//! Reboots, and processes that cannot read the boot id.

use std::fs::File;
use std::time::SystemTime;

use super::*;
use crate::state::host::boot::UNKNOWN;

fn join(directory: &Path, boot: u64, max_keys: usize) -> HostTable {
    HostScope { boot, ..small_scope_in(directory) }.table("item", &shape(max_keys)).unwrap()
}

/// Counts a key of the first table and one of the growth, and returns the latter's count.
fn count_both(directory: &Path, boot: u64) -> u64 {
    join(directory, boot, 1);
    let mut table = join(directory, boot, 2);
    let counts = [0, 1].map(|key| count(&mut table, Some(key), 0.0, NEVER).unwrap());
    assert_eq!(counts[0], counts[1]);
    counts[1]
}

/// Dates every file before the machine's start, and waits until none is locked.
fn reboot(directory: &Path) {
    for path in files_in(directory) {
        let file = File::open(path).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        // A child that another test is starting holds a copy of each descriptor until it execs.
        eventually(|| !crate::state::host::opening::is_in_use(&file).unwrap());
    }
}

#[test]
fn processes_with_and_without_the_boot_id_share_a_table_until_a_reboot() {
    for (before, after) in [
        ([UNKNOWN, 1], [UNKNOWN, 2]),
        ([1, UNKNOWN], [2, UNKNOWN]),
        ([1, 1], [UNKNOWN; 2]),
        ([UNKNOWN; 2], [2, 2]),
    ] {
        let directory = TempDir::new().unwrap();
        let directory = directory.path();
        for boots in [before, after] {
            assert_eq!(boots.map(|boot| count_both(directory, boot)), [1, 2], "{boots:?}");
            assert_eq!(files_in(directory).len(), 2, "one first table and one growth");
            for boot in boots {
                let scope = HostScope { boot, ..scope_in(directory) };
                assert_eq!(scope.list().unwrap().len(), 1);
                assert!(scope.shape_of("item").unwrap().is_some());
            }
            reboot(directory);
        }
    }
}

#[test]
fn a_table_in_use_is_of_this_boot_whatever_its_date() {
    let directory = TempDir::new().unwrap();
    let mut table = join(directory.path(), 1, 1);
    count(&mut table, None, 0.0, NEVER).unwrap();
    let file = File::open(&files_in(directory.path())[0]).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(look(&mut join(directory.path(), UNKNOWN, 1), None), Some(1));
}

#[test]
fn creators_with_and_without_the_boot_id_end_up_with_one_table() {
    for _ in 0..50 {
        let (directory, start) = (TempDir::new().unwrap(), std::sync::Barrier::new(2));
        std::thread::scope(|threads| {
            for boot in [1, UNKNOWN] {
                let (directory, start) = (directory.path(), &start);
                threads.spawn(move || {
                    start.wait();
                    join(directory, boot, 1);
                });
            }
        });
        assert_eq!(files_in(directory.path()).len(), 1);
    }
}
