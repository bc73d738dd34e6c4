//! The cache's index. Each hot call gives a slot or −1, how many slots are dropped and still to be
//! taken, and whether any entry can expire.

use napi::bindgen_prelude::ObjectFinalize;
use napi::{Env, Result};
use napi_derive::napi;

use super::handles::{self, Handle, ReportedBytes, report_growth};
use super::hot::Call;
use crate::core::cache::{CacheIndex, Slot};
use crate::scope::steady_clock::SteadyClock;

struct CacheCore {
    index: CacheIndex,
    clock: SteadyClock,
    reported: ReportedBytes,
}

#[napi(custom_finalize)]
pub struct MemoryCacheProvider {
    handle: Handle,
}

#[napi]
impl MemoryCacheProvider {
    #[napi(constructor)]
    pub fn new(max_entries: u32) -> Result<Self> {
        let index = CacheIndex::new(max_entries.max(1));
        Ok(Self {
            handle: Handle::new(CacheCore {
                index,
                clock: Default::default(),
                reported: Default::default(),
            })?,
        })
    }

    #[napi]
    pub fn handle(&self) -> u32 {
        self.handle.number()
    }
}

impl ObjectFinalize for MemoryCacheProvider {
    fn finalize(self, env: Env) -> Result<()> {
        let freed = handles::with(self.handle.number(), |core: &mut CacheCore| {
            Ok(core.reported.catch_up(0))
        });
        report_growth(&env, freed.unwrap_or(0))
    }
}

/// The time may be `NaN` while no entry can expire.
#[inline]
fn answer(
    call: Call,
    step: impl FnOnce(&mut CacheIndex, &[u16], f64) -> Option<Slot>,
) -> Result<()> {
    let growth = handles::with(call.handle, |CacheCore { index, clock, reported }| {
        let slot = step(index, call.key.unwrap_or_default(), clock.read(call.now))
            .map_or(-1.0, |slot| slot as f64);
        call.numbers[..3].copy_from_slice(&[
            slot,
            index.dropped() as f64,
            index.has_expiries().into(),
        ]);
        Ok(reported.catch_up(index.bytes()))
    })?;
    report_growth(&call.env, growth)
}

pub fn get(call: Call) -> Result<()> {
    answer(call, CacheIndex::get)
}

/// Takes the time to live.
pub fn set(call: Call) -> Result<()> {
    let ttl_ms = call.numbers[0];
    answer(call, |index, key, now| Some(index.set(key, now + ttl_ms, now)))
}

pub fn delete(call: Call) -> Result<()> {
    answer(call, |index, key, now| {
        index.delete(key, now);
        None
    })
}

pub fn take_dropped(call: Call) -> Result<()> {
    answer(call, |index, _, _| index.take_dropped())
}
