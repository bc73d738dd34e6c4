//! The sharers of a circuit that find the dependency failing. Enough of them open the circuit for all.

use bytemuck::{Pod, Zeroable};

use super::circuit::KEEP_MS;

pub const MAX_QUORUM: usize = 32;

/// One sharer's word that its own circuit has opened, or with a `lasts_ms` of 0, that it has closed.
#[derive(Clone, Copy, Debug)]
pub struct Vote {
    /// The sharer's id, which is above 0.
    pub voter: f64,
    /// The shared circuit's ticket. Only votes with one ticket add up, so a change of its state voids them.
    pub ticket: f64,
    /// At most `KEEP_MS` is granted, so that a dead sharer's vote ends even if its break has no end.
    pub lasts_ms: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    voter: f64,
    ticket: f64,
    ends_at: f64,
}

/// It is stored as it is, so its fields are part of the stored formats. All zeros is no vote.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Votes([Slot; MAX_QUORUM]);

impl Votes {
    /// Replaces the voter's earlier vote, and returns how many sharers now agree.
    pub fn cast(&mut self, vote: Vote, now: f64) -> f64 {
        let Vote { voter, ticket, lasts_ms } = vote;
        // The slot with the least worth is taken: the voter's own, an ended vote, another ticket's, the next to end.
        let worth = |slot: &Slot| match slot {
            _ if slot.voter == voter => -2.0,
            _ if slot.ends_at <= now => -1.0,
            _ if slot.ticket != ticket => 0.0,
            _ => slot.ends_at,
        };
        let least = self.0.iter_mut().min_by(|a, b| worth(a).total_cmp(&worth(b)));
        if let Some(slot) = least.filter(|slot| lasts_ms > 0.0 || slot.voter == voter) {
            *slot = Slot { voter, ticket, ends_at: now + lasts_ms.min(KEEP_MS) };
        }
        self.0.iter().filter(|slot| slot.ticket == ticket && slot.ends_at > now).count() as f64
    }

    /// When the last vote ends.
    pub fn idle_at(&self) -> f64 {
        self.0.iter().map(|slot| slot.ends_at).fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vote(voter: u8, ticket: f64, lasts_ms: f64) -> Vote {
        Vote { voter: voter.into(), ticket, lasts_ms }
    }

    #[test]
    fn a_vote_counts_once_until_it_ends_or_the_circuit_changes() {
        let mut votes = Votes::zeroed();
        let steps = [
            (vote(1, 0.0, 100.0), 0.0, 1.0),
            (vote(1, 0.0, 100.0), 10.0, 1.0),
            (vote(2, 0.0, f64::INFINITY), 109.0, 2.0),
            (vote(3, 0.0, 100.0), 110.0, 2.0),
            (vote(4, 7.0, 100.0), 110.0, 1.0),
            (vote(3, 0.0, 0.0), 111.0, 1.0),
            (vote(5, 0.0, 100.0), 109.0 + KEEP_MS, 1.0),
        ];
        for (vote, now, agreeing) in steps {
            assert_eq!(votes.cast(vote, now), agreeing, "{vote:?}");
        }
        assert_eq!(votes.idle_at(), 209.0 + KEEP_MS);
    }

    #[test]
    fn more_sharers_than_slots_still_reach_the_largest_quorum() {
        let mut votes = Votes::zeroed();
        for ticket in [1.0, 2.0] {
            for voter in 1..=100 {
                let agreeing = votes.cast(vote(voter, ticket, 1000.0 / ticket), 0.0);
                assert_eq!(agreeing, f64::from(voter.min(32)));
            }
            assert_eq!(votes.cast(vote(200, ticket, 0.0), 0.0), 32.0);
        }
    }
}
