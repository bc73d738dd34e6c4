use super::in_memory::InMemory;
use super::memory_scope::MemoryScopeCore;
use crate::core::breaker::Vote;
use crate::engine::protocol::class::{Text, class};
use crate::engine::protocol::error::Result;
use crate::engine::protocol::handles::Handle;
use crate::engine::protocol::wire::record;
use crate::state::kinds::breaker::votes::MemoryVotes;
use crate::state::kinds::listed_name::apart_name;

record! {
    Vote as CircuitVote {
        voter: f64,
        /// The shared circuit's ticket.
        ticket: f64,
        /// 0 takes the voter's vote back.
        lasts_ms: f64,
    }
}

class! {
    /// A breaker's votes in a process's or a host's scope.
    VotesCore {
        new(scope: Option<Handle<MemoryScopeCore>>, name: Text);
        /// Returns how many sharers agree.
        fn cast(vote: Vote, now: Option<f64>) -> f64;
    }
}

pub type VotesCore = InMemory<MemoryVotes>;

impl VotesCore {
    fn new(scope: Option<Handle<MemoryScopeCore>>, Text(name): Text) -> Result<Self> {
        Self::open(scope, Text(&apart_name(name)), &(), None)
    }

    fn cast(&mut self, vote: Vote, now: Option<f64>) -> Result<f64> {
        Ok(self.state.cast(vote, self.location.clock(now))?)
    }
}
