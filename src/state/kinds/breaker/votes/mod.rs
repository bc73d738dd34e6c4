//! The votes of breakers with a quorum. They lie beside the circuit, whose record stays as sharers
//! without a quorum know it. They are part of a breaker, and so are not listed.

mod redis;

use bytemuck::cast_slice_mut;
pub use redis::RedisVotes;

use crate::core::breaker::{Vote, Votes};
use crate::state::any::AnyTable;
use crate::state::error::ScopeError;
use crate::state::kind::{Placement, StateKind};
use crate::state::local::LocalTable;
use crate::state::memory_driver::MemoryDriver;
use crate::state::table::{Change, Shape, Table};

const KIND: &str = "circuitVotes";

/// The most names that can have a standing vote at once.
const MAX_NAMES: usize = 4096;

fn shape() -> Shape {
    let record_words = size_of::<Votes>() / size_of::<u64>();
    Shape { kind: KIND.to_owned(), control_words: 0, record_words, max_keys: MAX_NAMES }
}

pub struct MemoryVotes {
    table: AnyTable,
    key: Vec<u16>,
}

impl MemoryVotes {
    /// Returns how many sharers agree.
    pub fn cast(&mut self, vote: Vote, clock: impl FnMut() -> f64) -> Result<f64, ScopeError> {
        self.table.update(Some(&self.key), clock, |entry| {
            let votes: &mut Votes = &mut cast_slice_mut(entry.record)[0];
            let agreeing = votes.cast(vote, entry.now);
            (Change::Store { idle_at: votes.idle_at() }, agreeing)
        })
    }
}

impl MemoryDriver for MemoryVotes {
    type Spec = ();

    fn open_unshared((): &(), clock: impl FnMut() -> f64) -> Result<Self, ScopeError> {
        Self::open_shared(&(), "", AnyTable::Local(LocalTable::new(&shape())), clock)
    }

    fn table_mut(&mut self) -> Option<&mut AnyTable> {
        Some(&mut self.table)
    }
}

impl StateKind for MemoryVotes {
    type OnRedis = RedisVotes;

    const PLACEMENT: Placement =
        Placement::RecordPerName { item: "votes", shape, name_of: |_| String::new() };

    fn shared_shape((): &()) -> Shape {
        shape()
    }

    fn open_shared(
        (): &(),
        name: &str,
        table: AnyTable,
        _: impl FnMut() -> f64,
    ) -> Result<Self, ScopeError> {
        Ok(Self { table, key: name.encode_utf16().collect() })
    }
}
