//! Limits retries and hedges to a share of first attempts, plus a fixed minimum.
//!
//! Attempts are counted in tenths of the window. Rounding never allows an extra retry: a first
//! attempt is forgotten up to a tenth early, and a retry up to a tenth late.

use bytemuck::{Pod, Zeroable};

use super::buckets::roll;

const PARTS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub ratio: f64,
    /// Retries that a window allows with no first attempt in it.
    pub floor: f64,
    pub window_ms: f64,
}

impl Rules {
    pub fn new(ratio: f64, min_per_second: f64, window_ms: f64) -> Self {
        // Infinity times 0 is NaN, which `max` turns into 0.
        Self { ratio, floor: (min_per_second * window_ms / 1000.0).max(0.0), window_ms }
    }

    fn width_ms(&self) -> f64 {
        self.window_ms / PARTS as f64
    }
}

/// Attempts that a sharer has already made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    pub first_attempts: f64,
    /// How long ago the oldest of the first attempts was made. All of them count as that old.
    pub age_ms: f64,
    pub retries: f64,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Bucket {
    first_attempts: f64,
    retries: f64,
}

/// The attempts in the window. It is stored as it is, so its fields are part of the stored formats.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Attempts {
    newest_start: f64,
    buckets: [Bucket; PARTS + 1],
}

impl Attempts {
    /// Counts a first attempt.
    pub fn deposit(&mut self, rules: &Rules, now: f64) {
        self.newest(rules, now).first_attempts += 1.0;
    }

    /// Counts attempts whether or not the budget allowed them.
    pub fn add(&mut self, rules: &Rules, report: Report, now: f64) {
        self.newest(rules, now).retries += report.retries;
        let back = ((self.newest_start - (now - report.age_ms)) / rules.width_ms()).ceil();
        if let Some(index) = PARTS.checked_sub(back as usize) {
            self.buckets[index].first_attempts += report.first_attempts;
        }
    }

    /// Whole retries that could be withdrawn now.
    pub fn balance(&mut self, rules: &Rules, now: f64) -> f64 {
        self.newest(rules, now);
        let first_attempts: f64 =
            self.buckets[1..].iter().map(|bucket| bucket.first_attempts).sum();
        let retries = self.retries();
        // The 1e-9 absorbs rounding: in floating point, 0.29 × 100 falls just short of 29.
        (rules.floor + (rules.ratio * first_attempts).max(0.0) - retries + 1e-9).floor().max(0.0)
    }

    /// The retries in the window, as of the last use.
    pub fn retries(&self) -> f64 {
        self.buckets.iter().map(|bucket| bucket.retries).sum()
    }

    /// Counts a retry and returns true, if the budget allows one.
    pub fn withdraw(&mut self, rules: &Rules, now: f64) -> bool {
        let allowed = self.balance(rules, now) >= 1.0;
        self.newest(rules, now).retries += f64::from(allowed);
        allowed
    }

    /// For a clock that can step back, so that the step costs one window at most.
    pub fn rewind_to(&mut self, now: f64) {
        self.newest_start = self.newest_start.min(now);
    }

    /// When everything that was counted up to `now` has been forgotten.
    pub fn idle_at(rules: &Rules, now: f64) -> f64 {
        now + rules.window_ms + rules.width_ms()
    }

    fn newest(&mut self, rules: &Rules, now: f64) -> &mut Bucket {
        roll(&mut self.buckets, &mut self.newest_start, rules.width_ms(), now);
        &mut self.buckets[PARTS]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn attempts_that_are_reported_late_are_forgotten_on_time() {
        let rules = &Rules::new(1.0, 0.0, 1000.0);
        let balances = |age_ms| {
            let mut budget = Attempts::default();
            budget.add(rules, Report { first_attempts: 7.0, age_ms, retries: 0.0 }, 5000.0);
            [5000.0, 5699.0, 5700.0].map(|now| budget.balance(rules, now))
        };
        assert_eq!([0.0, 250.0, 1000.0].map(balances), [[7.0; 3], [7.0, 7.0, 0.0], [0.0; 3]]);
    }

    proptest! {
        #![proptest_config(crate::core::seeded::config())]

        #[test]
        fn lies_within_a_tenth_of_a_full_log(
            percent in 0u8..=100,
            per_second in 0u8..4,
            steps in prop::collection::vec((any::<bool>(), prop_oneof![9 => 0u16..60, 1 => 0u16..2500]), 0..300),
        ) {
            let rules = &Rules::new(f64::from(percent) / 100.0, per_second.into(), 2000.0);
            let mut budget = Attempts::default();
            let (mut now, mut firsts, mut retries) = (0.0, Vec::new(), Vec::new());
            for (is_retry, gap) in steps {
                now += f64::from(gap);
                let within = |times: &[f64], ms: f64| times.iter().filter(|&time| now - time <= ms).count();
                let fits = |first_ms, retry_ms| {
                    100 * (within(&retries, retry_ms) + 1) <= 200 * usize::from(per_second) + usize::from(percent) * within(&firsts, first_ms)
                };
                if !is_retry {
                    budget.deposit(rules, now);
                    firsts.push(now);
                } else if budget.withdraw(rules, now) {
                    prop_assert!(fits(2000.0, 2000.0));
                    retries.push(now);
                } else {
                    prop_assert!(!fits(1800.0, 2200.0));
                }
            }
        }
    }
}
