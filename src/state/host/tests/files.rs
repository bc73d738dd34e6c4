//! Files that are not what they should be, and names that are not what they look like.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::time::Duration;

use super::child::{Child, report, wait_for_release};
use super::*;
use crate::state::host::directory::Directory;
use crate::state::host::header::HEADER_BYTES;
use crate::state::table::SharedTable;

/// The path of a table that holds a count and that nobody has open.
fn closed_table(directory: &Path) -> PathBuf {
    count(&mut table_in(directory, 4), None, 0.0, NEVER).unwrap();
    files_in(directory).remove(0)
}

fn refusal(directory: &Path) -> String {
    scope_in(directory).table("item", &shape(4)).map(drop).unwrap_err().to_string()
}

#[test]
fn an_unusable_file_is_named_and_left_untouched() {
    type Spoil = fn(&mut Vec<u8>);
    let cases: [(Spoil, &str); 8] = [
        (|bytes| bytes.clear(), "is not a polly-native table"),
        (|bytes| *bytes = b"somebody's notes".repeat(999), "is not a polly-native table"),
        (|bytes| bytes.truncate(100), "is truncated"),
        (|bytes| bytes.truncate(HEADER_BYTES + 8), "is truncated: it has 4104 bytes"),
        (|bytes| bytes.push(0), "is damaged: it has"),
        (|bytes| bytes[40] ^= 1, "has a damaged header"),
        (|bytes| bytes[48..96].fill(0xff), "has a damaged header"),
        (|bytes| bytes[16] = 3, "has the newer format 3"),
    ];
    for (spoil, expected) in cases {
        let directory = TempDir::new().unwrap();
        let path = closed_table(directory.path());
        let mut bytes = fs::read(&path).unwrap();
        spoil(&mut bytes);
        fs::write(&path, &bytes).unwrap();

        let message = refusal(directory.path());
        assert!(message.starts_with(path.to_str().unwrap()), "{message}");
        assert!(message.contains(expected), "{message}");
        assert!(fs::read(&path).unwrap() == bytes);
        assert_eq!(files_in(directory.path()), [path]);

        scope_in(directory.path()).remove().unwrap();
        assert_eq!(look(&mut table_in(directory.path(), 4), None), None);
    }
}

#[test]
fn a_link_is_not_followed_even_to_a_good_table() {
    let (directory, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (path, target) = (closed_table(directory.path()), elsewhere.path().join("target"));
    fs::rename(&path, &target).unwrap();
    symlink(&target, &path).unwrap();
    let bytes = fs::read(&target).unwrap();
    assert!(refusal(directory.path()).contains("is a symbolic link"));
    assert!(fs::read(&target).unwrap() == bytes);

    fs::remove_file(&target).unwrap();
    assert!(refusal(directory.path()).contains("is a symbolic link"));
    assert!(path.is_symlink() && !target.exists());

    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    assert!(refusal(directory.path()).contains("is not a regular file"));
}

#[test]
fn another_names_table_is_not_taken_for_ours() {
    let (directory, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    scope_in(elsewhere.path()).table("other", &shape(4)).unwrap();
    fs::copy(&files_in(elsewhere.path())[0], closed_table(directory.path())).unwrap();
    assert!(refusal(directory.path()).contains("belongs to another name"));
}

#[test]
fn a_default_directory_that_others_could_use_is_refused() {
    let parent = TempDir::new().unwrap();
    let prepare = |name| Directory { path: parent.path().join(name), is_default: true }.prepare();
    prepare("own").unwrap();
    symlink(parent.path().join("own"), parent.path().join("link")).unwrap();
    assert!(prepare("link").unwrap_err().to_string().contains("must be a real directory"));
    fs::set_permissions(parent.path().join("own"), Permissions::from_mode(0o770)).unwrap();
    assert!(prepare("own").unwrap_err().to_string().contains("with mode 700"));
}

#[test]
fn garbage_in_the_body_gives_answers_or_says_that_the_file_is_damaged() {
    let limits = AlgorithmKind::RATES.map(|kind| per_second(kind, 3.0));
    let directory = TempDir::new().unwrap();
    let join = || limiter_in(&scope_in(directory.path()), &limits, 12, 0.0);
    let work = |limiter: &mut Limiter<HostTable>, key: u16| {
        let (now, spelling) = (f64::from(key) * 100.0, [key]);
        let (key, clock) = ((key > 0).then_some(&spelling[..]), || now);
        [
            limiter
                .take(key, &[1.0; 4], Caller::Direct, &mut [LimitStatus::default(); 4], clock)
                .map(drop),
            limiter.serve(key, crate::core::limiter::Ask::now(None, &[1.0; 5]), clock).map(drop),
            limiter.adjust(key, &[-0.5; 4], clock),
            limiter.pause(key, 1.0, clock),
            limiter.configure(|settings| settings[0].limit = now, clock),
        ]
    };
    let mut limiter = join().unwrap();
    assert!((0..12).flat_map(|key| work(&mut limiter, key)).all(|outcome| outcome.is_ok()));
    drop(limiter);
    let path = files_in(directory.path()).remove(0);
    let good = words_of(&fs::read(&path).unwrap()[HEADER_BYTES..]);
    // Most of the file is spares that nobody reads.
    let used: Vec<_> = (0..good.len()).filter(|&at| good[at] != 0).collect();
    let file = File::options().write(true).open(&path).unwrap();

    let (mut answers, mut complaints) = (0, 0);
    for seed in 0..300 {
        let (mut random, mut words) = (fastrand::Rng::with_seed(seed), good.clone());
        for _ in 0..1 << random.u8(..11) {
            let at = (used[random.usize(..used.len())] + random.usize(..2)).min(good.len() - 1);
            let (any, index, flipped) = (random.u64(..), random.u64(..14), 1 << random.u8(..64));
            let choices = [any, index, words[at] ^ flipped, u64::MAX, NEVER.to_bits()];
            words[at] = choices[random.usize(..choices.len())];
        }
        // Damage comes before the join or after it.
        let early = random.bool().then(|| {
            file.write_all_at(bytemuck::cast_slice(&good), HEADER_BYTES as u64).unwrap();
            join()
        });
        file.write_all_at(bytemuck::cast_slice(&words), HEADER_BYTES as u64).unwrap();
        let outcomes = match early.unwrap_or_else(join) {
            Ok(mut limiter) => {
                let mut outcomes: Vec<_> =
                    (0..20).flat_map(|key| work(&mut limiter, key)).collect();
                outcomes.extend([limiter.table.visit(|_| {}), limiter.reset(None, || 0.0)]);
                outcomes
            }
            Err(error) => vec![Err(error)],
        };
        for outcome in outcomes {
            match outcome {
                Ok(()) | Err(ScopeError::Full { .. }) => answers += 1,
                Err(error) if error.to_string().contains("the file is damaged") => complaints += 1,
                Err(error) => panic!("seed {seed}: {error}"),
            }
        }
    }
    assert!(answers > 0 && complaints > 0);
}

#[test]
fn any_name_stays_a_name() {
    let parent = TempDir::new().unwrap();
    let (directory, longest) = (parent.path().join("scope"), "é".repeat(512));
    let mut names =
        ["", ".", "..", "../up", "a/b", "a\\b", "a\0b", "A", "a", "CON", "-\n", &longest];
    names.sort_unstable();
    for scope_name in names {
        let scope = HostScope::open(scope_name, Some(&directory)).unwrap();
        for item in names {
            let mut table = scope.table(item, &shape(1)).unwrap();
            assert_eq!(count(&mut table, None, 0.0, NEVER).unwrap(), 1);
        }
        assert_eq!(scope.list().unwrap(), names.map(|name| (name.into(), "counter".into())));
    }
    assert_eq!(files_in(parent.path()), std::slice::from_ref(&directory));
    HostScope::open("a", Some(&directory)).unwrap().remove().unwrap();
    assert_eq!(files_in(&directory).len(), names.len() * (names.len() - 1));
}

#[test]
fn what_is_past_a_limit_is_refused_before_a_file_is_made() {
    let directory = TempDir::new().unwrap();
    let scope = scope_in(directory.path());
    let refusal = |item: &str, keys| scope.table(item, &shape(keys)).err().unwrap().to_string();
    assert!(refusal(&"x".repeat(1025), 1).contains("at most 1024 bytes, not 1025"));
    assert!(refusal("item", 8_000_001).contains("maxKeys must be 1 to 8000000"));
    assert!(files_in(directory.path()).is_empty());
}

#[test]
fn a_file_is_private_and_its_space_is_reserved() {
    let parent = TempDir::new().unwrap();
    let directory = parent.path().join("made/for/it");
    table_in(&directory, 10_000);
    let file = fs::metadata(&files_in(&directory)[0]).unwrap();
    assert_eq!(file.mode() & 0o777, 0o600);
    assert_eq!(fs::metadata(&directory).unwrap().mode() & 0o777, 0o700);
    assert!(file.blocks() * 512 >= file.len());
}

#[test]
fn users_of_an_unlinked_file_rejoin_within_a_second() {
    let parent = TempDir::new().unwrap();
    let directories = ["file", "directory", "replaced"].map(|name| parent.path().join(name));
    let mut tables = directories.each_ref().map(|directory| table_in(directory, 4));
    for table in &mut tables {
        count(table, None, 0.0, NEVER).unwrap();
    }
    let paths = directories.each_ref().map(|directory| files_in(directory).remove(0));
    fs::remove_file(&paths[0]).unwrap();
    fs::remove_dir_all(&directories[1]).unwrap();
    fs::remove_file(&paths[2]).unwrap();
    fs::write(&paths[2], "something else").unwrap();
    // The real clock is under test, and a busy machine only lengthens the sleep.
    std::thread::sleep(Duration::from_secs(1));

    assert!(tables.iter_mut().all(|table| !table.is_current(table.record_version())));
    for (table, directory) in tables.iter_mut().zip(&directories).take(2) {
        assert_eq!(count(table, None, 0.0, NEVER).unwrap(), 1);
        let newcomer = || count(&mut table_in(directory, 4), None, 0.0, NEVER).unwrap();
        assert_eq!(std::thread::scope(|threads| threads.spawn(newcomer).join().unwrap()), 2);
    }
    for _ in 0..2 {
        let error = count(&mut tables[2], None, 0.0, NEVER).unwrap_err();
        assert!(error.to_string().contains("is not a polly-native table"));
    }
}

#[test]
fn a_name_keeps_its_kind() {
    let (directory, mut table) = new_table(1);
    count(&mut table, Some(1), 0.0, NEVER).unwrap();
    let scope = scope_in(directory.path());
    // With this thread attached, and then from the file alone.
    for attached in [Some(table), None] {
        let refusal = |shape| scope.table("item", &shape).err().unwrap().to_string();
        assert_eq!(
            refusal(Shape { kind: "gauge".into(), ..shape(1) }),
            "the name \"item\" is already used for counter in this scope, so it cannot be gauge"
        );
        assert!(refusal(Shape { record_words: 4, ..shape(1) }).contains("counter of 2+3 words"));
        drop(attached);
    }
    assert_eq!(scope.shape_of("item").unwrap().unwrap().kind, "counter");
    assert!(scope.shape_of("other").unwrap().is_none());
}

const RACE_BUDGET: u16 = 20_000;

pub fn race(directory: &Path) {
    wait_for_release();
    let limits = [per_second(AlgorithmKind::SlidingWindow, RACE_BUDGET.into())];
    let mut limiter = limiter_in(&scope_in(directory), &limits, 4, 0.0).unwrap();
    let mut take = || limiter.take(Some(&[7]), &[1.0], Caller::Direct, &mut [], || 0.0).unwrap();
    report((0..=RACE_BUDGET).take_while(|_| take().is_none()).count() as u16);
}

#[test]
fn eight_processes_that_create_one_name_share_exactly_one_budget() {
    let directory = TempDir::new().unwrap();
    let race = |processes| {
        let start = |_| Child::start("race", directory.path(), None);
        let mut children: Vec<_> = (0..processes).map(start).collect();
        children.iter_mut().for_each(Child::release);
        children.into_iter().flat_map(Child::finish).map(u32::from).sum::<u32>()
    };
    assert_eq!(race(8), RACE_BUDGET.into());
    assert_eq!(race(1), 0, "a ninth finds it drained");
    assert_eq!(files_in(directory.path()).len(), 1);
}

#[test]
fn a_reboot_starts_afresh_but_another_live_kernel_is_an_error() {
    let directory = TempDir::new().unwrap();
    let before = HostScope { boot: 1, ..scope_in(directory.path()) };
    let mut old_table = before.table("item", &shape(4)).unwrap();
    count(&mut old_table, None, 0.0, NEVER).unwrap();
    assert!(refusal(directory.path()).contains("in use under another boot id"));
    assert_eq!(count(&mut old_table, None, 0.0, NEVER).unwrap(), 2);

    drop(old_table);
    let after = scope_in(directory.path());
    assert!(after.list().unwrap().is_empty());
    // A child that another test is starting holds a copy of the descriptor until it execs.
    eventually(|| after.table("item", &shape(4)).is_ok());
    assert_eq!(look(&mut table_in(directory.path(), 4), None), None);
    assert_eq!(files_in(directory.path()).len(), 1);
}
