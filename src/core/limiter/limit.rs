//! One limit of any algorithm, over untyped words.

use super::algorithm::{Algorithm, Refund, Settings, TOLERANCE, View};
use super::concurrency::{self, Concurrency, SLOT_RETRY_MS};
use super::fixed_window::FixedWindow;
use super::gcra::Gcra;
use super::refusal::Shortfall;
use super::sliding_window::{self, SlidingWindow};
use super::token_bucket::TokenBucket;

/// Takes a time past the edge of a window or a refill, whatever the rounding of an epoch time.
pub const PAST_THE_EDGE_MS: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "camelCase")]
pub enum AlgorithmKind {
    TokenBucket,
    Gcra,
    FixedWindow,
    SlidingWindow,
    Concurrency,
}

/// One limit's figures after a decision. Times are whole milliseconds, rounded up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LimitStatus {
    pub limit: f64,
    pub remaining: f64,
    /// 0 if the cost fitted.
    pub retry_after_ms: f64,
    pub reset_ms: f64,
}

/// Decisions made in advance: within the next `ms`, exactly `permits` requests of cost 1 will pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PrepaidPermits {
    pub permits: f64,
    pub ms: f64,
}

macro_rules! with_algorithm {
    ($kind:expr, $name:ident => $body:expr) => {
        with_algorithm!($kind, $name, $body, TokenBucket, Gcra, FixedWindow, SlidingWindow, Concurrency)
    };
    ($kind:expr, $name:ident, $body:expr, $($algorithm:ident),*) => {
        match $kind {
            $(AlgorithmKind::$algorithm => {
                type $name = $algorithm;
                $body
            })*
        }
    };
}

#[inline]
fn state<A: Algorithm>(words: &[u64]) -> &A::State {
    View::of(words)
}

#[inline]
fn state_mut<A: Algorithm>(words: &mut [u64]) -> &mut A::State {
    View::of_mut(words)
}

/// Every `words` below is exactly as long as `Self::words` says.
impl AlgorithmKind {
    /// Every algorithm that limits a rate.
    #[cfg(test)]
    pub const RATES: [Self; 4] =
        [Self::TokenBucket, Self::Gcra, Self::FixedWindow, Self::SlidingWindow];

    /// The algorithm's name in the public API and in stored state.
    pub fn name(self) -> &'static str {
        match self {
            Self::TokenBucket => "tokenBucket",
            Self::Gcra => "gcra",
            Self::FixedWindow => "fixedWindow",
            Self::SlidingWindow => "slidingWindow",
            Self::Concurrency => "concurrency",
        }
    }

    pub fn words(self, segments: usize) -> usize {
        match self {
            Self::SlidingWindow => sliding_window::words(segments),
            Self::TokenBucket | Self::Gcra | Self::FixedWindow => 2,
            Self::Concurrency => concurrency::WORDS,
        }
    }

    #[inline]
    pub fn is_window(self) -> bool {
        matches!(self, Self::FixedWindow | Self::SlidingWindow)
    }

    /// The time at which a permit that is granted `offset_ms` from now is counted. Only GCRA counts one
    /// in the past.
    #[inline]
    pub fn time_at(self, now: f64, offset_ms: f64) -> f64 {
        now + if self == Self::Gcra { offset_ms } else { offset_ms.max(0.0) }
    }

    pub fn start(self, settings: &Settings, words: &mut [u64], now: f64) {
        with_algorithm!(self, A => A::start(settings, state_mut::<A>(words), now));
    }

    pub fn as_of(self, words: &[u64]) -> f64 {
        with_algorithm!(self, A => A::as_of(state::<A>(words)))
    }

    /// The word of the state that holds `as_of`.
    pub fn as_of_word(self) -> usize {
        usize::from(self != Self::SlidingWindow)
    }

    pub fn available(self, settings: &Settings, words: &[u64]) -> f64 {
        with_algorithm!(self, A => A::available(settings, state::<A>(words)))
    }

    /// The permits that have not returned yet, or the slots that are held.
    pub fn used(self, settings: &Settings, words: &[u64]) -> f64 {
        let used = match self {
            Self::TokenBucket | Self::Gcra => {
                with_algorithm!(self, A => A::capacity(settings)) - self.available(settings, words)
            }
            // An infinite limit would hide the count.
            _ => 0.0 - self.available(&Settings { limit: 0.0, ..*settings }, words),
        };
        used.max(0.0)
    }

    pub fn rescale(self, from: &Settings, to: &Settings, words: &mut [u64]) {
        with_algorithm!(self, A => A::rescale(from, to, state_mut::<A>(words)));
    }

    /// `None` if `cost` fits. Otherwise, advancing by the result makes it fit, unless that is infinite.
    #[inline]
    pub fn exact_wait_ms(
        self,
        settings: &Settings,
        words: &[u64],
        cost: f64,
        now: f64,
    ) -> Option<f64> {
        let ms =
            with_algorithm!(self, A => A::shortfall_ms(settings, state::<A>(words), cost, now))?;
        Some(match self {
            Self::Gcra => ms,
            Self::Concurrency => f64::INFINITY,
            _ => ms + PAST_THE_EDGE_MS,
        })
    }

    pub fn remembers_refusals(self) -> bool {
        with_algorithm!(self, A => A::REMEMBERS_REFUSALS)
    }

    /// Credits the time that has passed. Returns true if the change must be stored even when the
    /// call is refused.
    #[inline]
    pub fn advance(self, settings: &Settings, words: &mut [u64], now: f64) -> bool {
        with_algorithm!(self, A => {
            let state = state_mut::<A>(words);
            let before = A::as_of(state);
            A::advance(settings, state, now);
            A::REMEMBERS_REFUSALS && A::as_of(state) != before
        })
    }

    /// Credits the time before a change of settings at the rate of the previous settings.
    pub fn carry_over(
        self,
        previous: &Settings,
        settings: &Settings,
        words: &mut [u64],
        changed_at: f64,
    ) {
        with_algorithm!(self, A => {
            let state = state_mut::<A>(words);
            if A::as_of(state) < changed_at {
                A::advance(previous, state, changed_at);
                if settings.period_ms < previous.period_ms {
                    A::shorten_period(settings, state, changed_at);
                }
            }
        })
    }

    #[inline]
    pub fn shortfall(
        self,
        settings: &Settings,
        words: &[u64],
        cost: f64,
        now: f64,
    ) -> Option<Shortfall> {
        with_algorithm!(self, A => {
            let mut shortfall = Shortfall::of(A::shortfall_ms(settings, state::<A>(words), cost, now)?);
            if let Some(ms) = A::recheck_ms(settings, state::<A>(words), cost, now) {
                shortfall.recheck_ms = Shortfall::of(ms).recheck_ms;
            }
            let awaits_slot = self == Self::Concurrency && shortfall.retry_after_ms.is_finite();
            Some(if awaits_slot { shortfall.until_woken() } else { shortfall })
        })
    }

    #[inline]
    pub fn spend(self, settings: &Settings, words: &mut [u64], cost: f64, now: f64) {
        with_algorithm!(self, A => A::spend(settings, state_mut::<A>(words), cost, now));
    }

    #[inline]
    pub fn refund(self, settings: &Settings, words: &mut [u64], refund: Refund, now: f64) {
        with_algorithm!(self, A => A::refund(settings, state_mut::<A>(words), refund, now));
    }

    /// What must be available for `cost` to leave `share` of the capacity untouched. A cost that could
    /// never do so needs the whole capacity.
    #[cold]
    pub fn cost_with_reserve(self, settings: &Settings, cost: f64, share: f64) -> f64 {
        let capacity = with_algorithm!(self, A => A::capacity(settings));
        if cost == 0.0 || capacity.is_infinite() {
            return cost;
        }
        (cost + share * capacity).min(capacity).max(cost)
    }

    #[inline]
    pub fn reset_ms(self, settings: &Settings, words: &[u64], now: f64) -> f64 {
        with_algorithm!(self, A => A::reset_ms(settings, state::<A>(words), now)).ceil().max(0.0)
    }

    pub fn prepaid_permits(self, settings: &Settings, words: &[u64], now: f64) -> PrepaidPermits {
        with_algorithm!(self, A => PrepaidPermits {
            permits: A::available(settings, state::<A>(words)).floor().max(0.0),
            ms: A::steady_ms(settings, state::<A>(words), now),
        })
    }

    #[inline]
    pub fn status(
        self,
        settings: &Settings,
        words: &[u64],
        shortfall: Option<Shortfall>,
        now: f64,
    ) -> LimitStatus {
        let longest_reset_ms =
            if self == Self::Concurrency { SLOT_RETRY_MS } else { f64::INFINITY };
        with_algorithm!(self, A => LimitStatus {
            limit: A::quota(settings),
            remaining: (A::available(settings, state::<A>(words)) + TOLERANCE).floor().max(0.0),
            retry_after_ms: shortfall.map_or(0.0, |shortfall| shortfall.retry_after_ms),
            reset_ms: self.reset_ms(settings, words, now).min(longest_reset_ms),
        })
    }
}
