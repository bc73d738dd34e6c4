//! Deletes the files that nobody will use again: drafts, tables of earlier boots, and growths whose
//! first table is gone.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use super::directory::{Directory, FileName};
use super::header::Header;
use super::opening::{is_in_use, open, open_regular_file};
use super::{boot, os};

/// A sweep reads the whole directory. So that creating many tables takes linear time, each sweep
/// stands for one further creation for every this many files, for at most `MAX_SKIP_MS`.
const FILES_PER_SKIP: usize = 8;
const MAX_SKIP_MS: u64 = 1000;

struct Skips {
    left: usize,
    until_ms: u64,
}

thread_local! {
    static SKIPS: RefCell<HashMap<PathBuf, Skips>> = RefCell::default();
}

/// Whether the creation of a table should sweep the directory first. Call it once for each.
pub fn is_due(directory: &Directory) -> bool {
    let skipped = SKIPS.try_with(|all| {
        let mut all = all.borrow_mut();
        all.retain(|_, skips| skips.left > 0 && os::coarse_ms() < skips.until_ms);
        all.get_mut(&directory.path).map(|skips| skips.left -= 1)
    });
    !matches!(skipped, Ok(Some(())))
}

/// Leaves any file that is in use. Fails if one of those has the name that is being created.
pub fn delete(directory: &Directory, creating: FileName) -> io::Result<()> {
    let (names, mut growths, mut has_other_kernel) = (directory.files()?, Vec::new(), false);
    for &name in &names {
        let file = if name.draft {
            let Ok(Some(draft)) = open_regular_file(&directory.path_of(name)) else { continue };
            draft
        } else if name.boot == creating.boot && name.boot != boot::UNKNOWN {
            continue;
        } else {
            let Ok(Some((file, header))) = open(directory, name) else { continue };
            if header.is_growth {
                growths.push(header);
                continue;
            }
            if boot::is_current(creating.boot, &file, &header)? {
                continue;
            }
            file
        };
        if !is_in_use(&file)? {
            let _ = directory.delete(name);
        } else if (FileName { boot: creating.boot, ..name }) == creating {
            return Err(io::Error::other(
                "this name is in use under another boot id, so by another machine or sandbox; a \
                 HostScope can only be shared under one kernel",
            ));
        } else {
            has_other_kernel |= !name.draft;
        }
    }
    for growth in growths.iter().filter(|growth| is_orphan(directory, growth)) {
        let _ = directory.delete(growth.file_name());
    }
    if !has_other_kernel {
        let skips =
            Skips { left: names.len() / FILES_PER_SKIP, until_ms: os::coarse_ms() + MAX_SKIP_MS };
        let _ = SKIPS.try_with(|all| all.borrow_mut().insert(directory.path.clone(), skips));
    }
    Ok(())
}

fn is_orphan(directory: &Directory, growth: &Header) -> bool {
    let first = open(directory, FileName::table(&growth.scope, &growth.item, growth.boot));
    first.is_ok_and(|first| first.is_none_or(|(_, first)| first.hash_key != growth.hash_key))
}
