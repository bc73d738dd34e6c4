//! Refuses calls while the event loop is overloaded, lowest priority first.
//!
//! A timer ticks every `TICK_MS`, and its lateness is the loop's delay. A busy loop runs all the
//! work that is ready before it runs a timer, so the delay is in proportion to the calls admitted
//! between two ticks. During an overload that number is rationed, and the ration is steered to hold
//! the delay at its maximum. The loop then stays fully used, where refusing all or nothing would
//! leave it idle and flooded in turn.

use arrayvec::ArrayVec;

pub const TICK_MS: f64 = 10.0;

/// This many late ticks close together begin an overload. On-time ticks wear the count down.
const LATE_TICKS: f64 = 2.5;
const FORGET_LATE_TICK_MS: f64 = 200.0;
/// A delay under this share of the one before is a backlog that is draining by itself.
const DRAINING: f64 = 0.8;
/// An overload ends once the delay has been under half the maximum for this long.
const RECOVERY_MS: f64 = 1000.0;
/// With no overload, the ticks stop after this long without a call.
const IDLE_MS: f64 = 2000.0;
/// The time constant of the ration, and of the rates of calls.
const SMOOTHING_MS: f64 = 500.0;
/// One long pause moves the ration no further than a delay of this length does.
const MAX_STEP_MS: f64 = 100.0;
const MIN_RATION: f64 = 0.05;
/// Further priorities are counted with their nearest neighbour.
const MAX_LEVELS: usize = 32;

/// The recent calls of one priority, refused ones included.
struct Level {
    priority: f64,
    calls: f64,
}

struct Overload {
    /// Calls to admit for each tick.
    ration: f64,
    /// Higher priorities are admitted, and lower ones refused. This one spends `credit`.
    cutoff: f64,
    credit: f64,
    calm_ms: f64,
}

pub struct Shedder {
    max_delay_ms: f64,
    /// `None` while the timer is stopped.
    last_tick: Option<f64>,
    last_call: f64,
    delay_ms: f64,
    late_ticks: f64,
    admitted_since_tick: f64,
    /// Highest priority first. Their counts fade as `counted_ms` does.
    levels: ArrayVec<Level, MAX_LEVELS>,
    counted_ms: f64,
    overload: Option<Overload>,
}

impl Shedder {
    pub fn new(max_delay_ms: f64) -> Self {
        Self {
            max_delay_ms,
            last_tick: None,
            last_call: 0.0,
            delay_ms: 0.0,
            late_ticks: 0.0,
            admitted_since_tick: 0.0,
            levels: ArrayVec::new(),
            counted_ms: 0.0,
            overload: None,
        }
    }

    pub fn is_overloaded(&self) -> bool {
        self.overload.is_some()
    }

    pub fn delay_ms(&self) -> f64 {
        self.delay_ms
    }

    /// Forgets everything, as the timer starts.
    pub fn start(&mut self, now: f64) {
        *self = Self { last_tick: Some(now), last_call: now, ..Self::new(self.max_delay_ms) };
    }

    pub fn admit(&mut self, priority: f64, now: f64) -> bool {
        self.last_call = now;
        self.count(priority);
        // Under a flood each turn of the loop is many times longer than the last, so the one that
        // completes the count is not left to run its course.
        let since_tick_ms = now - self.last_tick.unwrap_or(now);
        if self.overload.is_none()
            && self.late_ticks + 1.0 >= LATE_TICKS
            && self.is_late(since_tick_ms - TICK_MS)
        {
            self.begin_overload(since_tick_ms);
        }
        let is_admitted = self.overload.as_mut().is_none_or(|overload| {
            let has_credit = priority == overload.cutoff && overload.credit >= 1.0;
            overload.credit -= f64::from(has_credit);
            has_credit || priority > overload.cutoff
        });
        self.admitted_since_tick += f64::from(is_admitted);
        is_admitted
    }

    /// Returns whether the timer must go on.
    pub fn tick(&mut self, now: f64) -> bool {
        let elapsed_ms = now - self.last_tick.replace(now).unwrap_or(now);
        let delay_ms = (elapsed_ms - TICK_MS).max(0.0);
        if self.overload.is_some() {
            self.steer(elapsed_ms, delay_ms);
        } else if self.is_late(delay_ms) {
            self.late_ticks += 1.0;
            if self.late_ticks >= LATE_TICKS {
                self.begin_overload(elapsed_ms);
            }
        } else if delay_ms <= self.max_delay_ms {
            self.late_ticks = (self.late_ticks - elapsed_ms / FORGET_LATE_TICK_MS).max(0.0);
        }
        self.delay_ms = delay_ms;
        self.admitted_since_tick = 0.0;
        self.fade(elapsed_ms);
        self.share_ration();
        self.overload.is_some() || now - self.last_call < IDLE_MS || delay_ms > self.max_delay_ms
    }

    fn is_late(&self, delay_ms: f64) -> bool {
        delay_ms > self.max_delay_ms && delay_ms >= DRAINING * self.delay_ms
    }

    /// The time between two ticks when the delay is at its maximum.
    fn turn_ms(&self) -> f64 {
        self.max_delay_ms + TICK_MS
    }

    fn begin_overload(&mut self, elapsed_ms: f64) {
        let ration = (self.admitted_since_tick * self.turn_ms() / elapsed_ms).max(1.0);
        let cutoff = self.cutoff_for(ration, self.counted_ms + elapsed_ms).0;
        self.overload = Some(Overload { ration, cutoff, credit: 0.0, calm_ms: 0.0 });
        self.late_ticks = 0.0;
    }

    fn steer(&mut self, elapsed_ms: f64, delay_ms: f64) {
        let calls: f64 = self.levels.iter().map(|level| level.calls).sum();
        let demand = calls * self.turn_ms() / (self.counted_ms + elapsed_ms).max(TICK_MS);
        let Some(overload) = &mut self.overload else { return };
        let headroom = (1.0 - delay_ms / self.max_delay_ms).max(-1.0);
        let steered =
            overload.ration * (headroom * elapsed_ms.min(MAX_STEP_MS) / SMOOTHING_MS).exp();
        // A ration far above the demand would take long to come down again.
        overload.ration = steered.min(2.0 * demand + 1.0).max(MIN_RATION);
        overload.calm_ms = if headroom > 0.5 { overload.calm_ms + elapsed_ms } else { 0.0 };
        if overload.calm_ms >= RECOVERY_MS {
            self.overload = None;
        }
    }

    fn share_ration(&mut self) {
        let Some(ration) = self.overload.as_ref().map(|overload| overload.ration) else { return };
        let (cutoff, left) = self.cutoff_for(ration, self.counted_ms);
        if let Some(overload) = &mut self.overload {
            overload.cutoff = cutoff;
            // Fractions add up to a call, but whole calls that nobody used do not.
            overload.credit = (overload.credit + left).min(left + 1.0);
        }
    }

    /// The priority at which the ration runs out, or else the lowest, and what is left for it.
    fn cutoff_for(&self, ration: f64, counted_ms: f64) -> (f64, f64) {
        let mut left = ration;
        for (index, level) in self.levels.iter().enumerate() {
            let demand = level.calls * self.turn_ms() / counted_ms.max(TICK_MS);
            if demand >= left || index + 1 == self.levels.len() {
                return (level.priority, left);
            }
            left -= demand;
        }
        // No call has come lately, so the default priority is the best guess.
        (0.0, left)
    }

    fn count(&mut self, priority: f64) {
        let index = self.levels.partition_point(|level| level.priority > priority);
        let is_known = self.levels.get(index).is_some_and(|level| level.priority == priority);
        if is_known || self.levels.try_insert(index, Level { priority, calls: 1.0 }).is_err() {
            self.levels[index.min(MAX_LEVELS - 1)].calls += 1.0;
        }
    }

    fn fade(&mut self, elapsed_ms: f64) {
        let kept = (-elapsed_ms.min(MAX_STEP_MS) / SMOOTHING_MS).exp();
        self.counted_ms = (self.counted_ms + elapsed_ms) * kept;
        self.levels.retain(|level| {
            level.calls *= kept;
            level.calls > 0.01
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_DELAY_MS: f64 = 50.0;

    struct EventLoop {
        shedder: Shedder,
        now: f64,
    }

    impl EventLoop {
        fn new() -> Self {
            let (mut shedder, now) = (Shedder::new(MAX_DELAY_MS), 5000.0);
            shedder.start(now);
            Self { shedder, now }
        }

        /// Returns whether the timer goes on.
        fn tick_after(&mut self, delay_ms: f64) -> bool {
            self.now += TICK_MS + delay_ms;
            self.shedder.tick(self.now)
        }

        fn with_delays(delays_ms: &[f64]) -> Self {
            let mut event_loop = Self::new();
            delays_ms.iter().for_each(|&delay_ms| _ = event_loop.tick_after(delay_ms));
            event_loop
        }

        /// For `turns` turns, each priority calls once a millisecond, and an admitted call works for
        /// `work_ms`. Returns the share of each priority's calls that was admitted.
        fn flood(&mut self, priorities: &[f64], work_ms: f64, turns: usize) -> Vec<f64> {
            let (mut calls, mut admitted) = (0.0, vec![0.0; priorities.len()]);
            for _ in 0..turns {
                let mut busy_ms = 0.0;
                for _ in 0..(TICK_MS + self.shedder.delay_ms()).min(1000.0) as usize {
                    calls += 1.0;
                    for (count, &priority) in admitted.iter_mut().zip(priorities) {
                        if self.shedder.admit(priority, self.now + busy_ms) {
                            (*count, busy_ms) = (*count + 1.0, busy_ms + work_ms);
                        }
                    }
                }
                self.tick_after((busy_ms - TICK_MS).max(0.0));
            }
            admitted.iter().map(|count| count / calls).collect()
        }
    }

    #[test]
    fn three_late_ticks_close_together_begin_an_overload() {
        let overloads =
            |delays_ms: &[f64]| EventLoop::with_delays(delays_ms).shedder.is_overloaded();
        assert!(overloads(&[51.0, 51.0, 51.0]));
        assert!(!overloads(&[51.0, 51.0]));
        assert!(!overloads(&[50.0; 9]));
        assert!(overloads(&[51.0, 51.0, 40.0, 30.0, 51.0]));
        assert!(!overloads(&[51.0, 51.0, 50.0, 50.0, 51.0]));
        assert!(!overloads(&[1000.0, 700.0, 500.0, 300.0, 100.0]), "a draining backlog");
        assert!(overloads(&[1000.0, 1000.0, 700.0, 700.0]));
    }

    #[test]
    fn the_third_late_turn_is_cut_short_by_its_own_calls() {
        let admits = |delays_ms: &[f64], after_ms| {
            let EventLoop { mut shedder, now } = EventLoop::with_delays(delays_ms);
            shedder.admit(0.0, now + after_ms)
        };
        assert!(!admits(&[51.0, 51.0], 61.0));
        assert!(admits(&[51.0, 51.0], 60.0));
        assert!(admits(&[51.0], 61.0));
    }

    #[test]
    fn a_turn_that_is_cut_short_still_admits_the_priorities_that_fit() {
        let EventLoop { mut shedder, now } = EventLoop::with_delays(&[51.0, 51.0]);
        (0..80).for_each(|_| shedder.count(2.0));
        (0..90).for_each(|call| assert!(shedder.admit(f64::from(call % 3), now)));
        // The ration is 22.5 calls, of which priority 2 needs 19.
        assert_eq!([2.0, 1.0].map(|priority| shedder.admit(priority, now + 240.0)), [true, false]);
    }

    #[test]
    fn a_flood_is_held_at_the_maximum_delay_by_refusing_the_lowest_priorities() {
        let (mut event_loop, priorities) = (EventLoop::new(), [0.0, 5.0, -1.0]);
        // The loop has time for all of one priority and a half of the next.
        let work_ms = 1.0 / 1.5;
        event_loop.flood(&priorities, work_ms, 100);
        let shares = event_loop.flood(&priorities, work_ms, 100);
        assert!((shares[0] - 0.5).abs() < 0.03, "{shares:?}");
        assert_eq!(shares[1..], [1.0, 0.0]);
        assert!((event_loop.shedder.delay_ms() - MAX_DELAY_MS).abs() < 5.0);

        event_loop.flood(&[5.0], 2.0, 200);
        assert!((event_loop.flood(&[5.0], 2.0, 100)[0] - 0.5).abs() < 0.03);
        assert_eq!(event_loop.shedder.levels.len(), 1, "unused priorities are forgotten");
    }

    #[test]
    fn more_priorities_than_levels_are_still_refused_from_the_lowest_up() {
        let (mut event_loop, priorities) =
            (EventLoop::new(), Vec::from_iter((0..40).rev().map(f64::from)));
        event_loop.flood(&priorities, 1.0 / 10.5, 80);
        let shares = event_loop.flood(&priorities, 1.0 / 10.5, 20);
        assert!(shares.is_sorted_by(|higher, lower| higher >= lower), "{shares:?}");
        assert_eq!((shares[4], shares[20]), (1.0, 0.0));
    }

    #[test]
    fn the_first_ration_is_what_would_have_fitted_the_late_turn() {
        let mut event_loop = EventLoop::with_delays(&[170.0, 170.0]);
        let admitted = |EventLoop { shedder, now }: &mut EventLoop| {
            (0..90).filter(|_| shedder.admit(0.0, *now)).count()
        };
        assert_eq!(admitted(&mut event_loop), 90);
        event_loop.tick_after(170.0);
        assert_eq!(admitted(&mut event_loop), 30);
        // A turn whose ration went unused adds one call at most.
        event_loop.tick_after(MAX_DELAY_MS);
        event_loop.tick_after(MAX_DELAY_MS);
        assert_eq!(admitted(&mut event_loop), 31);
        // A long pause counts as 100 ms at twice the maximum: 30 × e^-0.2.
        event_loop.tick_after(200.0);
        assert_eq!(admitted(&mut event_loop), 24);
    }

    #[test]
    fn the_ration_stays_near_the_demand() {
        let mut event_loop = EventLoop::with_delays(&[51.0; 3]);
        let shedder = &mut event_loop.shedder;
        (0..10).for_each(|_| shedder.count(0.0));
        shedder.counted_ms = 140.0;
        shedder.overload.as_mut().unwrap().ration = 1000.0;
        // Ten calls in 200 ms are three in a turn.
        event_loop.tick_after(MAX_DELAY_MS);
        assert_eq!(event_loop.shedder.overload.unwrap().ration, 2.0 * 3.0 + 1.0);
    }

    #[test]
    fn an_overload_ends_after_a_second_under_half_the_maximum() {
        let ticks_left = |delay_ms| {
            let mut event_loop = EventLoop::with_delays(&[51.0; 3]);
            (1..500).find(|_| {
                assert!(event_loop.tick_after(delay_ms));
                !event_loop.shedder.is_overloaded()
            })
        };
        assert_eq!([0.0, 24.0, 25.0].map(ticks_left), [Some(100), Some(30), None]);
    }

    #[test]
    fn the_timer_stops_at_the_first_punctual_tick_two_seconds_after_a_call() {
        let mut event_loop = EventLoop::with_delays(&[0.0; 50]);
        assert_eq!((51..500).find(|_| !event_loop.tick_after(0.0)), Some(200));
        event_loop.shedder.admit(0.0, event_loop.now);
        assert_eq!((1..500).find(|_| !event_loop.tick_after(0.0)), Some(200));
        assert_eq!([51.0, 50.0].map(|delay_ms| event_loop.tick_after(delay_ms)), [true, false]);
    }
}
