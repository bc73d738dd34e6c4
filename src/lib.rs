//! The decisions of polly-native. Imports point one way: `binding` → `scope` → `core`.

mod binding;
pub mod core;
pub mod scope;
