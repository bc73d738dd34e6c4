//! Waiters that have left the line with a permit that a remote store has reserved for a later time.

use std::rc::Rc;

use super::queue::{Reservation, WaitQueue, Waiter};
use super::step::{KeyId, Step};
use crate::core::{WaiterId, time_key};

impl WaitQueue {
    /// A pause has begun, which a reserved permit must not run through. Its waiter goes back in line,
    /// unless the permit is for `until` or later, on the store's clock.
    pub fn recall_reservations(&mut self, key: Option<KeyId>, until: f64, now: f64) {
        let ids = self.releases.iter().map(|&(.., id)| id);
        let is_in_pause = |waiter: &Waiter| {
            key.is_none_or(|key| waiter.key == key)
                && waiter.reservation.is_some_and(|it| it.charged_at < until)
        };
        let ids: Vec<_> = ids.filter(|&id| is_in_pause(&self.waiters[id])).collect();
        for id in ids {
            self.unreserve(id, false);
            self.line_up(id, now);
            self.ask_again(self.waiters[id].key, now);
        }
    }

    pub(super) fn reserve(&mut self, id: WaiterId, release_at: f64, charged_at: f64) {
        self.leave_line(id, true);
        let waiter = &mut self.waiters[id];
        let Some(queue) = self.queues.get_mut(&waiter.key) else { return };
        // Jitter between two answers must not let a waiter overtake an earlier one.
        if queue.reserved == 0 || queue.last_release_at < release_at {
            queue.last_release_at = release_at;
        }
        queue.reserved += 1;
        self.serial += 1;
        let (release_at, serial) = (queue.last_release_at, self.serial);
        waiter.reservation = Some(Reservation { release_at, serial, charged_at });
        self.releases.insert((time_key(release_at), serial, id));
    }

    pub(super) fn unreserve(&mut self, id: WaiterId, is_used: bool) {
        let waiter = &mut self.waiters[id];
        let (key, costs) = (waiter.key, waiter.costs.clone());
        let Some((reservation, queue)) = waiter.reservation.take().zip(self.queues.get_mut(&key))
        else {
            return;
        };
        self.releases.remove(&(time_key(reservation.release_at), reservation.serial, id));
        queue.reserved -= 1;
        if !is_used {
            self.free_slots(key, reservation.charged_at, costs);
        }
    }

    pub(super) fn free_slots(&mut self, key: KeyId, charged_at: f64, costs: Rc<[f64]>) {
        if self.options.has_slots {
            self.steps.push_back(Step::FreeSlots { key, charged_at, costs });
        }
    }
}
