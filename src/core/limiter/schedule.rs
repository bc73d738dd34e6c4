//! One override over time: the latest, its expiry, and the few that came before it.
//!
//! A record is only brought up to date when it is used. The earlier overrides are kept so that the time
//! since then is credited at the rates that were in force.

use bytemuck::cast_slice;

use super::algorithm::Settings;

/// How many steps a schedule keeps. If a record was last used before the oldest of them, the time up
/// to that step is credited at that step's rate.
pub const MAX_STEPS: usize = 4;

const UNTIL: usize = 0;
const KEPT_UNTIL: usize = 1;
const HEAD: usize = 2;

const MINUTE_MS: f64 = 60_000.0;
const YEAR_MS: f64 = 366.0 * 86_400_000.0;

/// An override to put in force.
#[derive(Clone, Copy, Debug)]
pub struct NewOverride<'a> {
    /// For each limit, a change as `Settings::change` takes it.
    pub changes: &'a [Settings],
    /// Infinite for no expiry. With 0, the present override is cleared.
    pub ttl_ms: f64,
}

/// Empty, or these numbers: when the latest override ends, when the schedule may be forgotten, and
/// then each step, oldest first. A step is the time at which it began, and a change for each limit. A
/// step with no override changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule(Vec<f64>);

fn step_numbers(limits: usize) -> usize {
    1 + limits * size_of::<Settings>() / size_of::<f64>()
}

/// How long a schedule is kept after its end: by then, a limit with these settings has refilled.
pub fn history_ms(settings: &[Settings]) -> f64 {
    let refill_ms = |it: &Settings| it.period_ms * (it.burst / it.limit).max(1.0);
    settings.iter().map(refill_ms).fold(MINUTE_MS, f64::max).min(YEAR_MS)
}

impl Schedule {
    pub fn max_numbers(limits: usize) -> usize {
        HEAD + MAX_STEPS * step_numbers(limits)
    }

    /// Numbers that are no schedule of so many limits give an empty one.
    pub fn from_numbers(numbers: &[f64], limits: usize) -> Self {
        let steps = numbers.len().saturating_sub(HEAD);
        let is_whole = steps > 0 && steps.is_multiple_of(step_numbers(limits));
        Self(if is_whole { numbers.to_vec() } else { Vec::new() })
    }

    pub fn numbers(&self) -> &[f64] {
        &self.0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn kept_until(&self) -> f64 {
        self.0.get(KEPT_UNTIL).copied().unwrap_or(f64::NEG_INFINITY)
    }

    /// The override that is in force, and when it ends.
    pub fn in_force(&self, limits: usize, now: f64) -> Option<(&[Settings], f64)> {
        let changes = self.changes_at(limits, now, now)?;
        let changes_nothing = cast_slice::<_, f64>(changes).iter().all(|it| it.is_nan());
        (!changes_nothing).then(|| (changes, self.0[UNTIL]))
    }

    /// Returns false, and changes nothing, if there is no override to clear.
    pub fn set(&mut self, new: NewOverride, history_ms: f64, now: f64) -> bool {
        let limits = new.changes.len();
        if new.ttl_ms == 0.0 && self.in_force(limits, now).is_none() {
            return false;
        }
        let no_override =
            |from: f64| [vec![from], vec![f64::NAN; step_numbers(limits) - 1]].concat();
        let mut steps = match self.kept_until() > now {
            true => self.0[HEAD..].to_vec(),
            false => no_override(f64::NEG_INFINITY),
        };
        if self.kept_until() > now && self.0[UNTIL] <= now {
            steps.extend(no_override(self.0[UNTIL]));
        }
        steps.push(now);
        steps.extend(cast_slice::<_, f64>(new.changes));
        let dropped = steps.len().saturating_sub(MAX_STEPS * step_numbers(limits));
        let until = now + new.ttl_ms;
        self.0 = [&[until, until + history_ms], &steps[dropped..]].concat();
        true
    }

    /// A copy in which `adapt` has replaced each change. It is given the index of the limit.
    pub fn map(&self, limits: usize, adapt: impl Fn(usize, Settings) -> Settings) -> Self {
        let mut numbers = self.0.clone();
        for step in numbers.get_mut(HEAD..).unwrap_or_default().chunks_mut(step_numbers(limits)) {
            for (index, change) in bytemuck::cast_slice_mut(&mut step[1..]).iter_mut().enumerate() {
                *change = adapt(index, *change);
            }
        }
        Self(numbers)
    }

    /// The times at which the override has changed, or will.
    pub(super) fn change_times(&self, limits: usize, now: f64) -> impl Iterator<Item = f64> {
        let starts = self.steps(limits, now).skip(1).map(|step| step[0]);
        starts.chain((self.kept_until() > now).then(|| self.0[UNTIL]).filter(|it| it.is_finite()))
    }

    pub(super) fn changes_at(&self, limits: usize, time: f64, now: f64) -> Option<&[Settings]> {
        let mut steps = self.steps(limits, now);
        let oldest = steps.next().filter(|_| time < self.0[UNTIL])?;
        Some(cast_slice(&steps.rfind(|step| step[0] <= time).unwrap_or(oldest)[1..]))
    }

    /// If the clock was set back to before the latest step, only that step counts.
    fn steps(&self, limits: usize, now: f64) -> std::slice::ChunksExact<'_, f64> {
        let latest = self.0.len().saturating_sub(step_numbers(limits));
        let first = match self.kept_until() > now {
            false => self.0.len(),
            true if self.0[latest] > now => latest,
            true => HEAD,
        };
        self.0[first..].chunks_exact(step_numbers(limits))
    }
}
