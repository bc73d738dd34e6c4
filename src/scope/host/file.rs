//! Opens a table's file, or creates it so that nobody ever sees it half made.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use super::directory::{Directory, FileName, found};
use super::header::{Header, SEATS, unusable};
use super::os;
use super::protocol::stepped;

/// A round is lost only to a deletion, or to rivals whose drafts filled the disk for a moment.
const ROUNDS: usize = 6;

pub enum Lock {
    Exclusive,
    Shared,
}

/// Opens and checks an existing table, changing nothing in it.
pub fn open(directory: &Directory, name: FileName) -> io::Result<Option<(File, Header)>> {
    let Some(file) = open_plain(&directory.path_of(name))? else { return Ok(None) };
    let header = Header::read(&file)?;
    if header.file_name() != name {
        return Err(unusable("belongs to another name or boot"));
    }
    Ok(Some((file, header)))
}

pub fn open_or_create(directory: &Directory, wanted: &Header) -> io::Result<(File, Header)> {
    let mut failure = io::Error::other("the file is deleted as fast as it is created");
    for _ in 0..ROUNDS {
        directory.prepare()?;
        if let Some(opened) = open(directory, wanted.file_name())? {
            return Ok(opened);
        }
        sweep(directory, wanted.file_name())?;
        match create(directory, wanted) {
            Err(error) if error.kind() == ErrorKind::StorageFull => {
                failure = error;
                std::thread::sleep(Duration::from_micros(getrandom::u64()? % 10_000));
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {}
            other => other?,
        }
    }
    open(directory, wanted.file_name())?.ok_or(failure)
}

/// Locks a free seat for as long as the file stays open.
pub fn take_seat(file: &File) -> io::Result<usize> {
    for seat in 0..SEATS {
        if os::try_lock(file, seat..seat + 1, Lock::Exclusive)? {
            return Ok(seat);
        }
    }
    Err(io::Error::other(format!(
        "{SEATS} threads already share this name, which is the most that a HostScope allows"
    )))
}

fn open_plain(path: &Path) -> io::Result<Option<File>> {
    let Some(metadata) = found(fs::symlink_metadata(path))? else { return Ok(None) };
    check_plain(&metadata)?;
    let Some(file) = found(os::file_options().open(path))? else { return Ok(None) };
    // The path may have been swapped since the first look.
    check_plain(&file.metadata()?)?;
    Ok(Some(file))
}

fn check_plain(metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.is_symlink() {
        Err(unusable("is a symbolic link"))
    } else if !metadata.is_file() {
        Err(unusable("is not a regular file"))
    } else if !os::is_ours(metadata) {
        Err(unusable("belongs to another user"))
    } else {
        Ok(())
    }
}

/// Completes a draft, then links it to the table's name, which fails if a rival was first.
fn create(directory: &Directory, wanted: &Header) -> io::Result<()> {
    let mut header = wanted.clone();
    getrandom::fill(&mut header.hash_key)?;
    let name = header.file_name();
    let draft = directory.path_of(FileName { boot: getrandom::u64()?, draft: true, ..name });
    let mut file = stepped(os::file_options().create_new(true).open(&draft))?;
    let mut publish = || {
        // The lock keeps `sweep` away. If a sweep came first, the link fails as "not found".
        stepped(os::try_lock(&file, 0..1, Lock::Exclusive))?;
        let bytes = header.file_bytes();
        stepped(os::reserve(&file, bytes)).map_err(|error| {
            let advice = "free some space, lower maxKeys or choose another directory";
            io::Error::new(error.kind(), format!("cannot reserve {bytes} bytes: {error}; {advice}"))
        })?;
        stepped(file.write_all(&header.encode()))?;
        stepped(fs::hard_link(&draft, directory.path_of(name)))
    };
    let outcome = publish();
    // A draft that cannot be deleted now is left to a later sweep.
    let _ = fs::remove_file(&draft);
    outcome
}

/// Deletes what nobody holds among the directory's drafts and its tables from earlier boots.
fn sweep(directory: &Directory, creating: FileName) -> io::Result<()> {
    for name in directory.files()? {
        let path = directory.path_of(name);
        let leftover = if name.draft {
            open_plain(&path)
        } else if name.boot != creating.boot {
            open(directory, name).map(|opened| opened.map(|(file, _)| file))
        } else {
            continue;
        };
        let Ok(Some(file)) = leftover else { continue };
        if os::try_lock(&file, 0..SEATS, Lock::Shared)? {
            let _ = fs::remove_file(&path);
        } else if (FileName { boot: creating.boot, ..name }) == creating {
            return Err(io::Error::other(
                "this name is in use under another boot id, so by another machine or sandbox; a \
                 HostScope can only be shared under one kernel",
            ));
        }
    }
    Ok(())
}
