//! The names of Redis keys. Different texts always give different keys, and no text is read as syntax.

use std::ops::RangeInclusive;

use ring::digest::{SHA256, digest};
use siphasher::sip::SipHasher13;

use crate::state::table::{Key, MAX_KEY_UNITS};

/// Changes with the meaning of any stored byte, so that releases never misread each other.
const FORMAT_VERSION: &str = "v1";

/// After a record's key, this names the list of its leases. No caller's key is written with `%l`.
pub const LEASES_SUFFIX: &[u8] = b"%leases";

/// The hash slots of a cluster.
const SLOTS: usize = 16_384;

/// `<prefix>v1:{<name>}`. The braces keep all of a name's keys in one slot of a cluster.
pub fn control(prefix: &[u16], name: &[u16]) -> Vec<u8> {
    let mut key = Vec::new();
    push_text(&mut key, prefix);
    key.extend([FORMAT_VERSION, ":{"].concat().bytes());
    push_text(&mut key, name);
    // Redis ignores empty braces.
    key.extend(if name.is_empty() { &b"%}"[..] } else { b"}" });
    key
}

/// The control key of one of a name's `count` shards: `<prefix>v1:{<name>%s<index>.<salt>}`. No name is
/// written with `%s`, so the key is no other name's.
///
/// The slots are cut into `count` equal ranges, and the first shard gets the one with the name's own
/// slot. The salt is the first number that puts the key near the middle of its range.
/// `count` is at most 1,024.
pub fn shard_control(control: &[u8], index: usize, count: usize) -> Vec<u8> {
    let (first, spacing) = (usize::from(slot(control)), SLOTS / count);
    let place = (index + first / spacing) % count * SLOTS / count + spacing / 2;
    let near = place - spacing / 8..=place + spacing / 8;
    salted(control, &format!("%s{index}."), |slot| near.contains(&slot.into()))
}

/// A control key that is no name's, in one of `slots` if they are given.
pub fn spare_control(prefix: &[u16], slots: Option<RangeInclusive<u16>>) -> Vec<u8> {
    let slots = slots.filter(|slots| !slots.is_empty() && usize::from(*slots.start()) < SLOTS);
    salted(&control(prefix, &[]), "p", |slot| slots.as_ref().is_none_or(|it| it.contains(&slot)))
}

/// Ends the hash tag of `control` with `mark` and the first number that gives it a wanted slot.
fn salted(control: &[u8], mark: &str, is_wanted: impl Fn(u16) -> bool) -> Vec<u8> {
    let stem = control.strip_suffix(b"}").unwrap_or(control);
    let mut keys = (0_u32..).map(|salt| [stem, format!("{mark}{salt}}}").as_bytes()].concat());
    keys.find(|key| is_wanted(slot(key))).unwrap_or_default()
}

/// A key of the name's that is never written, on which rights can be tried.
pub fn probe(control: &[u8]) -> Vec<u8> {
    [control, b":probe"].concat()
}

/// The counts of a breaker's sharers whose rules have this counting tag.
pub fn counts(control: &[u8], tag: u64) -> Vec<u8> {
    [control, format!(":counts:{tag:x}").as_bytes()].concat()
}

/// The counts of a retry budget's sharers that have this window.
pub fn budget(control: &[u8], window_ms: f64) -> Vec<u8> {
    [control, format!(":budget:{window_ms}").as_bytes()].concat()
}

pub fn note(control: &[u8], topic: &str) -> Vec<u8> {
    [control, b":note:", topic.as_bytes()].concat()
}

pub fn record(control: &[u8], key: Key) -> Vec<u8> {
    let mut record = Vec::with_capacity(control.len() + 8 + key.map_or(0, <[_]>::len).min(64));
    record.extend(control);
    match key {
        None => record.extend(b":keyless"),
        Some(key) if key.len() <= MAX_KEY_UNITS => {
            record.extend(b":key:");
            push_text(&mut record, key);
        }
        Some(key) => {
            record.extend(b":sha256:");
            for byte in digest(&SHA256, bytemuck::cast_slice(key)).as_ref() {
                record.extend(format!("{byte:02x}").bytes());
            }
        }
    }
    record
}

/// Stands for a key that a script has published. V8 holds a number of 30 bits without allocating.
pub fn topic(key: &[u8]) -> u32 {
    (SipHasher13::new().hash(key) >> 34) as u32
}

/// The name in a control key, as it is written there.
pub fn name(control: &[u8]) -> String {
    let tag = String::from_utf8_lossy(hash_tag(control));
    tag.split("%s").next().unwrap_or_default().to_owned()
}

/// The pattern, as `SCAN` takes it, of all the keys under `prefix`.
pub fn pattern(prefix: &[u16]) -> Vec<u8> {
    let mut start = Vec::new();
    push_text(&mut start, prefix);
    start.extend([FORMAT_VERSION, ":{"].concat().bytes());
    start.into_iter().flat_map(|byte| [b'\\', byte]).chain([b'*']).collect()
}

/// What one of a scope's keys belongs to.
#[derive(Debug, PartialEq)]
pub struct ParsedKey {
    pub name: String,
    /// The caller's key, unless the Redis key has none or holds only its hash.
    pub key: Option<Vec<u16>>,
    /// Whether it is the record of a caller's key, and not something that accompanies one.
    pub is_record: bool,
}

pub fn parse(stored: &[u8]) -> Option<ParsedKey> {
    let (tag, rest) = str::from_utf8(stored).ok()?.split_once('{')?.1.split_once('}')?;
    let name = String::from_utf16(&read_text(tag).0).ok()?;
    let (key, is_record) = match rest.strip_prefix(":key:").map(read_text) {
        Some((key, suffix)) => (Some(key), suffix.is_empty()),
        None => (None, rest.starts_with(":sha256:") && !rest.contains('%')),
    };
    (!name.is_empty()).then_some(ParsedKey { name, key, is_record })
}

/// The cluster slot of a control key and its records.
pub fn slot(control: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(hash_tag(control)) % SLOTS as u16
}

fn hash_tag(control: &[u8]) -> &[u8] {
    control.split(|byte| b"{}".contains(byte)).nth(1).unwrap_or_default()
}

/// UTF-8, with braces, percent signs and lone surrogates escaped.
fn push_text(key: &mut Vec<u8>, text: &[u16]) {
    for decoded in char::decode_utf16(text.iter().copied()) {
        match decoded {
            Ok(special @ ('{' | '}' | '%')) => key.extend(format!("%{:X}", special as u8).bytes()),
            Ok(plain) => key.extend(plain.encode_utf8(&mut [0; 4]).bytes()),
            Err(lone) => key.extend(format!("%u{:X}", lone.unpaired_surrogate()).bytes()),
        }
    }
}

/// Reverses `push_text`, up to a percent sign that begins no escape. Also returns the rest.
pub fn read_text(mut written: &str) -> (Vec<u16>, &str) {
    let mut text = Vec::new();
    loop {
        let (plain, rest) = written.split_at(written.find('%').unwrap_or(written.len()));
        text.extend(plain.encode_utf16());
        let digits = if rest.starts_with("%u") { 2..6 } else { 1..3 };
        let unit = rest.get(digits.clone()).and_then(|hex| u16::from_str_radix(hex, 16).ok());
        let Some(unit) = unit else { return (text, rest) };
        text.push(unit);
        written = &rest[digits.end..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn control_of(name: &str) -> Vec<u8> {
        control(&[], &name.encode_utf16().collect::<Vec<_>>())
    }

    #[test]
    fn shards_spread_evenly_over_three_nodes() {
        for name in ["", "quota", "a much longer name {with} 100%"] {
            for count in [3, 1024].into_iter().chain(12..40) {
                let mut on_node = [0.0; 3];
                for index in 0..count {
                    let slot = slot(&shard_control(&control_of(name), index, count));
                    on_node[usize::from(slot) * 3 / SLOTS] += 1.0 / count as f64;
                }
                assert!(on_node.iter().all(|share| (0.25..=0.42).contains(share)), "{count}");
            }
        }
    }

    #[test]
    fn a_shard_belongs_to_its_name_alone() {
        let shard = shard_control(&control_of("quota"), 1, 4);
        assert_eq!(name(&shard), "quota");
        assert_ne!(control_of(str::from_utf8(hash_tag(&shard)).unwrap()), shard);
    }
}
