//! Rate limiting: one or more limits, applied all or nothing to one key's record.

mod algorithm;
mod caller;
mod concurrency;
pub mod control;
mod correction;
mod fixed_window;
mod gcra;
mod key_state;
mod layout;
mod limit;
mod opening;
mod refusal;
mod schedule;
mod serve;
mod sliding_window;
#[cfg(test)]
mod tests;
mod timeline;
mod token_bucket;
pub mod turn;
mod usage;

pub use algorithm::Settings;
pub use caller::Caller;
pub use correction::Correction;
pub use key_state::{KeyState, MAX_HORIZON_MS, TakeResult, most_restrictive};
#[cfg(native)]
pub use layout::PAUSE;
pub use layout::{MAX_LIMITS, RecordLayout};
pub use limit::{AlgorithmKind, LimitStatus, PAST_THE_EDGE_MS, PrepaidPermits};
pub use refusal::{Reason, Shortfall};
pub use schedule::{MAX_STEPS, NewOverride, Schedule, history_ms};
pub use serve::{Ask, Blocked, Outcome, Served, WAITER_HEAD};
pub use sliding_window::{DEFAULT_SEGMENTS, MAX_SEGMENTS};
pub use timeline::Overrides;
pub use usage::KeyUse;
