//! The arguments and answers that a limiter has both in memory and in Redis.

use arrayvec::ArrayVec;

use crate::core::limiter::{
    AlgorithmKind, Correction, LimitStatus, MAX_LIMITS, MAX_SEGMENTS, Settings, Shortfall,
    most_restrictive,
};
use crate::engine::protocol::class::{Numbers, Text};
use crate::engine::protocol::error::{EngineError, Result};
use crate::engine::protocol::wire::{record, wire_enum};
use crate::state::kinds::limiter::LimiterSpec;

/// One entry for each of a limiter's limits, in order.
pub type PerLimit<T> = ArrayVec<T, MAX_LIMITS>;

/// Returns `entries`, or fails unless there is one for each limit.
#[inline]
pub fn per_limit<T>(entries: &[T], limits: usize) -> Result<&[T]> {
    if entries.len() == limits {
        return Ok(entries);
    }
    Err(EngineError::new("A list must have an entry for each limit"))
}

wire_enum!(AlgorithmKind as Algorithm);

record! {
    /// The numbers of one limit, whatever its algorithm.
    Settings as CoreSettings {
        /// Permits that each period brings.
        limit: f64,
        period_ms: f64,
        /// Permits that can be saved up. The windows ignore it.
        burst: f64,
        /// Permits of a new key. Only the token bucket reads it.
        initial: f64,
    }
}

record! {
    /// A setting that is left out stays as it is.
    struct SettingsChange {
        limit: Option<f64>,
        period_ms: Option<f64>,
        burst: Option<f64>,
        initial: Option<f64>,
    }
}

impl SettingsChange {
    /// The form that `Settings::change` and the Redis script take.
    pub fn with_nan_for_unchanged(&self) -> Settings {
        let [limit, period_ms, burst, initial] =
            [self.limit, self.period_ms, self.burst, self.initial].map(|it| it.unwrap_or(f64::NAN));
        Settings { limit, period_ms, burst, initial }
    }
}

record! {
    struct LimitSpec {
        algorithm: AlgorithmKind,
        settings: Settings,
        /// Only a sliding window uses it.
        segments: u32,
    }
}

record! {
    /// The options that concern a limiter as a whole.
    struct LimiterSettings {
        /// On Redis it bounds only the fallback.
        max_keys: u32,
        reserved_share: f64,
        lease_ms: f64,
    }
}

pub fn limiter_spec(
    kind: Text,
    limits: PerLimit<LimitSpec>,
    settings: LimiterSettings,
) -> Result<LimiterSpec> {
    let LimiterSettings { max_keys, reserved_share, lease_ms } = settings;
    if limits.is_empty() {
        return Err(EngineError::new("A limiter needs a limit"));
    }
    let segments = limits.iter().map(|it| (it.segments as usize).clamp(1, MAX_SEGMENTS)).collect();
    let limits = limits.iter().map(|limit| (limit.algorithm, limit.settings)).collect();
    Ok(LimiterSpec {
        kind: kind.to_utf8(),
        limits,
        segments,
        reserved_share,
        lease_ms,
        shard: None,
        max_keys: max_keys as usize,
    })
}

record! {
    /// Has the fields of the public `RateLimitDecision`.
    struct LimitDecision {
        allowed: bool,
        limit: f64,
        remaining: f64,
        retry_after_ms: f64,
        reset_ms: f64,
    }
}

impl LimitDecision {
    #[inline]
    fn new(
        &LimitStatus { limit, remaining, reset_ms, .. }: &LimitStatus,
        retry_after_ms: f64,
    ) -> Self {
        Self { allowed: retry_after_ms == 0.0, limit, remaining, retry_after_ms, reset_ms }
    }
}

record! {
    struct TakeAnswer {
        /// The figures of the most restrictive limit, with the wait of the whole request.
        decision: LimitDecision,
        refusal: Option<Shortfall>,
        /// Each limit's own decision, if there are several limits.
        limits: Option<Box<PerLimit<LimitDecision>>>,
        /// On the store's clock.
        decided_at: f64,
    }
}

impl TakeAnswer {
    /// Inlined, so that the fields go straight to the operands and are not copied on the way.
    #[inline(always)]
    pub fn new(
        refusal: Option<Shortfall>,
        statuses: &[LimitStatus],
        costs: &[f64],
        decided_at: f64,
    ) -> Self {
        let retry_after_ms = refusal.map_or(0.0, |wait| wait.retry_after_ms);
        let own = |status| LimitDecision::new(status, status.retry_after_ms);
        Self {
            decision: LimitDecision::new(
                &statuses[most_restrictive(statuses, costs)],
                retry_after_ms,
            ),
            refusal,
            limits: (statuses.len() > 1).then(|| Box::new(statuses.iter().map(own).collect())),
            decided_at,
        }
    }
}

/// `costs` has each limit's charge, and then each one's actual cost.
pub type CorrectedCosts<'a> = Numbers<'a, { 2 * MAX_LIMITS }>;

#[inline]
pub fn correction(charged_at: f64, costs: &[f64], limits: usize) -> Result<Correction<'_>> {
    let (charged, actual) = per_limit(costs, 2 * limits)?.split_at(limits);
    Ok(Correction { charged_at, charged, actual })
}
