//! Opens a table's file, or creates it in such a way that no process ever sees it incomplete.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use super::directory::Directory;
use super::header::{Header, WRITER_SLOTS};
use super::os::{self, Lock};
use super::protocol::failpoint;
use super::{boot, leftovers, opening};

/// An attempt fails only if the file is deleted meanwhile, or if the drafts of other processes that
/// are creating it fill the disk for a moment.
const CREATE_ATTEMPTS: usize = 6;

pub fn open_or_create(directory: &Directory, wanted: &Header) -> io::Result<(File, Header)> {
    let (name, mut failure) = (wanted.file_name(), None);
    for _ in 0..CREATE_ATTEMPTS {
        directory.prepare()?;
        if let Some(opened) = boot::find_table(directory, name)? {
            return Ok(opened);
        }
        if failure.is_some() || leftovers::is_due(directory) {
            leftovers::delete(directory, name)?;
        }
        let mut header = wanted.clone();
        getrandom::fill(&mut header.hash_key)?;
        match create(directory, &header) {
            Ok(()) => boot::keep_one_table(directory, name)?,
            Err(error) if error.kind() == ErrorKind::StorageFull => {
                failure = Some(error);
                std::thread::sleep(Duration::from_micros(getrandom::u64()? % 10_000));
            }
            Err(error) if is_lost_race(&error) => {}
            Err(error) => return Err(error),
        }
    }
    boot::find_table(directory, name)?.ok_or_else(|| failure.unwrap_or_else(deleted_at_once))
}

/// A decision waits for this, so a full disk is not tried again.
pub fn open_or_create_growth(directory: &Directory, wanted: &Header) -> io::Result<(File, Header)> {
    for _ in 0..CREATE_ATTEMPTS {
        if let Some(opened) = opening::open(directory, wanted.file_name())? {
            return Ok(opened);
        }
        match create(directory, wanted) {
            Err(error) if !is_lost_race(&error) => return Err(error),
            _ => {}
        }
    }
    Err(deleted_at_once())
}

fn is_lost_race(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound)
}

fn deleted_at_once() -> io::Error {
    io::Error::other("the file is deleted as fast as it is created")
}

/// Locks a free writer slot and returns its number. The lock lasts until the file is closed.
pub fn take_writer_slot(file: &File) -> io::Result<usize> {
    for writer_slot in 0..WRITER_SLOTS {
        if os::try_lock(file, writer_slot..writer_slot + 1, Lock::Exclusive)? {
            return Ok(writer_slot);
        }
    }
    Err(io::Error::other(format!(
        "{WRITER_SLOTS} threads already share this name, which is the most that a HostScope allows"
    )))
}

/// Writes the whole file under a draft name, then hard-links it to the table's name. The link fails
/// if another process created the table first.
fn create(directory: &Directory, header: &Header) -> io::Result<()> {
    let name = header.file_name();
    let draft = directory.new_draft_path(name)?;
    let mut file = failpoint(os::file_options().create_new(true).open(&draft))?;
    let mut publish = || {
        // `leftovers::delete` skips a locked draft. If it deleted the draft before this lock was
        // taken, the hard link fails with "not found".
        failpoint(os::try_lock(&file, 0..1, Lock::Exclusive))?;
        let bytes = header.file_bytes();
        failpoint(os::reserve(&file, bytes)).map_err(|error| {
            let advice = "free some space, lower maxKeys or choose another directory";
            io::Error::new(error.kind(), format!("cannot reserve {bytes} bytes: {error}; {advice}"))
        })?;
        failpoint(file.write_all(&header.encode()))?;
        failpoint(fs::hard_link(&draft, directory.path_of(name)))
    };
    let outcome = publish();
    // A draft that cannot be deleted now is left to a later `leftovers::delete`.
    let _ = fs::remove_file(&draft);
    outcome
}
