//! The scripts, put together from the files in `lua/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::core::limiter::Kind;

pub const PROBE: &str = include_str!("lua/probe.lua");
const BATCH: &str = include_str!("lua/batch.lua");
const BUCKETS: &str = include_str!("lua/buckets.lua");

/// By what they decide. Per-key policies make thousands of names with one script.
static MADE: Mutex<BTreeMap<String, Arc<Script>>> = Mutex::new(BTreeMap::new());

pub struct Script {
    pub source: String,
    pub hash: String,
}

impl Script {
    pub fn breaker() -> Arc<Self> {
        Self::once("breaker", || [BATCH, BUCKETS, include_str!("lua/breaker.lua")].concat())
    }

    /// It holds only the algorithms that it needs, since Redis defines a script's functions on every call.
    pub fn limiter(kinds: &[Kind]) -> Arc<Self> {
        let names = kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ");
        Self::once(&names, || {
            let mut source = [BATCH, include_str!("lua/algorithm.lua")].concat();
            for kind in Kind::ALL.into_iter().filter(|kind| kinds.contains(kind)) {
                source.extend(match kind {
                    Kind::TokenBucket => ["", include_str!("lua/token_bucket.lua")],
                    Kind::Gcra => ["", include_str!("lua/gcra.lua")],
                    Kind::FixedWindow => ["", include_str!("lua/fixed_window.lua")],
                    Kind::SlidingWindow => [BUCKETS, include_str!("lua/sliding_window.lua")],
                });
            }
            format!("{source}local algorithms = {{ {names} }}\n{}", include_str!("lua/limiter.lua"))
        })
    }

    fn once(purpose: &str, source: impl FnOnce() -> String) -> Arc<Self> {
        let make = || {
            let source = source();
            Arc::new(Self { hash: redis::Script::new(&source).get_hash().to_owned(), source })
        };
        MADE.lock().entry(purpose.to_owned()).or_insert_with(make).clone()
    }
}
