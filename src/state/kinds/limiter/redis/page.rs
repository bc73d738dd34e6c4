//! One step of a walk through a name's keys, as `overrides.lua` answers it.

use super::last_seen::{read_schedule, split_pair};
use crate::state::kinds::limiter::override_table::ListedOverride;
use crate::state::redis::keys;

#[derive(Clone, Debug, PartialEq)]
pub enum Page {
    Read {
        /// "0" after the last page.
        cursor: String,
        overrides: Vec<ListedOverride>,
    },
    /// With the server's reason.
    Refused(String),
}

impl Page {
    /// `None` if the script cannot have sent `answer`.
    pub fn read(answer: &[u8], limits: usize, now: f64) -> Option<Self> {
        let Some(page) = answer.strip_prefix(b"1") else {
            return Some(Self::Refused(String::from_utf8_lossy(answer.get(1..)?).into_owned()));
        };
        let end = page.iter().position(|&byte| byte == 0)?;
        let (mut entries, mut overrides) = (&page[end + 1..], Vec::new());
        while let Some((key, schedule, rest)) = split_pair(entries) {
            let key = key.strip_prefix(b":key:").map(String::from_utf8_lossy);
            let key = key.map(|key| keys::read_text(&key).0);
            let schedule = read_schedule(schedule, limits);
            overrides.extend(ListedOverride::of(key.as_deref(), &schedule, limits, now));
            entries = rest;
        }
        Some(Self::Read { cursor: String::from_utf8_lossy(&page[..end]).into_owned(), overrides })
    }
}
