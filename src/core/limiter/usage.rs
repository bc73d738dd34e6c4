//! What a key owes, and for how long.

use super::algorithm::Settings;
use super::key_state::KeyState;
use super::layout::PAUSE;

/// Each list has an entry for each limit.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyUse {
    pub settings: Vec<Settings>,
    /// The permits that have not returned yet, or the slots that are held.
    pub used: Vec<f64>,
    /// What is left of a pause, or 0.
    pub paused_ms: f64,
}

impl KeyState<'_> {
    pub fn usage(&self) -> KeyUse {
        let limits = self.layout.limits.iter().zip(self.in_force.settings);
        let used = limits.map(|((kind, words), it)| kind.used(it, &self.record[words.clone()]));
        KeyUse {
            settings: self.in_force.settings.to_vec(),
            used: used.collect(),
            paused_ms: (self.true_pause_end() - self.now).max(0.0),
        }
    }

    /// Until when a record that is stored now must be kept. Under an override, that is no sooner than
    /// without it, since the override may be cleared at any moment.
    #[inline(always)]
    pub fn idle_at(&self) -> f64 {
        match self.timeline() {
            None => self.repaid_under(self.in_force.settings),
            Some(timeline) => self.repaid_under(&timeline.configured).max(self.repaid_at()),
        }
    }

    /// When the key's pause is over, and every limit has its full quota again.
    #[inline]
    pub fn repaid_at(&self) -> f64 {
        let Some(timeline) = self.timeline() else {
            return self.repaid_under(self.in_force.settings);
        };
        self.after_longest(self.layout.limits.iter().enumerate().map(|(index, (kind, words))| {
            let reset_ms = |settings: &_, state: &_, time| kind.reset_ms(settings, state, time);
            timeline.wait_ms((index, *kind), &self.record[words.clone()], self.now, reset_ms)
        }))
    }

    #[inline]
    fn repaid_under(&self, settings: &[Settings]) -> f64 {
        self.after_longest(
            self.layout.limits.iter().zip(settings).map(|((kind, words), it)| {
                kind.reset_ms(it, &self.record[words.clone()], self.now)
            }),
        )
    }

    #[inline]
    fn after_longest(&self, resets_ms: impl Iterator<Item = f64>) -> f64 {
        (self.now + resets_ms.fold(0.0, f64::max)).max(f64::from_bits(self.record[PAUSE]))
    }
}
