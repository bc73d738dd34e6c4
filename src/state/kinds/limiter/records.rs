//! How a limiter in memory finds a key's record, and applies one step to it atomically.

use super::SharedSlots;
use super::override_source::OverrideSource;
use crate::core::limiter::control::Windows;
use crate::core::limiter::{KeyState, Overrides, RecordLayout, Schedule};
use crate::state::error::ScopeError;
use crate::state::table::{Change, Entry, Key, Table};

pub struct Limiter<T> {
    pub(super) layout: RecordLayout,
    pub table: T,
    /// Whether to compare its windows with those of its sharers. See `control`.
    pub(super) compares_windows: bool,
    /// A sharer has a longer window, so this limiter's records are under keys of their own.
    pub(super) has_own_records: bool,
    /// For a concurrency limit in a scope. Every step on a key's record then goes through it.
    pub(super) slots: Option<Box<SharedSlots>>,
    pub(super) overrides: OverrideSource,
}

/// What a step needs beyond the key's record at the present time.
#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    /// See `RecordLayout::open_under`.
    pub(super) late_ms: f64,
    /// When the lease that the step corrects was charged.
    pub(super) charged_at: Option<f64>,
}

/// When a stored record may be forgotten, under the settings now in force.
pub(super) fn idle_at(layout: &RecordLayout) -> impl Fn(Entry) -> f64 {
    |entry| layout.open(entry.control, entry.record, false, entry.now).idle_at()
}

/// Like `idle_at`, under the override of all keys.
fn overridden_idle_at(layout: &RecordLayout, all: &Schedule) -> impl Fn(Entry) -> f64 {
    move |Entry { control, record, now, .. }| {
        let overrides = Overrides { all: all.clone(), key: Schedule::default() };
        let timeline = overrides.timeline(layout, control, now);
        layout.open_under(control, timeline.as_ref(), record, false, now, 0.0).repaid_at()
    }
}

#[inline]
fn change_of(key: Key, is_changed: bool, key_state: &KeyState) -> Change {
    match key {
        _ if !is_changed => Change::Discard,
        None => Change::Store { idle_at: f64::INFINITY },
        Some(_) => Change::Store { idle_at: key_state.idle_at() },
    }
}

/// Stands for `key` among the records of the limiters with these windows. It begins with two lone
/// surrogates, which no well-formed text has.
#[cold]
fn own_key(layout: &RecordLayout, key: Key) -> Vec<u16> {
    let tag: [u16; 4] = bytemuck::cast(layout.base().windows_tag());
    [&[0xDFFF, 0xDFFF, key.is_some().into()], &tag[..], key.unwrap_or_default()].concat()
}

impl<T: Table> Limiter<T> {
    /// A faster `with_key_state` for the usual limiter, which has no shared slots, no override for the
    /// key, and the same windows as its sharers. For any other it returns false, and `step` has no
    /// effect on the table.
    #[inline(always)]
    pub(super) fn with_plain_key_state(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        mut step: impl FnMut(&mut KeyState) -> bool,
    ) -> Result<bool, ScopeError> {
        let Self {
            layout,
            table,
            compares_windows,
            has_own_records: false,
            slots: None,
            overrides,
        } = self
        else {
            return Ok(false);
        };
        overrides.prepare(key)?;
        if !overrides.current.is_empty() {
            return Ok(false);
        }
        table.update_rechecking(key, clock, idle_at(layout), |entry| {
            if *compares_windows
                && (layout.base().compare_windows(entry.control) != Windows::Equal
                    || overrides.new_stamp(entry.control).is_some())
            {
                return (Change::Discard, false);
            }
            let mut key_state = layout.open(entry.control, entry.record, entry.fresh, entry.now);
            (change_of(key, step(&mut key_state), &key_state), true)
        })
    }

    /// `step` is told whether the key is new, and says whether to store the record.
    #[inline]
    pub(super) fn with_key_state<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        step: impl FnMut(&mut KeyState, bool) -> (bool, R),
    ) -> Result<R, ScopeError> {
        self.with_timed_key_state(key, Timing::default(), clock, step)
    }

    #[inline(never)]
    pub(super) fn with_timed_key_state<R>(
        &mut self,
        key: Key,
        Timing { late_ms, charged_at }: Timing,
        mut clock: impl FnMut() -> f64,
        mut step: impl FnMut(&mut KeyState, bool) -> (bool, R),
    ) -> Result<R, ScopeError> {
        let Self { layout, table, compares_windows, has_own_records, slots, overrides } = self;
        loop {
            overrides.prepare(key)?;
            let own_key = has_own_records.then(|| own_key(layout, key));
            let (key, mut must_note_windows) = (own_key.as_deref().or(key), false);
            let (mut wakes_sharers, mut new_stamp, mut now) = (false, None, f64::NEG_INFINITY);
            let apply = |Entry { control, record, fresh, now: time }: Entry| {
                (new_stamp, now) = (overrides.new_stamp(control), time);
                let windows = match compares_windows {
                    true => layout.base().compare_windows(control),
                    false => Windows::Equal,
                };
                if new_stamp.is_some() || (windows == Windows::Shorter) != *has_own_records {
                    return (Change::Discard, None);
                }
                let timeline = overrides.current.timeline(layout, control, now);
                let mut key_state =
                    layout.open_under(control, timeline.as_ref(), record, fresh, now, late_ms);
                // Waiting until there are permits to protect keeps a limiter that is made only to reset or
                // pause the name from setting the running ones apart.
                must_note_windows =
                    windows == Windows::Longer && key_state.has_permits_in_a_window();
                let (is_changed, answer) = step(&mut key_state, fresh);
                wakes_sharers = is_changed && key_state.wakes_sharers;
                (change_of(key, is_changed, &key_state), Some(answer))
            };
            let idle_at = overridden_idle_at(layout, &overrides.current.all);
            let answer = match slots {
                None => table.update_rechecking(key, &mut clock, idle_at, apply)?,
                Some(slots) => {
                    let answer = slots.update(key, charged_at, &mut clock, idle_at, apply)?;
                    match answer {
                        // The limiter moves to other records, where its releases cannot free these.
                        None if new_stamp.is_none() => slots.free_all(),
                        Some(_) if wakes_sharers => slots.wake_sharers(),
                        _ => {}
                    }
                    answer
                }
            };
            if must_note_windows {
                table.update_control(&mut clock, |words, _| layout.base().note_windows(words))?;
            }
            overrides.forget_ended(now);
            match (answer, new_stamp) {
                (Some(answer), _) => return Ok(answer),
                (None, Some(stamp)) => overrides.look_again(stamp)?,
                (None, None) => *has_own_records = !*has_own_records,
            }
        }
    }
}
