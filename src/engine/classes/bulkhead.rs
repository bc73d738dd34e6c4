use crate::core::adaptive_limit::{AdaptiveLimit, Sample, SampleKind};
use crate::core::bulkhead::{Admission, Bulkhead, Rank};
use crate::engine::protocol::class::class;
use crate::engine::protocol::handles::Object;
use crate::engine::protocol::wire::{record, wire_enum};
use crate::state::table::Key;

wire_enum!(SampleKind as SampleKind);

record! {
    /// The answer to the release of a slot.
    struct ReleaseAnswer {
        is_refused: bool,
        /// The waiter that got the slot.
        ticket: Option<u32>,
    }
}

record! {
    /// The answer to a request for a slot.
    struct EntryAnswer {
        is_refused: bool,
        /// The place in the queue that the caller got.
        ticket: Option<u32>,
        /// The waiter that has lost its place to the caller.
        dropped: Option<u32>,
    }
}

record! {
    /// The answer to the release of a slot with a sample.
    struct SampleAnswer {
        /// The waiter that got the slot. After a rise of the limit, `admitWaiter` gives the others.
        ticket: Option<u32>,
        limit: f64,
    }
}

record! {
    /// The range of an adaptive limit.
    struct LimitBounds {
        min: f64,
        max: f64,
    }
}

class! {
    /// A limit on calls in flight, with a queue.
    BulkheadCore {
        new(max_concurrent: f64, max_queue: f64);
        /// Keeps the slots that are held and the waiters. With `bounds`, the limit finds its own
        /// value, from the one that it has found so far. Returns the limit, and `admitWaiter` must follow.
        fn resize(max_concurrent: f64, max_queue: f64, bounds: Option<LimitBounds>) -> f64;
        /// For a call with no priority, tenant or cost.
        fn enter(may_wait: bool) -> EntryAnswer;
        /// `priority` may be negative.
        fn enter_ranked(may_wait: bool, priority: f64, cost: f64, tenant: Key) -> EntryAnswer;
        /// Refused if no slot was held.
        fn release() -> ReleaseAnswer;
        /// Like `release`, and adapts the limit to how the call ended.
        fn release_sampled(kind: SampleKind, latency_ms: f64, now: f64) -> SampleAnswer;
        /// Gives a free slot to the next waiter, if there are both.
        fn admit_waiter() -> Option<u32>;
        /// Takes a waiter out of the queue.
        fn cancel(ticket: u32);
        fn active() -> u32;
        fn queued() -> u32;
    }
}

pub struct BulkheadCore {
    bulkhead: Bulkhead,
    adaptive: Option<Box<AdaptiveLimit>>,
}

impl Object for BulkheadCore {}

impl BulkheadCore {
    fn new(max_concurrent: f64, max_queue: f64) -> Self {
        Self { bulkhead: Bulkhead::new(max_concurrent, max_queue), adaptive: None }
    }

    fn resize(&mut self, max_concurrent: f64, max_queue: f64, bounds: Option<LimitBounds>) -> f64 {
        match (bounds, &mut self.adaptive) {
            (None, adaptive) => *adaptive = None,
            (Some(LimitBounds { min, max }), Some(adaptive)) => adaptive.set_bounds(min, max),
            (Some(LimitBounds { min, max }), adaptive) => {
                *adaptive = Some(Box::new(AdaptiveLimit::new(min, max)));
            }
        }
        self.bulkhead.max_queue = max_queue;
        self.bulkhead.limit = self.adaptive.as_ref().map_or(max_concurrent, |it| it.limit());
        self.bulkhead.limit
    }

    fn enter(&mut self, may_wait: bool) -> EntryAnswer {
        self.enter_with(may_wait, None)
    }

    fn enter_ranked(
        &mut self,
        may_wait: bool,
        priority: f64,
        cost: f64,
        tenant: Key,
    ) -> EntryAnswer {
        self.enter_with(may_wait, Some(Rank { priority, tenant, cost }))
    }

    #[inline]
    fn enter_with(&mut self, may_wait: bool, rank: Option<Rank>) -> EntryAnswer {
        let admission = self.bulkhead.enter(may_wait, rank);
        if admission != Admission::Admitted
            && let Some(adaptive) = &mut self.adaptive
        {
            adaptive.note_full();
        }
        let (ticket, dropped) = match admission {
            Admission::Queued { id, dropped } => (Some(id as u32), dropped.map(|id| id as u32)),
            Admission::Admitted | Admission::Rejected => (None, None),
        };
        EntryAnswer { is_refused: admission == Admission::Rejected, ticket, dropped }
    }

    fn release(&mut self) -> ReleaseAnswer {
        ReleaseAnswer { is_refused: !self.bulkhead.release(), ticket: self.admit_waiter() }
    }

    fn release_sampled(&mut self, kind: SampleKind, latency_ms: f64, now: f64) -> SampleAnswer {
        self.bulkhead.release();
        if let Some(adaptive) = &mut self.adaptive {
            if self.bulkhead.queued() > 0 {
                adaptive.note_full();
            }
            adaptive
                .record(Sample { kind, latency_ms, others: self.bulkhead.active() as f64 }, now);
            self.bulkhead.limit = adaptive.limit();
        }
        SampleAnswer { ticket: self.admit_waiter(), limit: self.bulkhead.limit }
    }

    #[inline]
    fn admit_waiter(&mut self) -> Option<u32> {
        self.bulkhead.admit_waiter().map(|id| id as u32)
    }

    fn cancel(&mut self, ticket: u32) {
        self.bulkhead.cancel(ticket as usize);
    }

    fn active(&self) -> u32 {
        self.bulkhead.active() as u32
    }

    fn queued(&self) -> u32 {
        self.bulkhead.queued() as u32
    }
}
