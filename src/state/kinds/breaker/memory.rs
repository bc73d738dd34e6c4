//! A circuit in memory: an unshared one, or a record in a scope's table of breakers, keyed by name.
//!
//! The first sharer to count a call claims the circuit's counts for its rules. Sharers that count by other
//! rules keep their counts in a second record, and touch the circuit only to change its state.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut};

use crate::core::breaker::{Circuit, CircuitStatus, Request, Rules, Snapshot};
use crate::state::error::ScopeError;
use crate::state::kinds::listed_name::ListedName;
use crate::state::table::{Change, RecordVersion, Shape, SharedTable};

pub const KIND: &str = "circuitBreaker";
const MAX_BREAKERS: usize = 4096;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    circuit: Circuit,
    name: ListedName,
}

pub fn shape() -> Shape {
    let record_words = size_of::<Record>() / size_of::<u64>();
    Shape { kind: KIND.to_owned(), control_words: 0, record_words, max_keys: MAX_BREAKERS }
}

pub fn name_of(record: &[u64]) -> String {
    cast_slice::<_, Record>(record)[0].name.text()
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
    counting_tag: f64,
    /// The version of the record that gave the last status.
    version: RecordVersion,
}

impl<T: SharedTable> Breaker<T> {
    pub fn unshared(rules: Rules) -> Self {
        Self { rules, own: None, shared: None }
    }

    /// For an unshared breaker. Its circuit keeps its state, and the counts that both rules make alike.
    pub fn set_rules(&mut self, rules: Rules) {
        if let Some(circuit) = &mut self.own
            && rules.counting_tag() != self.rules.counting_tag()
        {
            circuit.forget_calls();
        }
        self.rules = rules;
    }

    /// `table` has this module's `shape`. The breaker takes a slot in it at once, so that its name is listed.
    pub fn shared(
        rules: Rules,
        table: T,
        name: &str,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        let shared = Shared {
            table,
            name: name.encode_utf16().collect(),
            counting_tag: rules.counting_tag(),
            version: RecordVersion::default(),
        };
        let mut breaker = Self { rules, own: None, shared: Some(shared) };
        breaker.snapshot(clock)?;
        Ok(breaker)
    }

    pub fn table(&mut self) -> Option<&mut T> {
        self.shared.as_mut().map(|shared| &mut shared.table)
    }

    /// Whether a shared breaker is working alone, because every slot of its table is taken by a
    /// circuit that is open or failing.
    pub fn found_table_full(&self) -> bool {
        self.shared.is_some() && self.own.is_some()
    }

    /// Whether no sharer has changed the circuit since the last `answer`. Far cheaper than asking again.
    #[inline]
    pub fn is_current(&mut self) -> bool {
        self.shared.as_mut().is_none_or(|shared| shared.table.is_current(shared.version))
    }

    pub fn answer(
        &mut self,
        request: Request,
        defer: bool,
        clock: impl FnMut() -> f64,
    ) -> Result<CircuitStatus, ScopeError> {
        self.with_circuit(clock, |circuit, rules, now| circuit.answer(rules, request, defer, now))
    }

    pub fn snapshot(&mut self, clock: impl FnMut() -> f64) -> Result<Snapshot, ScopeError> {
        // The caller's last status may be older than the record that this reads.
        let version = self.shared.as_ref().map(|shared| shared.version);
        let snapshot = self.with_circuit(clock, |circuit, rules, now| circuit.snapshot(rules, now));
        if let (Some(shared), Some(version)) = (&mut self.shared, version) {
            shared.version = version;
        }
        snapshot
    }

    fn with_circuit<R>(
        &mut self,
        mut clock: impl FnMut() -> f64,
        step: impl Fn(&mut Circuit, &Rules, f64) -> R,
    ) -> Result<R, ScopeError> {
        // WebAssembly has no scopes, and leaves this branch out.
        if let Some(shared) = self.shared.as_mut().filter(|_| cfg!(native)) {
            let answer = shared.apply(&self.rules, self.own.as_deref(), &mut clock, &step);
            if !matches!(answer, Err(ScopeError::Full { .. })) {
                self.own = None;
                return answer;
            }
        }
        Ok(step(self.own.get_or_insert_with(bytemuck::zeroed_box), &self.rules, clock()))
    }
}

impl<T: SharedTable> Shared<T> {
    /// `own` is what a new record starts from.
    fn apply<R>(
        &mut self,
        rules: &Rules,
        own: Option<&Circuit>,
        mut clock: impl FnMut() -> f64,
        step: impl Fn(&mut Circuit, &Rules, f64) -> R,
    ) -> Result<R, ScopeError> {
        self.version = RecordVersion::default();
        loop {
            let mut claimed = None;
            let answer = self.table.update(Some(&self.name), &mut clock, |entry| {
                let circuit = circuit_in(entry.record, entry.fresh, &self.name);
                if let (true, Some(own)) = (entry.fresh, own) {
                    *circuit = *own;
                }
                let before = *circuit;
                if before.is_claimed_by_others(self.counting_tag) {
                    claimed = Some(Box::new(before));
                    return (Change::Discard, None);
                }
                let answer = Some(step(circuit, rules, entry.now));
                if !entry.fresh && bytes_of(&before) == bytes_of(circuit) {
                    return (Change::Discard, answer);
                }
                circuit.claim_counts(self.counting_tag);
                (Change::Store { idle_at: circuit.idle_at(rules, entry.now) }, answer)
            })?;
            if let Some(answer) = answer {
                self.version = self.table.record_version();
                return Ok(answer);
            }
            if let Some(claimed) = claimed
                && let Some(answer) = self.apply_apart(rules, &claimed, &mut clock, &step)?
            {
                return Ok(answer);
            }
        }
    }

    /// Applies `step` to `circuit` with the counts of this sharer's rules. Returns `None`, having changed
    /// nothing, if the step changes the state and another sharer has done so first.
    #[cold]
    fn apply_apart<R>(
        &mut self,
        rules: &Rules,
        circuit: &Circuit,
        mut clock: impl FnMut() -> f64,
        step: impl Fn(&mut Circuit, &Rules, f64) -> R,
    ) -> Result<Option<R>, ScopeError> {
        // A name is escaped as in JSON, so no name has a NUL.
        let suffix = format!("\0{}", self.counting_tag);
        let key: Vec<_> = self.name.iter().copied().chain(suffix.encode_utf16()).collect();
        let (answer, after) = self.table.update(Some(&key), &mut clock, |entry| {
            let stored = circuit_in(entry.record, entry.fresh, &self.name);
            let before = circuit.with_counts_of(stored);
            *stored = before;
            let answer = (step(stored, rules, entry.now), *stored);
            if stored.ticket() != circuit.ticket() || bytes_of(&before) == bytes_of(stored) {
                return (Change::Discard, answer);
            }
            (Change::Store { idle_at: stored.idle_at(rules, entry.now) }, answer)
        })?;
        if after.ticket() == circuit.ticket() {
            return Ok(Some(answer));
        }
        let is_stored = self.table.update(Some(&self.name), clock, |entry| {
            let stored = circuit_in(entry.record, entry.fresh, &self.name);
            if stored.ticket() != circuit.ticket() {
                return (Change::Discard, false);
            }
            *stored = after;
            (Change::Store { idle_at: after.idle_at(rules, entry.now) }, true)
        })?;
        Ok(is_stored.then_some(answer))
    }
}

/// The circuit in a record. A fresh record is given its name first.
fn circuit_in<'a>(words: &'a mut [u64], fresh: bool, name: &[u16]) -> &'a mut Circuit {
    let record: &mut Record = &mut cast_slice_mut(words)[0];
    if fresh {
        record.name = ListedName::new(name);
    }
    &mut record.circuit
}
