//! The record that applies to all of a limiter's keys: a pause, and settings that were changed
//! live.
//!
//! Changed settings are tagged with a hash of the settings that the limiter was constructed with.
//! So a change reaches every limiter that was constructed alike, while a new deployment with other
//! numbers keeps its own.
//!
//! The record also notes the longest window that any sharer has used for each limit. A sharer with a
//! shorter window would forget the other's permits too early, so it keeps records of its own. The note
//! is in the `burst` of the limit's previous settings: a window's burst is always 0, and is never read.
//! A concurrency limit uses its word there to count the resets of all keys.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use siphasher::sip::SipHasher13;

use super::algorithm::Settings;
use super::limit::AlgorithmKind;

const HEADER_WORDS: usize = size_of::<ControlHeader>() / size_of::<u64>();
const SETTINGS_WORDS: usize = size_of::<Settings>() / size_of::<u64>();

/// The start of the control record. Each limit's current settings follow, then each one's previous
/// settings.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ControlHeader {
    paused_until: f64,
    /// The [`Base::tag`] of the limiter that last changed the settings, or 0 if none has.
    tag: u64,
    changed_at: f64,
}

pub fn words(limits: usize) -> usize {
    HEADER_WORDS + 2 * limits * SETTINGS_WORDS
}

pub fn set_pause(control: &mut [u64], until: impl FnOnce(f64) -> f64) {
    let header = &mut cast_slice_mut::<_, ControlHeader>(&mut control[..HEADER_WORDS])[0];
    header.paused_until = until(header.paused_until);
}

/// A word that changes with every `configure`, of any release, and with every `restamp`. A sharer that
/// sees a new value looks for the name's table of overrides.
#[inline]
pub fn stamp(control: &[u64]) -> u64 {
    control[std::mem::offset_of!(ControlHeader, changed_at) / size_of::<u64>()]
}

/// Tells the sharers to look for overrides. The record has no word to spare, so the time of the last
/// change moves back by the smallest possible step.
pub fn restamp(control: &mut [u64]) {
    let header = &mut cast_slice_mut::<_, ControlHeader>(&mut control[..HEADER_WORDS])[0];
    header.changed_at = header.changed_at.next_down();
}

/// The settings that a limiter was constructed with.
pub struct Base {
    settings: Vec<Settings>,
    tag: u64,
    /// For each limit that is a window: the word that notes the longest window, and this limiter's own.
    windows: Vec<(usize, f64)>,
    /// The word that counts resets, if any limit is a concurrency limit.
    resets: Option<usize>,
}

/// How a limiter's windows compare with the longest that its sharers have noted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Windows {
    Equal,
    Longer,
    Shorter,
}

/// The pause and the settings that apply now.
pub struct InForce<'a> {
    pub paused_until: f64,
    pub settings: &'a [Settings],
    /// The settings before the last change, and the time of that change. They are kept so that
    /// earlier time is not credited at the new rate.
    pub previous: Option<(&'a [Settings], f64)>,
}

impl Base {
    pub fn new(limits: &[(AlgorithmKind, Settings)]) -> Self {
        let settings: Vec<_> = limits.iter().map(|&(_, settings)| settings).collect();
        let tag = SipHasher13::new().hash(cast_slice(&settings)) | 1;
        let burst = std::mem::offset_of!(Settings, burst) / size_of::<u64>();
        let note = |index| HEADER_WORDS + (limits.len() + index) * SETTINGS_WORDS + burst;
        let windows = limits.iter().enumerate().filter(|(_, (kind, _))| kind.is_window());
        let windows = windows.map(|(index, (_, own))| (note(index), own.period_ms)).collect();
        let resets = limits.iter().position(|&(kind, _)| kind == AlgorithmKind::Concurrency);
        Self { settings, tag, windows, resets: resets.map(note) }
    }

    pub fn resets(&self, control: &[u64]) -> u64 {
        self.resets.map_or(0, |word| control[word])
    }

    pub fn count_reset(&self, control: &mut [u64]) {
        if let Some(word) = self.resets {
            control[word] = (f64::from_bits(control[word]) + 1.0).to_bits();
        }
    }

    /// `Shorter` if any window is shorter, whatever the others are.
    #[inline]
    pub fn compare_windows(&self, control: &[u64]) -> Windows {
        let mut result = Windows::Equal;
        for &(word, own_ms) in &self.windows {
            let longest_ms = f64::from_bits(control[word]);
            if own_ms < longest_ms {
                return Windows::Shorter;
            } else if own_ms > longest_ms {
                result = Windows::Longer;
            }
        }
        result
    }

    pub fn note_windows(&self, control: &mut [u64]) {
        for &(word, own_ms) in &self.windows {
            control[word] = f64::from_bits(control[word]).max(own_ms).to_bits();
        }
    }

    /// A hash of the lengths of the windows.
    pub fn windows_tag(&self) -> u64 {
        let lengths: Vec<_> = self.windows.iter().map(|&(_, own_ms)| own_ms).collect();
        SipHasher13::new().hash(cast_slice(&lengths))
    }

    pub fn tag(&self) -> u64 {
        self.tag
    }

    #[inline]
    pub fn in_force<'a>(&'a self, control: &'a [u64]) -> InForce<'a> {
        let (header, changed) = control.split_at(HEADER_WORDS);
        let header = &cast_slice::<_, ControlHeader>(header)[0];
        if header.tag != self.tag {
            return InForce {
                paused_until: header.paused_until,
                settings: &self.settings,
                previous: None,
            };
        }
        let (settings, previous) = cast_slice(changed).split_at(self.settings.len());
        InForce {
            paused_until: header.paused_until,
            settings,
            previous: Some((previous, header.changed_at)),
        }
    }

    /// `settings` has one entry for each limit.
    pub fn configure(&self, control: &mut [u64], settings: &[Settings], now: f64) {
        let replaced = self.in_force(control).settings.to_vec();
        if replaced == settings {
            return;
        }
        let notes = self.windows.iter().map(|&(word, _)| word).chain(self.resets);
        let notes: Vec<_> = notes.map(|word| (word, control[word])).collect();
        let (header, changed) = control.split_at_mut(HEADER_WORDS);
        let header = &mut cast_slice_mut::<_, ControlHeader>(header)[0];
        (header.tag, header.changed_at) = (self.tag, now);
        cast_slice_mut(changed).copy_from_slice(&[settings, &replaced].concat());
        for (word, note) in notes.into_iter().filter(|&(_, note)| note != 0) {
            control[word] = note;
        }
    }
}
