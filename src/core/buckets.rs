//! Counts over a moving span of time, in constant memory.

/// Absorbs the rounding of a width that a float cannot hold exactly, even at epoch times.
const SLACK_MS: f64 = 1e-3;

/// Moves `buckets` (oldest first) on until the last one holds `now`. `start` is when the last one begins.
#[inline]
pub fn roll<T: Copy + Default>(buckets: &mut [T], start: &mut f64, width_ms: f64, now: f64) {
    let steps = ((now - *start + SLACK_MS) / width_ms).floor();
    if steps >= buckets.len() as f64 {
        buckets.fill(T::default());
        *start = now;
    } else if steps >= 1.0 {
        let kept = buckets.len() - steps as usize;
        buckets.copy_within(steps as usize.., 0);
        buckets[kept..].fill(T::default());
        *start += steps * width_ms;
    }
}

/// How long until `roll` drops the bucket at `index`.
#[inline]
pub fn dropped_in(index: usize, start: f64, width_ms: f64, now: f64) -> f64 {
    (index + 1) as f64 * width_ms - (now - start) - SLACK_MS / 2.0
}
