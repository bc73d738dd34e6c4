//! What the host scope needs from Linux and macOS.
#![allow(unsafe_code)]

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, FallocateFlags, access, fallocate};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::geteuid;
use rustix::time::{ClockId, clock_gettime};

use super::lock::Lock;

/// Whether a mapping may be longer than its file.
pub const MAPS_PAST_END: bool = true;

/// Whether deleting a file frees its name at once, even while the file is mapped.
pub const DELETES_MAPPED_FILES: bool = true;

pub fn default_directory() -> PathBuf {
    let own = format!("polly-native-{}", geteuid().as_raw());
    let memory = Path::new("/dev/shm");
    if !cfg!(target_os = "linux") || !memory.is_dir() {
        return std::env::temp_dir().join(own);
    }
    // `/tmp` comes before `$TMPDIR`, on which two processes may disagree.
    let is_writable = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    let usable = [memory, Path::new("/tmp")]
        .into_iter()
        .find(|parent| is_writable(parent) || is_writable(&parent.join(&own)));
    usable.map_or_else(std::env::temp_dir, Path::to_owned).join(own)
}

pub fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether this user can create something in `directory`.
pub fn check_writable(directory: &Path) -> io::Result<()> {
    Ok(access(directory, Access::WRITE_OK | Access::EXEC_OK)?)
}

pub fn check_private(directory: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(directory)?;
    if metadata.is_dir() && is_ours(&metadata) && metadata.mode() & 0o077 == 0 {
        return Ok(());
    }
    Err(io::Error::other(
        "the default directory must be a real directory that this user owns, with mode 700; \
         correct it, or give the scope a directory",
    ))
}

pub fn is_ours(metadata: &Metadata) -> bool {
    metadata.uid() == geteuid().as_raw()
}

/// Options that never follow a symbolic link, and never wait on a named pipe.
pub fn file_options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

/// Makes a new file private whatever the umask, and backs all its bytes with real space.
pub fn reserve(mut file: &File, bytes: u64) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o600))?;
    match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, bytes)) {
        Err(error) if error == Errno::OPNOTSUPP || error == Errno::NOTSUP => {
            io::copy(&mut io::repeat(0).take(bytes), &mut file)?;
            file.rewind()
        }
        other => Ok(other?),
    }
}

pub fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    let (held, named) = (file.metadata()?, fs::symlink_metadata(path)?);
    Ok((held.dev(), held.ino()) == (named.dev(), named.ino()))
}

fn lock_request(bytes: Range<usize>, lock: Lock) -> libc::flock {
    // SAFETY: `flock` is a struct of integers, for which zeros are valid.
    let mut request: libc::flock = unsafe { std::mem::zeroed() };
    request.l_type = match lock {
        Lock::Exclusive => libc::F_WRLCK,
        Lock::Shared => libc::F_RDLCK,
    } as _;
    request.l_whence = libc::SEEK_SET as _;
    request.l_start = bytes.start as _;
    request.l_len = bytes.len() as _;
    request
}

/// Whether another open file has locked that byte exclusively.
pub fn is_locked(file: &File, byte: usize) -> io::Result<bool> {
    let mut request = lock_request(byte..byte + 1, Lock::Shared);
    // SAFETY: the descriptor is open, and this command takes a pointer to one `flock`.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &raw mut request) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(request.l_type != libc::F_UNLCK as libc::c_short)
}

/// Each byte stands for a writer slot or a holder. The lock belongs to this open file and not to the
/// process, so threads exclude each other, and closing another descriptor does not release it.
pub fn try_lock(file: &File, bytes: Range<usize>, lock: Lock) -> io::Result<bool> {
    let mut request = lock_request(bytes, lock);
    // SAFETY: the descriptor is open, and this command takes a pointer to one `flock`.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw mut request) } == 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EAGAIN | libc::EACCES) => Ok(false),
        _ => Err(io::Error::new(error.kind(), format!("cannot lock the file: {error}"))),
    }
}

/// The cheapest monotonic clock, accurate to about 10 ms.
#[inline]
pub fn coarse_ms() -> u64 {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::MonotonicCoarse);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

/// The time since the machine started, with any time asleep.
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(target_os = "linux")]
pub fn boot_id() -> io::Result<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id")
}

#[cfg(target_os = "macos")]
pub fn boot_id() -> io::Result<Vec<u8>> {
    let mut id = vec![0u8; 64];
    let mut length = id.len();
    let (name, unchanged) = (c"kern.bootsessionuuid".as_ptr(), std::ptr::null_mut());
    // SAFETY: the name ends in a NUL, and `id` has room for `length` bytes.
    if unsafe { libc::sysctlbyname(name, id.as_mut_ptr().cast(), &mut length, unchanged, 0) } != 0 {
        return Err(io::Error::last_os_error());
    }
    id.truncate(length);
    Ok(id)
}
