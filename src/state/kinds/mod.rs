//! The kinds of shared state. Each folder has a kind's driver for memory, its driver for Redis, and
//! the Lua twin of its core.

pub mod breaker;
#[cfg(native)]
pub mod budget;
pub mod limiter;
pub mod listed_name;
#[cfg(test)]
mod redis_tests;

#[cfg(native)]
use super::{any::AnyTable, kind::Placement, kind::StateKind};

/// Registers each kind, so that a scope lists its names and keeps other kinds from taking them.
#[cfg(native)]
pub const PLACEMENTS: &[Placement] = &[
    limiter::Limiter::<AnyTable>::PLACEMENT,
    breaker::Breaker::<AnyTable>::PLACEMENT,
    budget::Budget::PLACEMENT,
];
