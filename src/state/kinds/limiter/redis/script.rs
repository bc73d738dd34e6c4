//! The script of a limiter.

use std::sync::Arc;

use strum::VariantArray;

use super::operation::Opcode;
use crate::core::limiter::turn::{
    GRACE_MS, MAX_PRIORITY, NEWCOMER_DELAY_MS, PRIORITY_STEP_MS, RENEW_MS,
};
use crate::core::limiter::{AlgorithmKind, MAX_HORIZON_MS, MAX_STEPS, PAST_THE_EDGE_MS};
use crate::state::kinds::limiter::spec::LimiterSpec;
use crate::state::redis::script::{BUCKETS, Script, declare_codes};

/// A script holds only the algorithms that it needs, since Redis defines its functions on every run.
pub fn script_for(spec: &LimiterSpec) -> Arc<Script> {
    let algorithms: Vec<_> = spec.limits.iter().map(|&(kind, _)| kind).collect();
    let name = |(&kind, segments): (&AlgorithmKind, _)| match kind {
        AlgorithmKind::SlidingWindow => format!("{}({segments})", kind.name()),
        _ => kind.name().to_owned(),
    };
    let names = algorithms.iter().zip(&spec.segments).map(name).collect::<Vec<_>>().join(", ");
    let has_slots = algorithms.contains(&AlgorithmKind::Concurrency);
    Script::named(&names, || {
        let mut source = include_str!("../lua/algorithm.lua").to_owned();
        source += &declare_codes::<Opcode>();
        source += &format!("local RENEW_MS, GRACE_MS = {RENEW_MS}, {GRACE_MS}\n");
        source += &format!(
            "local MAX_HORIZON_MS, PAST_THE_EDGE_MS = {MAX_HORIZON_MS}, {PAST_THE_EDGE_MS}\n"
        );
        source +=
            &format!("local PRIORITY_STEP_MS, MAX_PRIORITY = {PRIORITY_STEP_MS}, {MAX_PRIORITY}\n");
        source +=
            &format!("local NEWCOMER_DELAY_MS, MAX_STEPS = {NEWCOMER_DELAY_MS}, {MAX_STEPS}\n");
        if algorithms.contains(&AlgorithmKind::SlidingWindow) {
            source += BUCKETS;
        }
        if let ([kind], false) = (&algorithms[..], has_slots) {
            // A stored record begins with its generation.
            let bytes = (1 + spec.layout(true).record_words()) * size_of::<u64>();
            let (name, segments) = (kind.name(), spec.segments[0]);
            source += &format!("local ALGORITHM, SEGMENTS = '{name}', {segments}\n");
            source += &format!("local RECORD_BYTES = {bytes}\n");
            source += include_str!("../lua/plain_takes.lua");
        }
        for kind in AlgorithmKind::VARIANTS.iter().filter(|kind| algorithms.contains(kind)) {
            source += match kind {
                AlgorithmKind::TokenBucket => include_str!("../lua/token_bucket.lua"),
                AlgorithmKind::Gcra => include_str!("../lua/gcra.lua"),
                AlgorithmKind::FixedWindow => include_str!("../lua/fixed_window.lua"),
                AlgorithmKind::Concurrency => include_str!("../lua/concurrency.lua"),
                AlgorithmKind::SlidingWindow => include_str!("../lua/sliding_window.lua"),
            };
        }
        source += &format!("local algorithms = {{ {names} }}\n");
        source += if has_slots { include_str!("../lua/leases.lua") } else { "local leases\n" };
        source += include_str!("../lua/settings.lua");
        source += include_str!("../lua/overrides.lua");
        source + include_str!("../lua/limiter.lua")
    })
}
