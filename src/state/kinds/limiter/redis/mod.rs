//! A limiter whose records are in Redis.

mod decision;
mod driver;
mod fallback;
mod known;
mod last_seen;
mod leases;
mod operation;
mod outage;
mod page;
mod renewer;
mod replay;
mod script;

pub use decision::{Answer, Decision};
pub use driver::RedisLimiter;
pub use operation::Operation;
pub use page::Page;
