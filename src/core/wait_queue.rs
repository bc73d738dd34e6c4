//! A limiter's waiters: a lane for each key, served in arrival order.
//!
//! Only a lane's first waiter asks the limiter, and so learns when the lane is next due. A waiter
//! whose deadline comes before that is dismissed at once, so none needs a timer of its own.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::fifo::{Line, Ticket, Waiters};
use super::time_key;

pub type LaneId = u64;

#[derive(Default)]
struct Lane {
    line: Line,
    due: f64,
}

pub struct WaitQueue {
    max_waiters: f64,
    lanes: HashMap<LaneId, Lane>,
    /// Each one's lane and deadline.
    waiters: Waiters<(LaneId, u64)>,
    deadlines: BTreeSet<(LaneId, u64, Ticket)>,
}

impl WaitQueue {
    pub fn new(max_waiters: f64) -> Self {
        Self {
            max_waiters,
            lanes: HashMap::new(),
            waiters: Waiters::default(),
            deadlines: BTreeSet::new(),
        }
    }

    pub fn waiting(&self) -> usize {
        self.waiters.count()
    }

    /// `None` if the queue is full, or the lane is not due by `deadline`.
    pub fn join(&mut self, lane_id: LaneId, deadline: f64) -> Option<Ticket> {
        let late = self.lanes.get(&lane_id).is_some_and(|lane| deadline < lane.due);
        if late || self.waiting() as f64 >= self.max_waiters {
            return None;
        }
        let ticket = self
            .waiters
            .join(&mut self.lanes.entry(lane_id).or_default().line, (lane_id, time_key(deadline)));
        if deadline.is_finite() {
            self.deadlines.insert((lane_id, time_key(deadline), ticket));
        }
        Some(ticket)
    }

    /// Returns the lane's first waiter, now that this one has left.
    pub fn leave(&mut self, ticket: Ticket) -> Option<Ticket> {
        let &(lane_id, deadline) = self.waiters.get(ticket)?;
        let lane = self.lanes.get_mut(&lane_id)?;
        self.deadlines.remove(&(lane_id, deadline, ticket));
        self.waiters.leave(&mut lane.line, ticket);
        let first = lane.line.first();
        if first.is_none() {
            self.lanes.remove(&lane_id);
        }
        first
    }

    /// Notes when the lane is next due, and returns a waiter that cannot wait so long, if any.
    /// The first waiter comes first, since the lane may be due sooner without it.
    pub fn postpone(&mut self, lane_id: LaneId, due: f64) -> Option<Ticket> {
        let lane = self.lanes.get_mut(&lane_id)?;
        let first = lane.line.first()?;
        if due.is_infinite() || self.waiters.get(first)?.1 < time_key(due) {
            return Some(first);
        }
        lane.due = due;
        self.deadlines
            .range((lane_id, 0, 0)..(lane_id, time_key(due), 0))
            .next()
            .map(|&(_, _, ticket)| ticket)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::core::seeded::config())]

        #[test]
        fn matches_a_list(steps in prop::collection::vec((0..4, 0u64..3, 0u8..12), 0..200)) {
            let mut queue = WaitQueue::new(6.0);
            let mut list: Vec<(LaneId, f64, Ticket)> = Vec::new();
            let mut due = [0.0; 3];
            for (step, lane, pick) in steps {
                let time = if pick == 11 { f64::INFINITY } else { pick.into() };
                let in_lane: Vec<_> = list.iter().copied().filter(|waiter| waiter.0 == lane).collect();
                if in_lane.is_empty() {
                    due[lane as usize] = 0.0;
                }
                if step < 2 {
                    let ticket = queue.join(lane, time);
                    prop_assert_eq!(ticket.is_some(), list.len() < 6 && time >= due[lane as usize]);
                    list.extend(ticket.map(|ticket| (lane, time, ticket)));
                } else if step == 2 && !in_lane.is_empty() {
                    let leaver = in_lane[usize::from(pick) % in_lane.len()];
                    list.retain(|&waiter| waiter != leaver);
                    let first = list.iter().find(|waiter| waiter.0 == lane);
                    prop_assert_eq!(queue.leave(leaver.2), first.map(|waiter| waiter.2));
                } else if let Some(first) = in_lane.first().filter(|first| time.is_infinite() || first.1 < time) {
                    prop_assert_eq!(queue.postpone(lane, time), Some(first.2));
                } else {
                    let late: Vec<_> = in_lane.iter().filter(|waiter| waiter.1 < time).map(|waiter| waiter.2).collect();
                    let dismissed = queue.postpone(lane, time);
                    prop_assert!(dismissed.map_or(late.is_empty(), |ticket| late.contains(&ticket)));
                    due[lane as usize] = time;
                }
                prop_assert_eq!(queue.waiting(), list.len());
            }
        }
    }
}
