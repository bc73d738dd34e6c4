//! Brings a stored record up to the present time, under the settings that were in force meanwhile.

use std::ops::Range;

use super::key_state::{KeyState, MAX_HORIZON_MS};
use super::layout::{PAUSE, RecordLayout, TURN};
use super::limit::AlgorithmKind;
use super::timeline::Timeline;

impl RecordLayout {
    /// For a clock that can be set back, such as Redis's. A record that is further ahead than any
    /// reservation is moved back to `now` with its debt, rather than wait for the clock to catch up.
    pub fn follow_clock_back(&self, record: &mut [u64], now: f64) {
        let as_of =
            |(kind, words): &(AlgorithmKind, Range<usize>)| kind.as_of(&record[words.clone()]);
        let back_ms = self.limits.iter().map(as_of).fold(now, f64::max) - now;
        if back_ms <= MAX_HORIZON_MS + 1.0 {
            return;
        }
        let limit_times = self.limits.iter().map(|(kind, words)| words.start + kind.as_of_word());
        for word in (PAUSE..TURN.end).chain(limit_times) {
            record[word] = (f64::from_bits(record[word]) - back_ms).max(0.0).to_bits();
        }
    }

    /// Brings a record up to `now`. `fresh` means that the key is new, and `record` is all zeros.
    #[inline(always)]
    pub fn open<'a>(
        &'a self,
        control: &'a [u64],
        record: &'a mut [u64],
        fresh: bool,
        now: f64,
    ) -> KeyState<'a> {
        self.open_under(control, None, record, fresh, now, 0.0)
    }

    /// Like `open`, for a key that may have overrides. It leaves each limit that catches up `late_ms`
    /// before `now`, for `serve`.
    #[inline(always)]
    pub fn open_under<'a>(
        &'a self,
        control: &'a [u64],
        timeline: Option<&'a Timeline>,
        record: &'a mut [u64],
        fresh: bool,
        now: f64,
        late_ms: f64,
    ) -> KeyState<'a> {
        let mut in_force = self.base.in_force(control);
        if let Some(timeline) = timeline {
            in_force.settings = timeline.settings();
        }
        let mut refilled = false;
        for (index, (kind, words)) in self.limits.iter().enumerate() {
            let (settings, state) = (&in_force.settings[index], &mut record[words.clone()]);
            if fresh {
                kind.start(settings, state, now);
                refilled |= kind.remembers_refusals() && kind.reset_ms(settings, state, now) > 0.0;
                continue;
            }
            if let Some(timeline) = timeline {
                timeline.carry_over(index, *kind, state);
            } else if let Some((previous, changed_at)) = in_force.previous
                // A change that lies far ahead was made before the clock was set back.
                && changed_at <= now + MAX_HORIZON_MS
            {
                kind.carry_over(&previous[index], settings, state, changed_at);
            }
            refilled |= kind.advance(settings, state, kind.time_at(now, -late_ms));
        }
        let mut key_state = KeyState {
            layout: self,
            in_force,
            timeline,
            record,
            now,
            refilled,
            wakes_sharers: false,
        };
        if let Some(word) = self.resets {
            let resets = self.base.resets(control);
            if std::mem::replace(&mut key_state.record[word], resets) != resets && !fresh {
                key_state.reset();
            }
        }
        key_state
    }
}
