//! Where state lives: in one thread, in a process, in a host's files or in Redis.
//!
//! Only `kinds` knows what the state means. The rest applies changes atomically, for any `StateKind`.

pub mod any;
#[cfg(native)]
pub mod any_scope;
#[cfg(native)]
pub mod catalog;
#[cfg(native)]
pub mod clock;
pub mod error;
#[cfg(native)]
pub mod holders;
#[cfg(native)]
pub mod host;
#[cfg(native)]
pub mod kind;
pub mod kinds;
pub mod local;
pub mod memory_driver;
#[cfg(native)]
pub mod process;
#[cfg(native)]
pub mod redis;
#[cfg(native)]
pub mod status;
pub mod steady_clock;
pub mod storage;
pub mod table;
#[cfg(native)]
pub mod watcher;
