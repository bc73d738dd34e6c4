//! A budget in memory: a record in a scope's table of budgets.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::core::budget::{Attempts, Rules};
use crate::state::any::AnyTable;
use crate::state::error::ScopeError;
use crate::state::kind::{Placement, StateKind};
use crate::state::kinds::listed_name::ListedName;
use crate::state::local::LocalTable;
use crate::state::memory_driver::MemoryDriver;
use crate::state::table::{Change, Shape, Table};

const KIND: &str = "retryBudget";
const MAX_BUDGETS: usize = 4096;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    attempts: Attempts,
    name: ListedName,
}

fn shape() -> Shape {
    let record_words = size_of::<Record>() / size_of::<u64>();
    Shape { kind: KIND.to_owned(), control_words: 0, record_words, max_keys: MAX_BUDGETS }
}

fn name_of(record: &[u64]) -> String {
    cast_slice::<_, Record>(record)[0].name.text()
}

pub fn record_key(name: &str, rules: &Rules) -> String {
    format!("{name}\0{}", rules.window_ms)
}

pub struct Budget {
    rules: Rules,
    table: AnyTable,
    name: Vec<u16>,
    key: Vec<u16>,
}

impl Budget {
    /// Applies `step` atomically.
    pub fn update<R>(
        &mut self,
        clock: impl FnMut() -> f64,
        step: impl Fn(&mut Attempts, &Rules, f64) -> R,
    ) -> Result<R, ScopeError> {
        self.table.update(Some(&self.key), clock, |entry| {
            let record: &mut Record = &mut cast_slice_mut(entry.record)[0];
            if entry.fresh {
                record.name = ListedName::new(&self.name);
            }
            let answer = step(&mut record.attempts, &self.rules, entry.now);
            (Change::Store { idle_at: Attempts::idle_at(&self.rules, entry.now) }, answer)
        })
    }
}

impl MemoryDriver for Budget {
    type Spec = Rules;

    fn open_unshared(rules: &Rules, clock: impl FnMut() -> f64) -> Result<Self, ScopeError> {
        Self::open_shared(rules, "", AnyTable::Local(LocalTable::new(&shape())), clock)
    }

    fn table_mut(&mut self) -> Option<&mut AnyTable> {
        Some(&mut self.table)
    }
}

impl StateKind for Budget {
    type OnRedis = super::redis::RedisBudget;

    const PLACEMENT: Placement = Placement::RecordPerName { item: "budgets", shape, name_of };

    fn shared_shape(_: &Rules) -> Shape {
        shape()
    }

    /// `name` is an `apart_name`. The budget takes a slot at once if there is one, so that it is listed.
    fn open_shared(
        rules: &Rules,
        name: &str,
        table: AnyTable,
        clock: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        let name = name.trim_end_matches('\0');
        let key = record_key(name, rules).encode_utf16().collect();
        let name = name.encode_utf16().collect();
        let mut budget = Self { rules: *rules, table, name, key };
        match budget.update(clock, |_, _, _| ()) {
            Ok(()) | Err(ScopeError::Full { .. }) => Ok(budget),
            Err(error) => Err(error),
        }
    }
}
