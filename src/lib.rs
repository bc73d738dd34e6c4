//! The decisions of polly-native. Imports point one way: `binding` → `scope` → `core`.

pub mod core;
pub mod scope;
