use std::collections::HashMap;
use std::ops::Range;

use crate::state::error::ScopeError;
use crate::state::table::{Change, Entry, Key, Table};

/// Forgets nothing, and keeps how long each record was owed something when it was stored.
#[derive(Default)]
pub struct PlainTable {
    pub control: Vec<u64>,
    pub record_words: usize,
    pub records: HashMap<Option<Vec<u16>>, (Vec<u64>, f64)>,
}

impl Table for PlainTable {
    fn update_rechecking<R>(
        &mut self,
        key: Key,
        mut clock: impl FnMut() -> f64,
        _: impl Fn(Entry) -> f64,
        mut step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        let (key, now) = (key.map(<[u16]>::to_vec), clock());
        let found = self.records.get(&key);
        let mut record = found.map_or(vec![0; self.record_words], |(record, _)| record.clone());
        let entry =
            Entry { control: &self.control, record: &mut record, fresh: found.is_none(), now };
        let (change, answer) = step(entry);
        if let Change::Store { idle_at } = change {
            self.records.insert(key, (record, idle_at - now));
        }
        Ok(answer)
    }

    fn update_control(
        &mut self,
        mut clock: impl FnMut() -> f64,
        mut step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), ScopeError> {
        step(&mut self.control, clock());
        Ok(())
    }

    fn clear(&mut self) -> Result<(), ScopeError> {
        self.records.clear();
        Ok(())
    }

    fn visit_slots(
        &mut self,
        slots: Range<usize>,
        mut visitor: impl FnMut(&[u64]),
    ) -> Result<bool, ScopeError> {
        let records = self.records.values().take(slots.end).skip(slots.start);
        records.for_each(|(record, _)| visitor(record));
        Ok(slots.end < self.records.len())
    }
}
