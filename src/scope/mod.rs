//! Where state lives. A scope knows nothing of an algorithm beyond how to apply it atomically.

pub mod any;
pub mod breaker;
mod catalog;
pub mod clock;
pub mod error;
pub mod host;
pub mod limiter;
pub mod local;
pub mod process;
pub mod redis;
pub mod steady_clock;
pub mod table;
