//! Finds how many calls a dependency can have in flight without queueing them.
//!
//! The baseline is the dependency's latency with no queue. While latency is near it, the limit grows.
//! Above it, Little's law gives the calls that are being worked on, as throughput × baseline, and
//! the limit becomes a little more than that.
//!
//! Under lasting overload there is always a queue, so the baseline is checked by a probe, which
//! halves the calls in flight until latency stops falling. A probe by one of several clients would
//! leave the others' queue in place, and take that for the baseline. Routine probes therefore start
//! at round times of the wall clock, where those of all clients coincide.

#[cfg(test)]
mod tests;
mod window;

use window::{RESOLUTION_MS, Summary, Window};
pub use window::{Sample, SampleKind};

const INITIAL_LIMIT: f64 = 20.0;
/// Latency up to this multiple of the baseline shows no queue.
const TOLERANCE: f64 = 1.2;
/// A probe goes deeper while each halving brings latency under this share of what it was.
const PROBE_FALL: f64 = 0.7;
/// Above this multiple of the baseline, a probe divides by it instead of halving.
const DEEP_QUEUE: f64 = 4.0;
/// The time between routine probes is at least so many baselines, and so many windows.
const PROBE_BASELINES: f64 = 100.0;
const PROBE_WINDOWS: f64 = 12.0;
/// A queue is acted on even below the limit, if it is this long, lasting and crowded.
const UNLIMITED_QUEUE: f64 = 1.25;
const UNLIMITED_QUEUE_WINDOWS: u32 = 3;
const UNLIMITED_QUEUE_CALLS: f64 = 8.0;
/// After a queue, the limit grows by 1 for this many windows, which favours the smaller clients.
const CAUTIOUS_WINDOWS: u32 = 3;
/// After this many windows with no queue, the limit doubles in each, and no probe is needed.
const CALM_WINDOWS: u32 = 8;
/// An error or an abort counts as a slow call from this multiple of the baseline.
const SLOW_FAILURE: f64 = 3.0;
/// The share of timeouts and overload signs, beyond the usual one, that lowers the limit.
const FAILURE_MARGIN: f64 = 0.05;
const MAX_USUAL_FAILURES: f64 = 0.4;

/// The limit that keeps `working` calls supplied, although they end at random times.
fn limit_for(working: f64) -> f64 {
    TOLERANCE * working + working.sqrt()
}

#[derive(Clone, Copy)]
struct Probe {
    /// Before the latest halving.
    latency_ms: f64,
    /// The most calls a millisecond since just before the probe.
    throughput: f64,
}

/// A routine probe starts when the clock leaves period number `index`.
#[derive(Clone, Copy)]
struct Schedule {
    period_ms: f64,
    index: f64,
}

#[derive(Default)]
pub struct AdaptiveLimit {
    min: f64,
    max: f64,
    limit: f64,
    window: Window,
    /// Calls still to end before the next window starts, since they began under an earlier limit.
    to_skip: f64,
    /// The mean latency of about the last 20 calls.
    recent_ms: f64,
    relative_variance: f64,
    /// `met_in_flight` over `mean_in_flight`, when there was last no queue.
    burstiness: f64,
    /// The calls in flight and the latency of the last window.
    in_flight: f64,
    latency_ms: f64,
    baseline_ms: Option<f64>,
    has_probed: bool,
    /// Whether the last probe agreed with the baseline before it.
    is_confirmed: bool,
    probe: Option<Probe>,
    schedule: Option<Schedule>,
    calm_windows: u32,
    unlimited_queue_windows: u32,
    /// The share of failures that a lower limit did not remove.
    usual_failures: f64,
    was_cut: bool,
}

impl AdaptiveLimit {
    /// The bounds are whole numbers, and `1 <= min <= max`.
    pub fn new(min: f64, max: f64) -> Self {
        let limit = INITIAL_LIMIT.max(min).min(max);
        Self {
            min,
            max,
            limit,
            // The first calls to end are the fastest ones.
            to_skip: limit,
            relative_variance: 0.3,
            calm_windows: CALM_WINDOWS,
            ..Self::default()
        }
    }

    /// Keeps what has been learned, and moves the limit only as far as the new bounds require.
    pub fn set_bounds(&mut self, min: f64, max: f64) {
        (self.min, self.max) = (min, max);
        self.set_limit(self.limit);
    }

    #[inline]
    pub fn limit(&self) -> f64 {
        // `round` is a library call on x86-64.
        (self.limit + 0.5) as u64 as f64
    }

    /// Notes that a call found no free slot, or is still waiting for one.
    #[inline]
    pub fn note_full(&mut self) {
        self.window.was_full = true;
    }

    /// `now` is the wall clock, which may step back.
    #[inline]
    pub fn record(&mut self, mut sample: Sample, now: f64) {
        sample.latency_ms = sample.latency_ms.max(0.0);
        let is_slow = self.baseline_ms.is_some_and(|ms| sample.latency_ms > SLOW_FAILURE * ms);
        let is_usable = sample.kind != SampleKind::Inconclusive || is_slow;
        if is_usable && sample.kind != SampleKind::Overload {
            self.recent_ms += (sample.latency_ms - self.recent_ms) * 0.05;
        }
        if self.to_skip > 0.0 || now < self.window.started_at {
            self.to_skip -= 1.0;
            self.window = Window::starting_at(now);
        } else if !is_usable {
            // The call neither raises the limit nor lowers it.
        } else if self.schedule.is_some_and(|it| (now / it.period_ms).floor() != it.index) {
            self.start_probe(0.0, sample.others);
        } else {
            self.window.add(sample);
            if let Some(summary) = self.window.summary(self.relative_variance, now) {
                self.window = Window::starting_at(now);
                self.decide(&summary, sample.others, now);
            }
        }
    }

    fn decide(&mut self, window: &Summary, active: f64, now: f64) {
        self.measure(window);
        let most_timed_out = window.timeouts * 2.0 > window.samples;
        let has_excess_failures = self.has_excess_failures(window);
        if window.overloads * 2.0 > window.samples {
            self.cut(active);
        } else if let Some(probe) = self.probe {
            self.continue_probe(probe, window, most_timed_out, active);
        } else if most_timed_out || (window.was_full && self.baseline_ms.is_none()) {
            self.start_probe(0.0, active);
        } else if has_excess_failures {
            self.cut(active);
        } else {
            let mut baseline_ms = self.baseline_ms.unwrap_or(self.latency_ms);
            if self.has_probed {
                baseline_ms =
                    baseline_ms.min(self.latency_ms * (1.0 + 3.0 * self.relative_error(window)));
            }
            self.baseline_ms = Some(baseline_ms);
            if self.latency_ms < TOLERANCE * baseline_ms {
                self.grow(window, baseline_ms);
            } else {
                self.shrink(window, baseline_ms, active, now);
            }
        }
    }

    fn measure(&mut self, window: &Summary) {
        self.relative_variance += 0.2 * (window.relative_variance - self.relative_variance);
        self.latency_ms = window.latency_ms;
        let (mean, met) = (window.mean_in_flight.max(f64::EPSILON), window.met_in_flight);
        if self.baseline_ms.is_none_or(|ms| self.latency_ms < TOLERANCE * ms) {
            self.burstiness = met / mean;
        }
        // `met` alone would overstate the throughput while a queue is growing.
        self.in_flight = (mean * self.burstiness).min(met).max(met / 2.0).max(mean);
    }

    /// Failures that go on after a cut has taken effect do not come from our load, and become usual.
    fn has_excess_failures(&mut self, window: &Summary) -> bool {
        let share = (window.timeouts + window.overloads) / window.samples;
        let usual = self.usual_failures;
        if std::mem::take(&mut self.was_cut) && window.was_full {
            self.usual_failures = (usual + 0.3 * (share - usual)).min(MAX_USUAL_FAILURES);
        } else if share < usual {
            self.usual_failures += 0.05 * (share - usual);
        }
        share > usual + 2.0 * (usual / window.samples).sqrt() + FAILURE_MARGIN
    }

    /// Goes to just under what the dependency accepted, by at most a half.
    fn cut(&mut self, active: f64) {
        self.set_limit((0.9 * self.in_flight.min(self.limit)).max(self.limit / 2.0));
        (self.to_skip, self.calm_windows, self.was_cut) = (active, 0, true);
    }

    fn grow(&mut self, window: &Summary, baseline_ms: f64) {
        self.unlimited_queue_windows = 0;
        self.calm_windows = self.calm_windows.saturating_add(1);
        let factor = 1.0 + 0.25 * f64::from(self.calm_windows.saturating_sub(CAUTIOUS_WINDOWS));
        let wanted = (self.limit * factor.min(2.0)).max(self.limit + 1.0);
        // A limit far above what is used would let a flood through when the dependency slows.
        let useful =
            (2.0 * self.in_flight + 4.0).max(f64::from(window.was_full) * 1.25 * self.limit);
        self.set_limit(wanted.min(useful).max(self.limit));
        if !window.was_full && self.calm_windows > CALM_WINDOWS {
            self.schedule = None;
        }
        if !window.was_full && !self.has_probed {
            self.baseline_ms = Some(baseline_ms + 0.1 * (self.latency_ms - baseline_ms));
        }
    }

    fn shrink(&mut self, window: &Summary, baseline_ms: f64, active: f64, now: f64) {
        if !window.was_full {
            let is_queue = self.latency_ms
                > (UNLIMITED_QUEUE + 2.0 * self.relative_error(window)) * baseline_ms
                && self.in_flight >= UNLIMITED_QUEUE_CALLS;
            self.unlimited_queue_windows = u32::from(is_queue) * (self.unlimited_queue_windows + 1);
            if self.unlimited_queue_windows < UNLIMITED_QUEUE_WINDOWS {
                return;
            }
            self.set_limit(self.limit.min(self.in_flight));
        }
        (self.unlimited_queue_windows, self.calm_windows) = (0, 0);
        let target = limit_for(self.throughput() * baseline_ms);
        if target < 0.6 * self.limit {
            // So large a change may also mean that the dependency has become slower for good.
            return self.start_probe(0.0, active);
        }
        self.set_limit((self.limit + target) / 2.0);
        if self.schedule.is_none() {
            // A window that spans an idle time must not put the probe off.
            let window_ms = window.duration_ms.min(50.0 * self.latency_ms + 100.0);
            let least_ms = (PROBE_BASELINES * baseline_ms).max(PROBE_WINDOWS * window_ms);
            let least_ms = if self.is_confirmed { least_ms } else { least_ms / 4.0 };
            // With powers of two, a client with a longer period still probes beside the others.
            let period_ms = least_ms.log2().ceil().exp2();
            self.schedule = Some(Schedule { period_ms, index: (now / period_ms).floor() });
        }
    }

    /// Starts a probe, or takes one deeper. `best_throughput` is the probe's so far.
    fn start_probe(&mut self, best_throughput: f64, active: f64) {
        // The window before a probe may have begun before the queue did.
        let recent_ms = if self.probe.is_none() { self.recent_ms + RESOLUTION_MS } else { 0.0 };
        self.probe = Some(Probe {
            latency_ms: self.latency_ms.max(recent_ms),
            throughput: self.throughput().max(best_throughput),
        });
        let is_deep = self.baseline_ms.is_some_and(|ms| self.latency_ms > DEEP_QUEUE * ms);
        let divisor = if is_deep { DEEP_QUEUE } else { 2.0 };
        self.set_limit((self.limit.min(self.in_flight) / divisor).ceil());
        (self.to_skip, self.calm_windows, self.schedule) = (active + 1.0 + self.limit, 0, None);
    }

    fn continue_probe(
        &mut self,
        probe: Probe,
        window: &Summary,
        most_timed_out: bool,
        active: f64,
    ) {
        let ratio = self.baseline_ms.map_or(f64::INFINITY, |ms| self.latency_ms / ms);
        let agrees = (PROBE_FALL..TOLERANCE).contains(&ratio);
        let has_fallen = self.latency_ms < PROBE_FALL * probe.latency_ms;
        if (most_timed_out || (has_fallen && !agrees)) && self.limit > self.min {
            return self.start_probe(probe.throughput, active);
        }
        if most_timed_out {
            // The time limit is no baseline. The probe goes on until calls succeed again.
            return;
        }
        // A baseline that is too low costs throughput, so one standard error is added.
        let measured_ms =
            self.latency_ms * (1.0 + (window.relative_variance / window.samples).sqrt());
        let earlier_ms = self.baseline_ms.filter(|_| agrees && ratio > 0.85);
        let baseline_ms = (measured_ms + earlier_ms.unwrap_or(measured_ms)) / 2.0;
        self.set_limit(limit_for(baseline_ms * probe.throughput.max(self.throughput())));
        (self.baseline_ms, self.probe) = (Some(baseline_ms), None);
        (self.has_probed, self.is_confirmed) = (true, agrees);
    }

    /// The standard error of a window's latency, as a share of it.
    fn relative_error(&self, window: &Summary) -> f64 {
        (self.relative_variance / window.samples).sqrt()
    }

    /// Calls a millisecond.
    fn throughput(&self) -> f64 {
        self.in_flight / self.latency_ms
    }

    fn set_limit(&mut self, wanted: f64) {
        let limit = wanted.max(self.min).min(self.max);
        if limit > 1.4 * self.limit {
            self.to_skip = limit;
        }
        self.limit = limit;
    }
}
