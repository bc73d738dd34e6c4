//! The order in which waiters are served: by priority, then by their tenants' turns, then by arrival.
//!
//! Tenants take turns by cost, as in self-clocked fair queueing. Each priority has a virtual clock,
//! which counts cost. A tenant's first waiter is due when the tenant was last served, or joined, plus
//! that waiter's cost. The earliest goes first, and sets the clock. A waiter that leaves unserved
//! costs its tenant nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Bound::{Excluded, Unbounded};

use siphasher::sip::SipHasher13;

use super::time_key;

/// Keeps the virtual clock finite, and exact for costs of 1.
const MAX_COST: f64 = 1e9;

/// A priority as an integer that sorts the highest first.
type Level = u64;

/// One tenant's waiters at one priority.
type Group = (Level, u64);

/// Identifies a waiter, and says what decides its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    group: Group,
    arrival: u64,
}

impl Place {
    /// `arrival` rises with each waiter. The calls with no tenant count together, as one more.
    #[inline]
    pub fn new(priority: f64, tenant: Option<&[u16]>, arrival: u64) -> Self {
        let tenant = tenant.map_or(0, |text| SipHasher13::new().hash(bytemuck::cast_slice(text)));
        // Adding 0 turns -0 into 0.
        Self { group: (flip((priority + 0.0).to_bits()), tenant), arrival }
    }

    pub fn priority(self) -> f64 {
        f64::from_bits(flip(self.group.0))
    }
}

/// Maps a float's bits to a `Level`, and back.
fn flip(bits: u64) -> u64 {
    if bits >> 63 == 0 { bits ^ (u64::MAX >> 1) } else { bits }
}

/// A group's first waiter. Turns sort in the order of service.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    level: Level,
    /// The `time_key` of its due time.
    due: u64,
    arrival: u64,
    tenant: u64,
}

impl Turn {
    fn new(Place { group: (level, tenant), arrival }: Place, due: f64) -> Self {
        Self { level, due: time_key(due), arrival, tenant }
    }

    fn place(self) -> Place {
        Place { group: (self.level, self.tenant), arrival: self.arrival }
    }
}

struct Tenant {
    /// When it was last served or, before that, when it joined.
    served_at: f64,
    waiters: usize,
}

pub struct Line<T> {
    /// Each waiter's cost and value.
    waiters: BTreeMap<Place, (f64, T)>,
    tenants: BTreeMap<Group, Tenant>,
    turns: BTreeSet<Turn>,
    clocks: BTreeMap<Level, f64>,
    /// Each group's level, number of waiters and tenant. The last is the first to lose a waiter.
    crowding: BTreeSet<(Level, usize, u64)>,
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        let (waiters, tenants, turns, clocks, crowding) = Default::default();
        Self { waiters, tenants, turns, clocks, crowding }
    }
}

impl<T: Copy> Line<T> {
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn get(&self, place: Place) -> Option<T> {
        self.waiters.get(&place).map(|&(_, value)| value)
    }

    pub fn first(&self) -> Option<(Place, T)> {
        let place = self.turns.first()?.place();
        Some((place, self.get(place)?))
    }

    /// The order in which all would be served, if nobody joined or left.
    pub fn in_order(&self) -> impl Iterator<Item = (Place, T)> {
        let (mut first_turns, mut later_turns) = (self.turns.iter().peekable(), BinaryHeap::new());
        std::iter::from_fn(move || {
            let later = later_turns.peek().map(|&Reverse(turn)| turn);
            let first = first_turns.next_if(|&&first| later.is_none_or(|later| first < later));
            let turn: Turn = first.copied().or_else(|| Some(later_turns.pop()?.0))?;
            let place = turn.place();
            let behind = self.waiters.range((Excluded(place), Unbounded)).next();
            if let Some((&next, (cost, _))) = behind.filter(|(next, _)| next.group == place.group) {
                later_turns.push(Reverse(Turn::new(next, f64::from_bits(turn.due) + cost)));
            }
            Some((place, self.get(place)?))
        })
    }

    /// The waiter that must make room when `newcomer` finds the queue full: the newest of the longest
    /// tenant of the lowest priority. `None` if the newcomer itself is to be refused.
    pub fn to_drop_for(&self, newcomer: Place) -> Option<(Place, T)> {
        let &(level, waiters, tenant) = self.crowding.last()?;
        let own = self.tenants.get(&newcomer.group).map_or(0, |tenant| tenant.waiters);
        let end = Place { group: (level, tenant), arrival: u64::MAX };
        let (&place, &(_, value)) = self.waiters.range(..=end).next_back()?;
        ((level, waiters) > (newcomer.group.0, own + 1)).then_some((place, value))
    }

    /// `place` must not be in the line.
    pub fn push(&mut self, place: Place, cost: f64, value: T) {
        let joined_at = *self.clocks.entry(place.group.0).or_default();
        let tenant = self.take_tenant(place.group);
        let Tenant { served_at, waiters } =
            tenant.unwrap_or(Tenant { served_at: joined_at, waiters: 0 });
        self.waiters.insert(place, (cost.min(MAX_COST), value));
        self.put_tenant(place.group, Tenant { served_at, waiters: waiters + 1 });
    }

    /// With `is_served`, the waiter's cost counts against its tenant.
    pub fn remove(&mut self, place: Place, is_served: bool) -> Option<T> {
        let &(cost, value) = self.waiters.get(&place)?;
        let Tenant { mut served_at, waiters } = self.take_tenant(place.group)?;
        let level = place.group.0;
        self.waiters.remove(&place);
        if is_served {
            served_at += cost;
            self.clocks.entry(level).and_modify(|clock| *clock = clock.max(served_at));
        }
        if waiters > 1 {
            self.put_tenant(place.group, Tenant { served_at, waiters: waiters - 1 });
        } else if self.tenants.range((level, 0)..=(level, u64::MAX)).next().is_none() {
            self.clocks.remove(&level);
        }
        Some(value)
    }

    fn turn_of(&self, group: Group, tenant: &Tenant) -> Option<Turn> {
        let (&first, (cost, _)) = self.waiters.range(Place { group, arrival: 0 }..).next()?;
        Some(Turn::new(first, tenant.served_at + cost))
    }

    fn take_tenant(&mut self, group: Group) -> Option<Tenant> {
        let tenant = self.tenants.remove(&group)?;
        self.turns.remove(&self.turn_of(group, &tenant)?);
        self.crowding.remove(&(group.0, tenant.waiters, group.1));
        Some(tenant)
    }

    fn put_tenant(&mut self, group: Group, tenant: Tenant) {
        self.turns.extend(self.turn_of(group, &tenant));
        self.crowding.insert((group.0, tenant.waiters, group.1));
        self.tenants.insert(group, tenant);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn place(priority: f64, tenant: u16, arrival: u64) -> Place {
        Place::new(priority, Some(&[tenant]), arrival)
    }

    fn serve<T: Copy>(line: &mut Line<T>) -> Option<T> {
        line.remove(line.first()?.0, true)
    }

    #[test]
    fn higher_priorities_go_first_and_equal_ones_by_arrival() {
        let mut line = Line::default();
        let priorities = [0.0, -1.0, 2.5, -0.0, f64::MAX, 2.5, -7.0, 0.0];
        for (arrival, priority) in (0..).zip(priorities) {
            assert_eq!(place(priority, 0, arrival).priority(), priority);
            line.push(place(priority, 0, arrival), (9 - arrival) as f64, arrival);
        }
        assert!(std::iter::from_fn(|| serve(&mut line)).eq([4, 2, 5, 0, 3, 7, 1, 6]));
    }

    #[test]
    fn tenants_get_equal_cost_however_many_of_their_waiters_give_up() {
        let (mut line, mut arrivals, mut served) = (Line::default(), 0.., [0.0; 2]);
        let costs = [10.0, 1.0];
        let mut join = |line: &mut Line<usize>, tenant: usize| {
            let place = place(0.0, tenant as u16, arrivals.next().unwrap());
            line.push(place, costs[tenant], tenant);
            place
        };
        (0..2).for_each(|tenant| _ = join(&mut line, tenant));
        for _ in 0..1100 {
            let tenant = serve(&mut line).unwrap();
            served[tenant] += costs[tenant];
            join(&mut line, tenant);
            let impatient = join(&mut line, 0);
            line.remove(impatient, false);
        }
        assert_eq!(served, [1000.0, 1000.0]);
    }

    #[test]
    fn a_full_line_drops_the_newest_of_the_longest_tenant_of_the_lowest_priority() {
        let mut line = Line::default();
        for (arrival, (priority, tenant)) in (0..).zip([(0.0, 1), (0.0, 1), (0.0, 2), (1.0, 1)]) {
            line.push(place(priority, tenant, arrival), 1.0, arrival);
        }
        let dropped = |(priority, tenant)| Some(line.to_drop_for(place(priority, tenant, 9))?.1);
        let newcomers = [(1.0, 1), (0.0, 3), (0.0, 2), (0.0, 1), (-1.0, 3)];
        assert_eq!(newcomers.map(dropped), [Some(1), Some(1), None, None, None]);
    }

    proptest! {
        #![proptest_config(crate::core::seeded::config())]

        #[test]
        fn serves_in_the_order_that_it_foretold_and_keeps_nothing(
            steps in prop::collection::vec((0u8..6, -1i8..2, 0u16..4, 0u8..5), 0..100),
        ) {
            let mut line = Line::<u64>::default();
            for (arrival, (step, priority, tenant, cost)) in (0u64..).zip(steps) {
                let any = line.in_order().nth(usize::from(cost));
                match (step, any) {
                    (0, _) => _ = serve(&mut line),
                    (1, Some((place, _))) => _ = line.remove(place, false),
                    _ => line.push(place(priority.into(), tenant, arrival), cost.into(), arrival),
                }
            }
            let foretold: Vec<_> = line.in_order().map(|(_, arrival)| arrival).collect();
            prop_assert_eq!(foretold, Vec::from_iter(std::iter::from_fn(|| serve(&mut line))));
            prop_assert!(line.is_empty() && line.tenants.is_empty() && line.turns.is_empty());
            prop_assert!(line.clocks.is_empty() && line.crowding.is_empty());
        }
    }
}
