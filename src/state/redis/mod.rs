//! State in Redis, shared by a fleet.
//!
//! Every change is made by a Lua script, the twin of a core. `link` carries requests there on its own
//! thread. The rest runs on the thread that owns the scope, where each kind's driver decides what it
//! can without Redis.

mod client;
mod driver;
pub mod keys;
mod link;
mod scope;
pub mod script;

pub use client::{Client, RedisError, ServerClock, Submitted, WhenUnavailable};
pub use driver::RedisDriver;
pub use link::{
    Background, BatchQueue, CommandError, Notice, RedisRequest, Reply, ScriptTarget, endpoint,
};
pub use scope::{Event, Options, RedisScope};
