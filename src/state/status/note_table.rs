//! Notes of any length, in a table's records of one size.
//!
//! A note's content is its name, a NUL and its text. The content is cut into parts, each in a record.
//! The first part is under the key of the name and the topic. The others are under keys that hold the
//! write's random version, and are written before the first, so a note is replaced atomically.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::notes::{Note, NoteWrite, Topic};
use crate::state::any::AnyTable;
use crate::state::any_scope::AnyScope;
use crate::state::error::ScopeError;
use crate::state::table::{Change, Shape, Table};

pub const ITEM: &str = "notes";

/// Most descriptions fit in one part of this size.
const PART_BYTES: usize = 232;
/// A host reserves room for this many parts, and grows for the rest.
const FIRST_PARTS: usize = 512;
const MAX_PARTS: usize = 32_768;
/// How often a note is read before it counts as missing. Another sharer may replace it during a read.
const READ_ATTEMPTS: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Part {
    /// 0 in a record that holds no part.
    version: u64,
    expires_at: f64,
    /// The length of the note's whole content, in bytes.
    length: u32,
    index: u32,
    bytes: [u8; PART_BYTES],
}

impl Part {
    fn count(&self) -> u32 {
        self.length.div_ceil(PART_BYTES as u32).min(MAX_PARTS as u32)
    }
}

fn first_key(name: &str, topic: Topic) -> Vec<u16> {
    format!("{name}\0{}", <&str>::from(topic)).encode_utf16().collect()
}

/// Names are escaped as in JSON, so no name begins with a NUL.
fn later_key(version: u64, index: u32) -> Vec<u16> {
    format!("\0{version}:{index}").encode_utf16().collect()
}

pub struct NoteTable(AnyTable);

impl NoteTable {
    /// Creates the table if the scope has none.
    pub fn open(scope: &AnyScope) -> Result<Self, ScopeError> {
        let record_words = size_of::<Part>() / size_of::<u64>();
        let shape =
            Shape { kind: ITEM.into(), control_words: 0, record_words, max_keys: MAX_PARTS };
        scope.growing_table(ITEM, &shape, FIRST_PARTS).map(Self)
    }

    /// The name of each note, in no order.
    pub fn names(&mut self) -> Result<Vec<String>, ScopeError> {
        let mut firsts = Vec::new();
        self.0.visit(|record| {
            let part: &Part = &cast_slice(record)[0];
            firsts.extend((part.version != 0 && part.index == 0).then_some(*part));
        })?;
        let mut names = Vec::new();
        for first in &firsts {
            names.extend(self.content(first)?.map(|(name, _)| name));
        }
        Ok(names)
    }

    pub fn read(&mut self, name: &str, topic: Topic, now: f64) -> Result<Option<Note>, ScopeError> {
        let (first, text) = self.read_at(&first_key(name, topic))?;
        Ok(text.map(|text| Note { topic, text, is_expired: first.expires_at <= now }))
    }

    /// Returns the text that it found, which shows whether the write took place.
    pub fn write(&mut self, write: &NoteWrite, now: f64) -> Result<Option<String>, ScopeError> {
        let key = first_key(&write.name, write.topic);
        let content = [write.name.as_bytes(), b"\0", write.text.as_bytes()].concat();
        loop {
            let (old, found) = self.read_at(&key)?;
            if !write.replaces.allows(found.as_deref()) {
                return Ok(found);
            }
            let new = Part {
                version: getrandom::u64().unwrap_or(now.to_bits()) | 1,
                expires_at: now + write.keep_ms,
                length: content.len() as u32,
                ..Part::zeroed()
            };
            let is_stored = self.store_parts(&key, new, &content, old.version, now);
            let unused = if matches!(is_stored, Ok(true)) { old } else { new };
            for index in 1..unused.count() {
                self.swap(&later_key(unused.version, index), unused.version, Part::zeroed(), now)?;
            }
            if is_stored? {
                return Ok(found);
            }
        }
    }

    /// Returns false, and leaves the note as it was, if its first part no longer has `old_version`.
    fn store_parts(
        &mut self,
        key: &[u16],
        mut part: Part,
        content: &[u8],
        old_version: u64,
        now: f64,
    ) -> Result<bool, ScopeError> {
        for (index, bytes) in content.chunks(PART_BYTES).enumerate().rev() {
            (part.index, part.bytes) = (index as u32, [0; PART_BYTES]);
            part.bytes[..bytes.len()].copy_from_slice(bytes);
            if index > 0 {
                self.swap(&later_key(part.version, part.index), 0, part, now)?;
            }
        }
        self.swap(key, old_version, part, now)
    }

    /// Stores `part` if the key's record is of `old_version`.
    fn swap(
        &mut self,
        key: &[u16],
        old_version: u64,
        part: Part,
        now: f64,
    ) -> Result<bool, ScopeError> {
        self.0.update(
            Some(key),
            || now,
            |entry| {
                let stored: &mut Part = &mut cast_slice_mut(entry.record)[0];
                if std::mem::replace(stored, part).version != old_version {
                    return (Change::Discard, false);
                }
                (Change::Store { idle_at: part.expires_at }, true)
            },
        )
    }

    /// The first part, and the note's text if all its parts are there.
    fn read_at(&mut self, key: &[u16]) -> Result<(Part, Option<String>), ScopeError> {
        let mut first = self.part(key)?;
        for _ in 0..READ_ATTEMPTS {
            if first.version == 0 {
                break;
            }
            if let Some((_, text)) = self.content(&first)? {
                return Ok((first, Some(text)));
            }
            first = self.part(key)?;
        }
        Ok((first, None))
    }

    /// The name and the text of the note that begins with `first`. `None` if a part is missing.
    fn content(&mut self, first: &Part) -> Result<Option<(String, String)>, ScopeError> {
        let mut bytes = first.bytes.to_vec();
        for index in 1..first.count() {
            let part = self.part(&later_key(first.version, index))?;
            if part.version != first.version {
                return Ok(None);
            }
            bytes.extend(part.bytes);
        }
        bytes.truncate(first.length as usize);
        let content = String::from_utf8_lossy(&bytes);
        Ok(content.split_once('\0').map(|(name, text)| (name.into(), text.into())))
    }

    fn part(&mut self, key: &[u16]) -> Result<Part, ScopeError> {
        self.0.update(Some(key), || 0.0, |entry| (Change::Discard, cast_slice(entry.record)[0]))
    }
}
