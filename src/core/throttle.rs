//! Client-side throttling: refuses a growing share of calls as a dependency accepts fewer of them.
//!
//! A call that was sent is counted when it ends. Counting it as it starts would read the calls in
//! flight as unaccepted, and refuse part of any burst to a healthy dependency.

use super::buckets::roll;

const PARTS: usize = 20;

#[derive(Clone, Copy, Default)]
struct Bucket {
    requests: f64,
    accepts: f64,
}

pub struct Throttle {
    ratio: f64,
    width_ms: f64,
    newest_start: f64,
    buckets: [Bucket; PARTS],
}

impl Throttle {
    pub fn new(ratio: f64, window_ms: f64) -> Self {
        let width_ms = window_ms / PARTS as f64;
        Self { ratio, width_ms, newest_start: 0.0, buckets: Default::default() }
    }

    /// The probability that a call is refused now.
    pub fn probability(&mut self, now: f64) -> f64 {
        self.newest(now);
        let requests: f64 = self.buckets.iter().map(|bucket| bucket.requests).sum();
        let accepts: f64 = self.buckets.iter().map(|bucket| bucket.accepts).sum();
        ((requests - self.ratio * accepts) / (requests + 1.0)).max(0.0)
    }

    /// Refuses a call by chance, and then returns the probability with which it did. `random` is from
    /// 0 up to 1.
    pub fn refuse(&mut self, random: f64, now: f64) -> Option<f64> {
        let probability = self.probability(now);
        (random < probability).then(|| {
            self.record(false, now);
            probability
        })
    }

    pub fn record(&mut self, is_accepted: bool, now: f64) {
        let bucket = self.newest(now);
        bucket.requests += 1.0;
        bucket.accepts += f64::from(is_accepted);
    }

    fn newest(&mut self, now: f64) -> &mut Bucket {
        roll(&mut self.buckets, &mut self.newest_start, self.width_ms, now);
        &mut self.buckets[PARTS - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_the_requests_beyond_the_ratio_until_they_leave_the_window() {
        let mut throttle = Throttle::new(3.0, 1000.0);
        (0..6).for_each(|call| throttle.record(call < 2, 0.0));
        assert_eq!(throttle.refuse(0.0, 0.0), None);
        throttle.record(false, 0.0);
        assert_eq!(throttle.refuse(0.125, 500.0), None);
        assert_eq!(throttle.refuse(0.124, 500.0), Some(0.125));
        // The refusal counts as a request, and stays when the others have gone.
        let probabilities = [999.0, 1000.0, 1500.0].map(|now| throttle.probability(now));
        assert_eq!(probabilities, [2.0 / 9.0, 0.5, 0.0]);
    }
}
