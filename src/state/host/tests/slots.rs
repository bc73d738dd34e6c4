//! Concurrency slots, whose holders are killed, stopped or crowded.

use super::child::{Child, Interruption, report, wait_for_release};
use super::*;
use crate::core::limiter::Correction;
use crate::state::any::AnyTable;
use crate::state::any_scope::AnyScope;
use crate::state::catalog::Catalog;
use crate::state::kinds::PLACEMENTS;
use crate::state::kinds::limiter::LimiterSpec;
use crate::state::kinds::limiter::holder_list::MAX_HOLDERS;

const LIMIT: usize = 2;

struct Holder {
    limiter: Limiter<AnyTable>,
    now: f64,
}

impl Holder {
    /// A `max_keys` of 0 leaves the number to the scope.
    fn with_limit(directory: &Path, limit: usize, max_keys: usize) -> Self {
        let spec = LimiterSpec {
            kind: "concurrency".into(),
            limits: vec![per_second(AlgorithmKind::Concurrency, limit as f64)],
            segments: vec![1],
            reserved_share: 0.0,
            lease_ms: 0.0,
            shard: None,
            max_keys,
        };
        let scope = AnyScope::Host(scope_in(directory));
        let catalog = Catalog { scope, placements: PLACEMENTS };
        Self { limiter: catalog.open("slots", &spec, || 0.0).unwrap(), now: 0.0 }
    }

    fn join(directory: &Path) -> Self {
        Self::with_limit(directory, LIMIT, 1)
    }

    fn take(&mut self, key: u16) -> bool {
        let taken = self.limiter.take(Some(&[key]), &[1.0], Caller::Direct, &mut [], || self.now);
        taken.unwrap().is_none()
    }

    fn drain(&mut self, key: u16) -> usize {
        (0..2 * LIMIT).filter(|_| self.take(key)).count()
    }

    fn release(&mut self, key: u16, slots: usize) {
        let correction = Correction { charged_at: 0.0, charged: &[slots as f64], actual: &[0.0] };
        self.limiter.correct(Some(&[key]), correction, || self.now).unwrap();
    }
}

pub fn take_and_release(directory: &Path) {
    let mut holder = Holder::join(directory);
    if holder.take(0) {
        report(1);
        holder.release(0, 1);
    }
}

/// Ends as a crash would, with nothing dropped.
pub fn take_and_abandon(directory: &Path) {
    let mut holder = Holder::join(directory);
    assert!(holder.take(0));
    wait_for_release();
    std::mem::forget(holder);
}

/// For each step of a victim: the slots that a survivor got while the victim was interrupted there,
/// and whether the victim reported a grant. Repeats are left out.
fn interrupt_after_each_step(interruption: Interruption) -> Vec<(usize, bool)> {
    let directory = TempDir::new().unwrap();
    let (mut survivor, mut outcomes) = (Holder::join(directory.path()), Vec::new());
    for skip in 0.. {
        let victim = Child::start("slot", directory.path(), Some((interruption, skip)));
        if !victim.is_interrupted() {
            break;
        }
        let taken = survivor.drain(0);
        outcomes.push((taken, !victim.finish().is_empty()));
        assert_eq!(taken + survivor.drain(0), LIMIT, "{interruption:?} after step {skip}");
        survivor.release(0, LIMIT);
    }
    outcomes.dedup();
    outcomes
}

#[test]
fn every_slot_returns_after_a_kill_at_each_step() {
    assert_eq!(interrupt_after_each_step(Interruption::Kill), [(LIMIT, false), (LIMIT, true)]);
}

#[test]
fn a_holder_that_is_stopped_at_any_step_keeps_exactly_its_slot() {
    let before_during_and_after = [(LIMIT, false), (LIMIT - 1, true), (LIMIT, true)];
    assert_eq!(interrupt_after_each_step(Interruption::Stop), before_during_and_after);
}

#[test]
fn a_dead_holders_key_makes_room_for_another_and_a_live_ones_does_not() {
    let directory = TempDir::new().unwrap();
    let mut survivor = Holder::join(directory.path());
    let mut victim = Child::start("abandon", directory.path(), None);
    eventually(|| {
        let status = &mut [LimitStatus::default()];
        survivor.limiter.peek(Some(&[0]), &[0.0], Caller::Direct, status, || 0.0).unwrap();
        status[0].remaining < LIMIT as f64
    });
    let mut takes_later = || {
        survivor.now += 1000.0;
        survivor.take(1)
    };
    assert!(!takes_later() && !takes_later());
    victim.release();
    victim.finish();
    eventually(takes_later);
}

#[test]
fn a_thread_beyond_the_most_holders_waits_for_one_to_leave() {
    let directory = TempDir::new().unwrap();
    let join = || Holder::with_limit(directory.path(), 1000, 1);
    let (mut first, mut newcomer_took) = (join(), Vec::new());
    assert!(first.take(0));
    let barrier = std::sync::Barrier::new(MAX_HOLDERS);
    let others_took = std::thread::scope(|threads| {
        let hold = || {
            let mut holder = join();
            (holder.take(0), barrier.wait(), barrier.wait()).0
        };
        let others: Vec<_> = (1..MAX_HOLDERS).map(|_| threads.spawn(hold)).collect();
        barrier.wait();
        let newcomer_takes = || threads.spawn(|| join().take(0)).join().unwrap();
        newcomer_took.push(newcomer_takes());
        let first_took_more = first.take(0);
        first.release(0, 2);
        newcomer_took.push(newcomer_takes());
        barrier.wait();
        others.into_iter().all(|other| other.join().unwrap()) && first_took_more
    });
    assert!(others_took);
    assert_eq!(newcomer_took, [false, true]);
}

#[test]
fn a_first_table_with_slots_stays_small() {
    let directory = TempDir::new().unwrap();
    Holder::with_limit(directory.path(), LIMIT, 0);
    assert!(std::fs::metadata(&files_in(directory.path())[0]).unwrap().len() < 1_500_000);
}
