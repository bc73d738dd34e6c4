//! A circuit of one's own, or one of the many in a scope's table of breakers, keyed by name.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut};

use super::error::ScopeError;
use super::table::{Change, Shape, SharedTable, Stamp, Table};
use crate::core::breaker::{Circuit, Reading, Request, Rules, Snapshot};

pub const KIND: &str = "circuitBreaker";
const MAX_BREAKERS: usize = 4096;
const LABEL_UNITS: usize = 127;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    circuit: Circuit,
    /// The start of the name, only for listing.
    label_units: u16,
    label: [u16; LABEL_UNITS],
}

pub fn shape() -> Shape {
    let record_words = size_of::<Record>() / size_of::<u64>();
    Shape { kind: KIND.to_owned(), control_words: 0, record_words, max_keys: MAX_BREAKERS }
}

pub fn names(table: &mut impl Table) -> Result<Vec<String>, ScopeError> {
    let mut names = Vec::new();
    table.visit(|words| {
        let Record { label_units, label, .. } = &cast_slice(words)[0];
        names.push(String::from_utf16_lossy(&label[..LABEL_UNITS.min((*label_units).into())]));
    })?;
    Ok(names)
}

pub fn exists(table: &mut impl Table, name: &str) -> Result<bool, ScopeError> {
    let key: Vec<u16> = name.encode_utf16().collect();
    table.update(Some(&key), || 0.0, |entry| (Change::Discard, !entry.fresh))
}

pub struct Breaker<T> {
    rules: Rules,
    /// The circuit of an unshared breaker, or of a shared one while its table has no room.
    own: Option<Box<Circuit>>,
    shared: Option<Shared<T>>,
}

struct Shared<T> {
    table: T,
    name: Vec<u16>,
    /// The version of the record that gave the last reading.
    stamp: Stamp,
}

impl<T: SharedTable> Breaker<T> {
    pub fn unshared(rules: Rules) -> Self {
        Self { rules, own: None, shared: None }
    }

    /// `table` has this module's `shape`. Takes a place in it, so that the name is known.
    pub fn shared(
        rules: Rules,
        table: T,
        name: &str,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        let shared = Shared { table, name: name.encode_utf16().collect(), stamp: Stamp::default() };
        let mut breaker = Self { rules, own: None, shared: Some(shared) };
        breaker.snapshot(clock)?;
        Ok(breaker)
    }

    pub fn table(&mut self) -> Option<&mut T> {
        self.shared.as_mut().map(|shared| &mut shared.table)
    }

    /// Whether it should be shared, and found every place taken by a circuit that is open or failing.
    pub fn is_crowded_out(&self) -> bool {
        self.shared.is_some() && self.own.is_some()
    }

    /// Whether no sharer has changed the circuit since the last `answer`. Far cheaper than another.
    #[inline]
    pub fn is_current(&mut self) -> bool {
        self.shared.as_mut().is_none_or(|shared| shared.table.is_current(shared.stamp))
    }

    pub fn answer(
        &mut self,
        request: Request,
        defer: bool,
        clock: impl FnMut() -> f64,
    ) -> Result<Reading, ScopeError> {
        let reading = self.with_circuit(clock, |circuit, rules, now| {
            circuit.answer(rules, request, defer, now)
        })?;
        if let Some(shared) = &mut self.shared {
            shared.stamp = if self.own.is_none() { shared.table.stamp() } else { Stamp::default() };
        }
        Ok(reading)
    }

    pub fn snapshot(&mut self, clock: impl FnMut() -> f64) -> Result<Snapshot, ScopeError> {
        self.with_circuit(clock, |circuit, rules, now| circuit.snapshot(rules, now))
    }

    fn with_circuit<R>(
        &mut self,
        mut clock: impl FnMut() -> f64,
        step: impl Fn(&mut Circuit, &Rules, f64) -> R,
    ) -> Result<R, ScopeError> {
        if let Some(Shared { table, name, .. }) = &mut self.shared {
            let answer = table.update(Some(name), &mut clock, |entry| {
                let record: &mut Record = &mut cast_slice_mut(entry.record)[0];
                if entry.fresh {
                    let units = name.len().min(LABEL_UNITS);
                    record.label[..units].copy_from_slice(&name[..units]);
                    record.label_units = units as u16;
                    record.circuit = self.own.as_deref().copied().unwrap_or(record.circuit);
                }
                let before = record.circuit;
                let answer = step(&mut record.circuit, &self.rules, entry.now);
                if !entry.fresh && bytes_of(&before) == bytes_of(&record.circuit) {
                    return (Change::Discard, answer);
                }
                (Change::Store { idle_at: record.circuit.idle_at(&self.rules, entry.now) }, answer)
            });
            if !matches!(answer, Err(ScopeError::Full { .. })) {
                self.own = None;
                return answer;
            }
        }
        Ok(step(self.own.get_or_insert_with(bytemuck::zeroed_box), &self.rules, clock()))
    }
}
