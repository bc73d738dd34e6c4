//! The settings of a key that has overrides, over time. The override of all keys is laid over the
//! configured settings, and the key's own over that.

use arrayvec::ArrayVec;

use super::algorithm::Settings;
use super::layout::{MAX_LIMITS, RecordLayout};
use super::limit::AlgorithmKind;
use super::refusal::Shortfall;
use super::schedule::Schedule;

/// The overrides that concern one key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub all: Schedule,
    pub key: Schedule,
}

struct Phase {
    from: f64,
    settings: ArrayVec<Settings, MAX_LIMITS>,
}

pub struct Timeline {
    /// In order. The first has no beginning, and the last no end.
    phases: Vec<Phase>,
    present: usize,
    /// The settings without overrides.
    pub(super) configured: ArrayVec<Settings, MAX_LIMITS>,
}

impl Overrides {
    /// Only a scope has overrides, so WebAssembly has none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        cfg!(not(native)) || self.all.is_empty() && self.key.is_empty()
    }

    /// `None` if no override matters any more.
    #[inline]
    pub fn timeline(&self, layout: &RecordLayout, control: &[u64], now: f64) -> Option<Timeline> {
        let matters = !self.is_empty() && self.all.kept_until().max(self.key.kept_until()) > now;
        matters.then(|| Timeline::new(self, layout, control, now))
    }
}

impl Timeline {
    fn new(overrides: &Overrides, layout: &RecordLayout, control: &[u64], now: f64) -> Self {
        let (configured, limits) = (layout.base.in_force(control), layout.limits());
        let previous = configured.previous.filter(|&(_, changed_at)| changed_at <= now);
        let schedules = [&overrides.all, &overrides.key];
        let phase = |from: f64| {
            let earlier = previous.filter(|&(_, changed_at)| from < changed_at);
            let base = earlier.map_or(configured.settings, |(settings, _)| settings);
            let mut settings: ArrayVec<_, _> = base.iter().copied().collect();
            for changes in schedules.iter().filter_map(|it| it.changes_at(limits, from, now)) {
                settings.iter_mut().zip(changes).for_each(|(it, &change)| it.change(change));
            }
            Phase { from, settings }
        };
        let mut times = vec![f64::NEG_INFINITY];
        times.extend(previous.map(|(_, changed_at)| changed_at));
        times.extend(schedules.iter().flat_map(|it| it.change_times(limits, now)));
        times.sort_unstable_by(f64::total_cmp);
        Self {
            present: times.iter().rposition(|&time| time <= now).unwrap_or(0),
            phases: times.into_iter().map(phase).collect(),
            configured: configured.settings.iter().copied().collect(),
        }
    }

    /// The settings in force.
    pub(super) fn settings(&self) -> &[Settings] {
        &self.phases[self.present].settings
    }

    /// Credits the time before each past change at the rate that was then in force.
    pub(super) fn carry_over(&self, index: usize, kind: AlgorithmKind, state: &mut [u64]) {
        for pair in self.phases[..=self.present].windows(2) {
            kind.carry_over(
                &pair[0].settings[index],
                &pair[1].settings[index],
                state,
                pair[1].from,
            );
        }
    }

    /// The wait for one limit, allowing for the overrides that expire meanwhile. `wait_ms` gives the wait
    /// of a state from a given time, if its settings never changed.
    pub(super) fn wait_ms(
        &self,
        (index, kind): (usize, AlgorithmKind),
        state: &[u64],
        now: f64,
        wait_ms: impl Fn(&Settings, &[u64], f64) -> f64,
    ) -> f64 {
        let (mut state, mut time) = (std::borrow::Cow::from(state), now);
        let mut settings = &self.settings()[index];
        for next in &self.phases[self.present + 1..] {
            if time + wait_ms(settings, &state, time) <= next.from {
                break;
            }
            kind.carry_over(settings, &next.settings[index], state.to_mut(), next.from);
            (settings, time) = (&next.settings[index], next.from);
            kind.advance(settings, state.to_mut(), time);
        }
        time - now + wait_ms(settings, &state, time)
    }

    /// Corrects `wait` if an override expires before it ends. A waiter then asks again at the expiry.
    #[cold]
    pub(super) fn across_expiry(
        &self,
        wait: Shortfall,
        (index, kind): (usize, AlgorithmKind),
        state: &[u64],
        cost: f64,
        now: f64,
    ) -> Shortfall {
        let Some(next) = self.phases.get(self.present + 1).filter(|_| !wait.is_until_woken())
        else {
            return wait;
        };
        let ms = self.wait_ms((index, kind), state, now, |settings, state, time| {
            kind.shortfall(settings, state, cost, time).map_or(0.0, |it| it.retry_after_ms)
        });
        let recheck_ms = wait.recheck_ms.min(Shortfall::of(next.from - now).recheck_ms);
        Shortfall { retry_after_ms: Shortfall::of(ms).retry_after_ms, recheck_ms, ..wait }
    }
}
