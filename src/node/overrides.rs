//! Sets and reads a limiter's overrides, whose keys the operands cannot carry back. A limiter is the
//! handle of a `LimiterCore` or, where a function says so, of a `RedisLimiterCore`.

use std::ops::Range;

use napi::Result;
use napi::bindgen_prelude::Utf16String;
use napi_derive::napi;

use crate::core::limiter::{KeyUse, NewOverride, Settings};
use crate::engine::classes::limiter::LimiterCore;
use crate::engine::classes::limiter_types::{SettingsChange, per_limit};
use crate::engine::classes::redis_limiter::RedisLimiterCore;
use crate::engine::{EngineError, Handle};
use crate::state::kinds::limiter::ListedOverride;
use crate::state::kinds::limiter::redis::{Answer, Page};

/// One limit's numbers. A change leaves out those that stay.
#[napi(object)]
pub struct LimitNumbers {
    pub limit: Option<f64>,
    pub period_ms: Option<f64>,
    pub burst: Option<f64>,
    pub initial: Option<f64>,
}

#[napi(object)]
pub struct OverrideEntry {
    pub key: Option<Utf16String>,
    pub changes: Vec<LimitNumbers>,
    pub remaining_ms: f64,
}

#[napi(object)]
pub struct OverridePage {
    pub cursor: String,
    pub overrides: Vec<OverrideEntry>,
    /// The server's reason, if it refused to walk through its keys.
    pub refusal: Option<String>,
}

#[napi(object)]
pub struct UseOfKey {
    pub settings: Vec<LimitNumbers>,
    pub used: Vec<f64>,
    pub paused_ms: f64,
}

#[napi(object)]
pub struct UseOfKeys {
    pub keys: u32,
    pub used: Vec<f64>,
    pub has_more: bool,
}

#[napi(object)]
pub struct OverridesInMemory {
    pub overrides: Vec<OverrideEntry>,
    pub has_more: bool,
}

/// A table in memory is read in pages, which count from 0. Each takes about a millisecond.
const KEYS_PER_PAGE: usize = 4096;
const OVERRIDES_PER_PAGE: usize = 256;

fn slots_of(page: u32, page_size: usize) -> Range<usize> {
    page as usize * page_size..(page as usize + 1) * page_size
}

fn limit_numbers(all: Vec<Settings>) -> Vec<LimitNumbers> {
    let convert = |settings: Settings| {
        let [limit, period_ms, burst, initial] =
            bytemuck::cast::<_, [f64; 4]>(settings).map(|it| (!it.is_nan()).then_some(it));
        LimitNumbers { limit, period_ms, burst, initial }
    };
    all.into_iter().map(convert).collect()
}

fn entries(overrides: Vec<ListedOverride>) -> Vec<OverrideEntry> {
    let convert = |ListedOverride { key, changes, remaining_ms }| OverrideEntry {
        key: key.map(Into::into),
        changes: limit_numbers(changes),
        remaining_ms,
    };
    overrides.into_iter().map(convert).collect()
}

impl From<KeyUse> for UseOfKey {
    fn from(KeyUse { settings, used, paused_ms }: KeyUse) -> Self {
        Self { settings: limit_numbers(settings), used, paused_ms }
    }
}

/// A `ttl_ms` of 0 clears the override.
#[napi(catch_unwind)]
pub fn set_override(
    limiter: u32,
    key: Option<Utf16String>,
    changes: Vec<LimitNumbers>,
    ttl_ms: f64,
    now: Option<f64>,
) -> Result<()> {
    let convert = |LimitNumbers { limit, period_ms, burst, initial }| {
        SettingsChange { limit, period_ms, burst, initial }.with_nan_for_unchanged()
    };
    let changes: Vec<_> = changes.into_iter().map(convert).collect();
    Ok(Handle::<LimiterCore>::from_number(limiter).with(|LimiterCore { state, location }| {
        let new = NewOverride { changes: per_limit(&changes, state.limits())?, ttl_ms };
        state.set_override(key.as_deref(), new, location.clock(now))?;
        if key.is_none() {
            state.keep_overridden_records(location.clock(now))?;
        }
        Ok(())
    })?)
}

#[napi(catch_unwind)]
pub fn list_overrides(limiter: u32, page: u32, now: Option<f64>) -> Result<OverridesInMemory> {
    let limiter = Handle::<LimiterCore>::from_number(limiter);
    let slots = slots_of(page, OVERRIDES_PER_PAGE);
    let (listed, has_more) =
        limiter.with(|it| Ok(it.state.list_overrides(slots, it.location.clock(now)())?))?;
    Ok(OverridesInMemory { overrides: entries(listed), has_more })
}

#[napi(catch_unwind)]
pub fn use_of_key(limiter: u32, key: Option<Utf16String>, now: Option<f64>) -> Result<UseOfKey> {
    let limiter = Handle::<LimiterCore>::from_number(limiter);
    Ok(limiter.with(|it| Ok(it.state.use_of(key.as_deref(), it.location.clock(now))?))?.into())
}

#[napi(catch_unwind)]
pub fn use_of_keys(limiter: u32, page: u32, now: Option<f64>) -> Result<UseOfKeys> {
    let limiter = Handle::<LimiterCore>::from_number(limiter);
    let slots = slots_of(page, KEYS_PER_PAGE);
    let total = limiter.with(|it| Ok(it.state.use_of_keys(slots, it.location.clock(now)())?))?;
    Ok(UseOfKeys { keys: total.keys, used: total.used, has_more: total.has_more })
}

fn ready_answer(limiter: u32) -> Result<Answer> {
    Ok(Handle::<RedisLimiterCore>::from_number(limiter).with(|it| it.ready_answer())?)
}

/// The answer to a `RedisLimiterCore`'s `listOverrides` or `keepRecords`.
#[napi(catch_unwind)]
pub fn take_override_page(limiter: u32) -> Result<OverridePage> {
    let (cursor, overrides, refusal) = match ready_answer(limiter)? {
        Answer::Page(Page::Read { cursor, overrides }) => (cursor, entries(overrides), None),
        Answer::Page(Page::Refused(reason)) => (String::new(), Vec::new(), Some(reason)),
        _ => return Err(EngineError::new("The answer is not a page").into()),
    };
    Ok(OverridePage { cursor, overrides, refusal })
}

/// The answer to a `RedisLimiterCore`'s `readUse`.
#[napi(catch_unwind)]
pub fn take_use_of_key(limiter: u32) -> Result<UseOfKey> {
    match ready_answer(limiter)? {
        Answer::Use(key_use) => Ok(key_use.into()),
        _ => Err(EngineError::new("The answer is not a key's use").into()),
    }
}
