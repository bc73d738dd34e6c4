//! When a circuit opens, and how it recovers. No number is `NaN` or negative.

/// Which failures count towards the threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counting {
    Consecutive,
    /// Those in a window that begins with its first failure.
    Fixed {
        duration_ms: f64,
    },
    Rolling {
        duration_ms: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    Ms(f64),
    Calls(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub span: Span,
    pub minimum_calls: f64,
    /// Shares from 0 to 1.
    pub failure_threshold: f64,
    pub slow_threshold: f64,
    /// Infinite with no slow-call rule.
    pub slower_than_ms: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Infinite to leave the decision to `rate`.
    pub failure_threshold: f64,
    pub counting: Counting,
    pub rate: Option<Rate>,
    pub break_ms: f64,
    pub success_threshold: f64,
    /// Infinite to let every call through while half-open.
    pub max_probes: f64,
    pub probe_timeout_ms: f64,
}
