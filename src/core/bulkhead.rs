//! A limit on calls in flight, with a queue.

use super::WaiterId;
use super::fifo::{Fifo, Waiters};
use super::line::{Line, Place};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Admitted,
    /// `dropped` is a waiter that has lost its place in a full queue to this one.
    Queued {
        id: WaiterId,
        dropped: Option<WaiterId>,
    },
    Rejected,
}

/// What decides a waiter's turn, apart from its arrival.
#[derive(Clone, Copy)]
pub struct Rank<'a> {
    pub priority: f64,
    pub tenant: Option<&'a [u16]>,
    pub cost: f64,
}

const NO_RANK: Rank = Rank { priority: 0.0, tenant: None, cost: 1.0 };

pub struct Bulkhead {
    /// May change at any time. After a rise, `admit_waiter` fills the new slots.
    pub limit: f64,
    /// May change at any time. Waiters beyond a lowered value keep their places.
    pub max_queue: f64,
    active: usize,
    arrivals: u64,
    /// Every waiter, by arrival.
    fifo: Fifo,
    waiters: Waiters<Place>,
    /// Empty, or else every waiter. A line is slower than `fifo`, so it is used only from the arrival
    /// of a waiter with a rank until the queue is empty again.
    line: Line<WaiterId>,
}

impl Bulkhead {
    pub fn new(limit: f64, max_queue: f64) -> Self {
        let (fifo, waiters, line) = Default::default();
        Self { limit, max_queue, active: 0, arrivals: 0, fifo, waiters, line }
    }

    pub fn active(&self) -> usize {
        self.active
    }

    pub fn queued(&self) -> usize {
        self.waiters.count()
    }

    #[inline]
    pub fn has_free_slot(&self) -> bool {
        (self.active as f64) < self.limit
    }

    #[inline]
    pub fn enter(&mut self, may_wait: bool, rank: Option<Rank>) -> Admission {
        if self.has_free_slot() {
            self.active += 1;
            Admission::Admitted
        } else if may_wait && self.max_queue > 0.0 {
            self.join(rank)
        } else {
            Admission::Rejected
        }
    }

    /// Frees a slot. False if none was held. `admit_waiter` must follow, so that no new call takes the
    /// slot before a waiter.
    #[inline]
    pub fn release(&mut self) -> bool {
        let was_held = self.active > 0;
        self.active -= usize::from(was_held);
        was_held
    }

    /// Gives a free slot, if there is one, to the waiter whose turn it is.
    #[inline]
    pub fn admit_waiter(&mut self) -> Option<WaiterId> {
        let oldest = self.fifo.first().filter(|_| self.has_free_slot())?;
        let id = self.line.first().map_or(oldest, |(_, id)| id);
        self.remove(id, true);
        self.active += 1;
        Some(id)
    }

    pub fn cancel(&mut self, id: WaiterId) {
        self.remove(id, false);
    }

    fn join(&mut self, rank: Option<Rank>) -> Admission {
        let uses_line = rank.is_some() || !self.line.is_empty();
        if uses_line && self.line.is_empty() {
            for (id, &place) in self.waiters.iter() {
                self.line.push(place, NO_RANK.cost, id);
            }
        }
        let Rank { priority, tenant, cost } = rank.unwrap_or(NO_RANK);
        self.arrivals += 1;
        let place = Place::new(priority, tenant, self.arrivals);
        let mut dropped = None;
        if self.queued() as f64 >= self.max_queue {
            let Some((_, id)) = self.line.to_drop_for(place) else { return Admission::Rejected };
            dropped = Some(id);
        }
        // Joining first keeps the newcomer from getting the id of the waiter that it displaces.
        let id = self.waiters.join(&mut self.fifo, place);
        if uses_line {
            self.line.push(place, cost, id);
        }
        if let Some(dropped) = dropped {
            self.cancel(dropped);
        }
        Admission::Queued { id, dropped }
    }

    fn remove(&mut self, id: WaiterId, is_served: bool) {
        if let Some(place) = self.waiters.leave(&mut self.fifo, id) {
            self.line.remove(place, is_served);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::core::seeded::config())]

        #[test]
        fn matches_a_counter_and_a_list(
            slots in 0usize..4,
            max_queue in 0usize..5,
            steps in prop::collection::vec((0..5, 0usize..8), 0..200),
        ) {
            let mut bulkhead = Bulkhead::new(slots as f64, max_queue as f64);
            let (mut active, mut queue) = (0, Vec::new());
            for (step, pick) in steps {
                match step {
                    0..=2 => match bulkhead.enter(step > 0, None) {
                        Admission::Admitted => active += 1,
                        Admission::Queued { id, dropped } => {
                            prop_assert_eq!(dropped, None);
                            prop_assert!(active == slots && step > 0 && !queue.contains(&id));
                            queue.push(id);
                        }
                        Admission::Rejected => prop_assert!(active == slots && (step == 0 || queue.len() == max_queue)),
                    },
                    3 if active == 0 => prop_assert!(!bulkhead.release()),
                    3 if queue.is_empty() => {
                        prop_assert_eq!((bulkhead.release(), bulkhead.admit_waiter()), (true, None));
                        active -= 1;
                    }
                    3 => prop_assert_eq!((bulkhead.release(), bulkhead.admit_waiter()), (true, Some(queue.remove(0)))),
                    _ if pick < queue.len() => bulkhead.cancel(queue.remove(pick)),
                    _ => bulkhead.cancel(1000),
                }
                prop_assert!(active <= slots && queue.len() <= max_queue);
                prop_assert_eq!((bulkhead.active(), bulkhead.queued()), (active, queue.len()));
            }
        }
    }
}
