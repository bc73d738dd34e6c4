//! Reads a Redis scope, by plain commands on the I/O thread.

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::{Pod, try_pod_read_unaligned};
use futures_util::future::{try_join, try_join_all};
use strum::VariantArray;

use super::notes::{Note, NoteWrite, Replaces, Topic};
use super::reading::{BudgetReading, CircuitReading, NameReading, UNKNOWN_DEBT_MS};
use crate::core::budget::Rules;
use crate::state::kinds::{breaker, budget};
use crate::state::redis::keys::{self, ParsedKey};
use crate::state::redis::{Background, CommandError};

/// Bounds on the keys whose records are read. Every name may have `MIN_SAMPLE`, whatever the others have.
const MIN_SAMPLE: usize = 10;
const MAX_SAMPLE: usize = 2000;
const MAX_SAMPLES_IN_ALL: usize = 20_000;

/// Redis refuses a much longer expiry.
const MAX_KEEP_MS: f64 = (1_u64 << 46) as f64;

/// The keys of one name that a scan has found.
#[derive(Default)]
pub struct FoundKeys {
    pub sample: BTreeSet<Vec<u16>>,
    /// How many further keys have a record.
    pub others: u32,
}

#[derive(Clone)]
pub struct RedisReader {
    pub link: Background,
    pub prefix: Vec<u16>,
}

impl RedisReader {
    /// Every name that has a key. The time grows with the size of the database, and the memory does not.
    pub async fn scan(&self) -> Result<BTreeMap<String, FoundKeys>, CommandError> {
        let (mut names, mut sampled) = (BTreeMap::<_, FoundKeys>::new(), 0);
        let note = |key: &[u8]| {
            let Some(ParsedKey { name, key, is_record }) = keys::parse(key) else { return };
            let found = names.entry(name).or_default();
            let most = if sampled < MAX_SAMPLES_IN_ALL { MAX_SAMPLE } else { MIN_SAMPLE };
            match key {
                Some(key) if found.sample.len() < most || found.sample.contains(&key) => {
                    sampled += usize::from(found.sample.insert(key));
                }
                _ => found.others += u32::from(is_record),
            }
        };
        self.link.scan(&keys::pattern(&self.prefix), note).await?;
        Ok(names)
    }

    pub async fn read(&self, name: &str) -> Result<NameReading, CommandError> {
        let control = self.control(name);
        let notes = Topic::VARIANTS.iter().map(async |&topic| {
            let (bytes, _) = self.get(&keys::note(&control, topic.into())).await?;
            let text = bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            Ok(text.map(|text| Note { topic, text, is_expired: false }))
        });
        let ((stored, now), notes) = try_join(self.get(&control), try_join_all(notes)).await?;
        let kind = stored.as_deref().and_then(split_kind).map(|(kind, _)| kind.to_owned());
        let circuit = state_in(stored, breaker::KIND).map(|it| CircuitReading::new(&it, now));
        Ok(NameReading { kind, circuit, notes: notes.into_iter().flatten().collect() })
    }

    pub async fn read_budget(
        &self,
        name: &str,
        rules: &Rules,
    ) -> Result<BudgetReading, CommandError> {
        let (stored, now) = self.get(&keys::budget(&self.control(name), rules.window_ms)).await?;
        Ok(BudgetReading::new(state_in(stored, budget::KIND).unwrap_or_default(), rules, now))
    }

    /// Returns the text that was there.
    pub async fn write_note(&self, write: &NoteWrite) -> Result<Option<String>, CommandError> {
        let control = self.control(&write.name);
        let note = keys::note(&control, write.topic.into());
        let mut command = redis::cmd("EVAL");
        command.arg(include_str!("write_note.lua"));
        let wanted = match &write.replaces {
            Replaces::AnyOfKind(kind) => {
                command.arg(2).arg(&note).arg(&control);
                Some(kind)
            }
            Replaces::Text(text) => {
                command.arg(1).arg(&note);
                Some(text)
            }
            Replaces::Any => {
                command.arg(1).arg(&note);
                None
            }
        };
        command.arg(&write.text).arg(expiry(write.keep_ms)).arg(wanted);
        let (found, _): (Option<Vec<u8>>, _) = self.link.command(&control, command).await?;
        Ok(found.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// False if the key has no record. The name must have no shards.
    pub async fn pause_record(
        &self,
        name: &str,
        key: &[u16],
        ms: f64,
    ) -> Result<bool, CommandError> {
        let control = self.control(name);
        let (_, now) = self.get(&control).await?;
        let mut command = redis::cmd("EVAL");
        command.arg(include_str!("pause_record.lua"));
        command.arg(2).arg(&control).arg(keys::record(&control, Some(key)));
        let times = [now, now + ms, now + ms + UNKNOWN_DEBT_MS];
        command.arg(times.map(f64::to_le_bytes).as_flattened());
        Ok(self.link.command(&control, command).await?.0)
    }

    /// The value, and the server's time. `MGET` is a right that every sharer has, and a single key can
    /// be read while its slot migrates.
    async fn get(&self, key: &[u8]) -> Result<(Option<Vec<u8>>, f64), CommandError> {
        let ((value,), now) = self.link.command(key, redis::cmd("MGET").arg(key).clone()).await?;
        Ok((value, now))
    }

    fn control(&self, name: &str) -> Vec<u8> {
        keys::control(&self.prefix, &name.encode_utf16().collect::<Vec<_>>())
    }
}

fn expiry(ms: f64) -> u64 {
    ms.ceil().clamp(1.0, MAX_KEEP_MS) as u64
}

/// A control key is the kind, a NUL and the state.
fn split_kind(stored: &[u8]) -> Option<(&str, &[u8])> {
    let end = stored.iter().position(|&byte| byte == 0)?;
    Some((str::from_utf8(&stored[..end]).ok()?, &stored[end + 1..]))
}

fn state_in<S: Pod>(stored: Option<Vec<u8>>, wanted: &str) -> Option<S> {
    let (_, state) = split_kind(stored.as_deref()?).filter(|&(kind, _)| kind == wanted)?;
    try_pod_read_unaligned(state).ok()
}
