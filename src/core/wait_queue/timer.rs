//! What is due next among all keys, and the one timer that waits for it.

use super::pacing::RoundTrip;
use super::queue::{NEVER, WaitQueue};
use super::step::Step;
use crate::core::time_key;

impl WaitQueue {
    /// The owner's timer has fired. Its clock and ours may differ, so what it was set for is now due.
    pub fn timer_fired(&mut self, now: f64) {
        let set_for = std::mem::replace(&mut self.timer_at, NEVER);
        let early = self.asks.iter().take_while(|&&(at, _)| at <= time_key(set_for));
        for key in early.map(|&(_, key)| key).collect::<Vec<_>>() {
            self.schedule(key, now);
        }
        if let Some(renewals) = self.renewals.as_mut().filter(|it| it.next_round_at <= set_for) {
            renewals.next_round_at = now;
        }
    }

    /// A step that has been decided already. Unlike `next_step`, it never leads to an ask.
    pub fn pending_step(&mut self) -> Option<Step> {
        self.steps.pop_front()
    }

    /// `None` when there is nothing to do, and the timer is right as it is.
    pub fn next_step(&mut self, now: f64) -> Option<Step> {
        loop {
            if let Some(step) = self.pending_step() {
                return Some(step);
            }
            let time = |key: Option<u64>| key.map_or(NEVER, f64::from_bits);
            let release = self.releases.first().copied();
            let (ask, expiry) = (self.asks.first().copied(), self.expiries.first().copied());
            let release_at = time(release.map(|it| it.0));
            let ask_at = time(ask.map(|it| it.0));
            let is_remote = self.options.pacing.is_remote();
            let allowance_ms =
                if is_remote { RoundTrip::allowance_ms(self.round_trip_ms) } else { 0.0 };
            let expiry_at = time(expiry.map(|it| it.0)) + allowance_ms;
            // A store that answers at once is asked first, since the permit may be due at the deadline.
            let has_expired = expiry_at <= now && (is_remote || ask_at > now);
            let renewals = self.renewals.as_ref().filter(|_| !self.queues.is_empty());
            let round_at = renewals.map_or(NEVER, |it| it.next_round_at);

            if let Some((.., id)) = release.filter(|_| release_at <= now) {
                let charged_at = self.waiters[id].reservation.map_or(now, |it| it.charged_at);
                self.remove(id, Some(Step::Grant { id, charged_at }), now);
            } else if let Some((_, id)) = expiry.filter(|_| has_expired) {
                self.refuse(id, self.wait_of(self.waiters[id].key, now), now);
            } else if let Some((_, key)) = ask.filter(|_| ask_at <= now) {
                // A permit that came for a waiter after it had been given up would be lost.
                match self.late_waiter(key, now).filter(|_| is_remote) {
                    Some(id) => self.refuse(id, self.wait_of(key, now), now),
                    None => return Some(self.start_ask(key, now)),
                }
            } else if round_at <= now {
                self.renew(now);
            } else {
                let wake_at = release_at.min(ask_at).min(expiry_at).min(round_at);
                let is_new = std::mem::replace(&mut self.timer_at, wake_at) != wake_at;
                return is_new.then_some(Step::SetTimer { ms: (wake_at - now).ceil() });
            }
        }
    }
}
