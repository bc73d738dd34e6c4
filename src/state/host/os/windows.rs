//! What the host scope needs from Windows, where files take their directory's access rules.
#![allow(unsafe_code)]

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::time::Duration;

use same_file::Handle;
use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_OPEN_REPARSE_POINT, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx,
    UnlockFileEx,
};
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::SystemInformation::GetTickCount64;

use super::lock::Lock;

/// Mapping past the end would lengthen the file.
pub const MAPS_PAST_END: bool = false;

/// Deleting a mapped file may fail, or leave its name taken until the last sharer has closed it.
pub const DELETES_MAPPED_FILES: bool = false;

/// The temporary directory lies in the user's own profile.
pub fn default_directory() -> PathBuf {
    std::env::temp_dir().join("polly-native")
}

/// Windows has no cheap way to ask for the right, so only a file in the way is found.
pub fn check_writable(directory: &Path) -> io::Result<()> {
    if directory.is_dir() { Ok(()) } else { Err(io::ErrorKind::NotADirectory.into()) }
}

pub fn create_directory(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub fn check_private(directory: &Path) -> io::Result<()> {
    if fs::symlink_metadata(directory)?.is_dir() {
        return Ok(());
    }
    Err(io::Error::other("the default directory is a link; delete it, or give the scope another"))
}

pub fn is_ours(_: &Metadata) -> bool {
    true
}

/// Options that never follow a symbolic link.
pub fn file_options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
    options
}

/// Extending a file that is not sparse allocates its space.
pub fn reserve(file: &File, bytes: u64) -> io::Result<()> {
    file.set_len(bytes)
}

pub fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    Ok(Handle::from_file(file.try_clone()?)? == Handle::from_file(file_options().open(path)?)?)
}

/// Locked bytes lie far past the end of the file, since Windows does not let others read one.
fn lock_offset(byte: usize) -> OVERLAPPED {
    let mut offset = OVERLAPPED::default();
    offset.Anonymous.Anonymous.Offset = byte as u32;
    offset.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    offset
}

/// Whether another open file has locked that byte exclusively.
pub fn is_locked(file: &File, byte: usize) -> io::Result<bool> {
    let is_free = try_lock(file, byte..byte + 1, Lock::Shared)?;
    if is_free {
        // SAFETY: the handle is open and synchronous, so the offset is not used after the call.
        unsafe { UnlockFileEx(file.as_raw_handle(), 0, 1, 0, &mut lock_offset(byte)) };
    }
    Ok(!is_free)
}

/// Each byte stands for a writer slot or a holder.
pub fn try_lock(file: &File, bytes: Range<usize>, lock: Lock) -> io::Result<bool> {
    let mut start = lock_offset(bytes.start);
    let flags = match lock {
        Lock::Exclusive => LOCKFILE_FAIL_IMMEDIATELY | LOCKFILE_EXCLUSIVE_LOCK,
        Lock::Shared => LOCKFILE_FAIL_IMMEDIATELY,
    };
    // SAFETY: the handle is open and synchronous, so `start` is not used after the call.
    if unsafe { LockFileEx(file.as_raw_handle(), flags, 0, bytes.len() as u32, 0, &mut start) } != 0
    {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    if error.raw_os_error() == Some(ERROR_LOCK_VIOLATION as i32) {
        return Ok(false);
    }
    Err(io::Error::new(error.kind(), format!("cannot lock the file: {error}")))
}

/// The cheapest monotonic clock, accurate to about 16 ms.
#[inline]
pub fn coarse_ms() -> u64 {
    // SAFETY: the call has no arguments and no preconditions.
    unsafe { GetTickCount64() }
}

/// The time since the machine started, with any time asleep.
pub fn uptime() -> Duration {
    Duration::from_millis(coarse_ms())
}

/// The kernel's count of boots.
pub fn boot_id() -> io::Result<Vec<u8>> {
    let key =
        r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters";
    let count = windows_registry::LOCAL_MACHINE.open(key).and_then(|key| key.get_u32("BootId"));
    Ok(count.map_err(io::Error::other)?.to_le_bytes().to_vec())
}
