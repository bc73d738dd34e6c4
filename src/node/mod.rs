//! The Node addon: the engine behind N-API, and the scopes that need an operating system. This is the
//! only code that names napi, and it is private to `js/engine`.

// Only napi's registration, which a test build leaves out, uses the exports.
#![cfg_attr(test, allow(dead_code))]

mod engine;
mod js_waker;
mod memory_reader;
mod memory_scopes;
mod overrides;
mod redis_credentials;
mod redis_reader;
mod redis_scope;
mod redis_settings;
mod slot_watch;
mod status_types;
