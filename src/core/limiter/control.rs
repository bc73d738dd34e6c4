//! The record that applies to all of a limiter's keys: a pause, and settings that were changed live.
//!
//! Changed settings are tagged with the ones they replace. So they reach every sharer that was
//! constructed alike, while a new deployment with other numbers keeps its own.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use siphasher::sip::SipHasher13;

use super::algorithm::Settings;

const HEAD_WORDS: usize = size_of::<Head>() / size_of::<u64>();
const SETTINGS_WORDS: usize = size_of::<Settings>() / size_of::<u64>();

/// Followed by each limit's current settings, then by each one's previous settings.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    paused_until: f64,
    /// 0 until the first change.
    tag: u64,
    changed_at: f64,
}

pub fn words(limits: usize) -> usize {
    HEAD_WORDS + 2 * limits * SETTINGS_WORDS
}

pub fn set_pause(control: &mut [u64], until: impl FnOnce(f64) -> f64) {
    let head = &mut cast_slice_mut::<_, Head>(&mut control[..HEAD_WORDS])[0];
    head.paused_until = until(head.paused_until);
}

/// The settings that a limiter was constructed with.
pub struct Base {
    settings: Vec<Settings>,
    tag: u64,
}

pub struct InForce<'a> {
    pub paused_until: f64,
    pub settings: &'a [Settings],
    /// What applied until that time, so that time before a change is not credited at the new rate.
    pub previous: Option<(&'a [Settings], f64)>,
}

impl Base {
    pub fn new(settings: Vec<Settings>) -> Self {
        let tag = SipHasher13::new().hash(cast_slice(&settings)) | 1;
        Self { settings, tag }
    }

    pub fn tag(&self) -> u64 {
        self.tag
    }

    #[inline]
    pub fn in_force<'a>(&'a self, control: &'a [u64]) -> InForce<'a> {
        let (head, changed) = control.split_at(HEAD_WORDS);
        let head = &cast_slice::<_, Head>(head)[0];
        if head.tag != self.tag {
            return InForce {
                paused_until: head.paused_until,
                settings: &self.settings,
                previous: None,
            };
        }
        let (settings, previous) = cast_slice(changed).split_at(self.settings.len());
        InForce {
            paused_until: head.paused_until,
            settings,
            previous: Some((previous, head.changed_at)),
        }
    }

    /// `settings` has one entry for each limit.
    pub fn configure(&self, control: &mut [u64], settings: &[Settings], now: f64) {
        let replaced = self.in_force(control).settings.to_vec();
        if replaced == settings {
            return;
        }
        let (head, changed) = control.split_at_mut(HEAD_WORDS);
        let head = &mut cast_slice_mut::<_, Head>(head)[0];
        (head.tag, head.changed_at) = (self.tag, now);
        cast_slice_mut(changed).copy_from_slice(&[settings, &replaced].concat());
    }
}
