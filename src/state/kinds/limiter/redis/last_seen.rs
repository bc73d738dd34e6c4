//! What Redis last showed this scope of one limiter, and the answers that the core works out from it.

use bytemuck::{cast_slice, pod_collect_to_vec};
use quick_cache::unsync::Cache;

use super::known::KnownRecords;
use crate::core::limiter::{
    Caller, KeyState, Overrides, RecordLayout, Schedule, Settings, Shortfall, control,
};

/// The keys whose own overrides are remembered for an outage. Those used least are forgotten first.
const MAX_OVERRIDDEN_KEYS: usize = 20_000;

pub struct LastSeen {
    pub layout: RecordLayout,
    pub control: Vec<u64>,
    pub records: KnownRecords,
    all_keys: Schedule,
    /// By Redis key. Made for the first one.
    by_key: Option<Box<Cache<Vec<u8>, Schedule>>>,
}

/// The parts of the script's answer to a call.
pub struct ScriptAnswer<'a> {
    pub is_granted: bool,
    /// The record as the call found it, after its generation. Empty for a new key.
    pub found: &'a [u8],
}

/// Splits off two texts that come after their lengths.
pub fn split_pair(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (lengths, rest) = bytes.split_at_checked(size_of::<[f64; 2]>())?;
    let [first, second]: [f64; 2] = bytemuck::pod_read_unaligned(lengths);
    let (first, rest) = rest.split_at_checked(first as usize)?;
    let (second, rest) = rest.split_at_checked(second as usize)?;
    Some((first, second, rest))
}

pub fn read_schedule(bytes: &[u8], limits: usize) -> Schedule {
    Schedule::from_numbers(&pod_collect_to_vec(bytes), limits)
}

impl LastSeen {
    pub fn new(layout: RecordLayout) -> Self {
        Self {
            control: vec![0; control::words(layout.limits())],
            records: KnownRecords::new(layout.record_words()),
            layout,
            all_keys: Schedule::default(),
            by_key: None,
        }
    }

    /// Notes the control record and the overrides in an answer about `record`, as `limiter.lua` describes it.
    pub fn read<'a>(&mut self, record: &[u8], answer: &'a [u8]) -> Option<ScriptAnswer<'a>> {
        let (flag, rest) = answer.split_first()?;
        let (control, rest) = rest.split_at_checked(size_of_val(&*self.control))?;
        let (all_keys, own, found) =
            if matches!(flag, b'2' | b'3') { split_pair(rest)? } else { (&[][..], &[][..], rest) };
        if control != cast_slice::<_, u8>(&self.control)
            || all_keys != cast_slice::<_, u8>(self.all_keys.numbers())
        {
            self.control = pod_collect_to_vec(control);
            self.all_keys = read_schedule(all_keys, self.layout.limits());
            self.records.forget_refusal(None);
        }
        if !own.is_empty() {
            let by_key = self.by_key.get_or_insert_with(|| Cache::new(MAX_OVERRIDDEN_KEYS).into());
            by_key.insert(record.to_vec(), read_schedule(own, self.layout.limits()));
        } else if let Some(by_key) = &mut self.by_key {
            by_key.remove(record);
        }
        let found = found.get(size_of::<f64>()..).unwrap_or_default();
        Some(ScriptAnswer { is_granted: matches!(flag, b'1' | b'3'), found })
    }

    pub fn overrides(&self, record: &[u8]) -> Overrides {
        let own = self.by_key.as_ref().and_then(|by_key| by_key.get(record));
        Overrides { all: self.all_keys.clone(), key: own.cloned().unwrap_or_default() }
    }

    /// Whether the settings differ from those that the limiter was constructed with, or a pause is on.
    pub fn has_live_changes(&self, now: f64) -> bool {
        let in_force = self.layout.base().in_force(&self.control);
        in_force.previous.is_some()
            || now < in_force.paused_until.max(self.all_keys.kept_until())
            || self.by_key.as_ref().is_some_and(|by_key| !by_key.is_empty())
    }

    pub fn settings(&self, record: &[u8], now: f64) -> Vec<Settings> {
        self.with_unspent(record, now, |key_state| key_state.settings().to_vec())
    }

    /// Runs `step` on `words`, which are a copy of the record under that Redis key.
    #[inline]
    pub fn with_key_state<R>(
        &self,
        record: &[u8],
        words: &mut [u64],
        fresh: bool,
        now: f64,
        step: impl FnOnce(&mut KeyState) -> R,
    ) -> R {
        let timeline = self.overrides(record).timeline(&self.layout, &self.control, now);
        step(&mut self.layout.open_under(&self.control, timeline.as_ref(), words, fresh, now, 0.0))
    }

    /// Runs `step` on a record from which nothing has been spent.
    pub fn with_unspent<R>(
        &self,
        record: &[u8],
        now: f64,
        step: impl FnOnce(&mut KeyState) -> R,
    ) -> R {
        self.with_key_state(record, &mut vec![0; self.layout.record_words()], true, now, step)
    }

    /// The refusal of a cost that no wait can make fit.
    pub fn refusal_for_ever(&self, record: &[u8], costs: &[f64], now: f64) -> Option<Shortfall> {
        let refusal = self.with_unspent(record, now, |it| it.peek(costs, Caller::Direct, &mut []));
        refusal.filter(|wait| wait.retry_after_ms.is_infinite())
    }
}
