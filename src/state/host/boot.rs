//! Tells this boot's tables from those of earlier boots, whose times mean nothing now.
//!
//! A table's name has a digest of the boot id. A process that cannot read the id joins a table of any
//! boot id that is in use or was written since the machine started, and otherwise creates one under
//! `UNKNOWN`. A process that can read the id joins such a table too, so both kinds share one.

use std::fs::File;
use std::io;

use super::directory::{Directory, FileName, digest};
use super::header::Header;
use super::opening::{is_in_use, open};
use super::os;

pub const UNKNOWN: u64 = 0;

pub fn current() -> u64 {
    os::boot_id().map_or(UNKNOWN, digest)
}

/// Whether a first table is of this boot, in the view of a process whose boot is `own`.
pub fn is_current(own: u64, file: &File, header: &Header) -> io::Result<bool> {
    if own != UNKNOWN && header.boot != UNKNOWN {
        return Ok(header.boot == own);
    }
    let age = file.metadata()?.modified()?.elapsed().unwrap_or_default();
    Ok(age <= os::uptime() || is_in_use(file)?)
}

/// This boot's first table for a name, whose `boot` is the caller's own.
pub fn find_table(directory: &Directory, name: FileName) -> io::Result<Option<(File, Header)>> {
    if let Some(table) = find_with_boot_id(directory, name)? {
        return Ok(Some(table));
    }
    let unknown = FileName { boot: UNKNOWN, ..name };
    let Some((file, header)) = open(directory, unknown)? else { return Ok(None) };
    if is_current(name.boot, &file, &header)? {
        return Ok(Some((file, header)));
    }
    // Every boot has this one name, so another process may have replaced the file already.
    if os::is_same_file(&file, &directory.path_of(unknown)).unwrap_or(false) {
        directory.delete(unknown)?;
    }
    Ok(None)
}

/// Call after creating a table. If processes with and without the boot id have each created one, at
/// least one of them sees both here. Sharers of the deleted table move to the other.
pub fn keep_one_table(directory: &Directory, name: FileName) -> io::Result<()> {
    if name.boot != UNKNOWN || find_with_boot_id(directory, name)?.is_some() {
        directory.delete(FileName { boot: UNKNOWN, ..name })?;
    }
    Ok(())
}

fn find_with_boot_id(directory: &Directory, name: FileName) -> io::Result<Option<(File, Header)>> {
    if name.boot != UNKNOWN {
        return open(directory, name);
    }
    for other in directory.files()? {
        if other != name
            && (FileName { boot: UNKNOWN, ..other }) == name
            && let Some((file, header)) = open(directory, other)?
            && !header.is_growth
            && is_current(UNKNOWN, &file, &header)?
        {
            return Ok(Some((file, header)));
        }
    }
    Ok(None)
}
