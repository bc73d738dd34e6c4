use bytemuck::cast_slice;
use siphasher::sip::SipHasher13;

use super::limiter_types::{
    CorrectedCosts, LimitSpec, LimiterSettings, PerLimit, SettingsChange, TakeAnswer, correction,
    limiter_spec, per_limit,
};
use super::redis_scope::{OnRedis, RedisScopeCore, Submission};
use super::wait_queue::{Costs, WaitQueueCore};
use crate::core::limiter::{Caller, NewOverride, Settings, Shortfall};
use crate::core::wait_queue::RoundTrip;
use crate::engine::protocol::class::{Numbers, Shared, Text, class};
use crate::engine::protocol::error::{EngineError, Result};
use crate::engine::protocol::handles::Handle;
use crate::engine::protocol::wire::record;
use crate::state::any::AnyTable;
use crate::state::kinds::limiter::redis::{Answer, Decision, Operation};
use crate::state::kinds::limiter::{Limiter, LimiterSpec};
use crate::state::table::Key;

record! {
    struct Shard {
        index: u32,
        count: u32,
    }
}

class! {
    /// A limiter in Redis, or one shard of it, with the operations of `LimiterCore`.
    RedisLimiterCore {
        new(
            scope: Handle<RedisScopeCore>,
            name: Text,
            kind: Text,
            limits: PerLimit<LimitSpec>,
            settings: LimiterSettings,
            shard: Option<Shard>,
            now: Option<f64>,
        );
        fn take(key: Key, priority: f64, now: Option<f64>, costs: Costs) -> Submission;
        fn peek(key: Key, priority: f64, now: Option<f64>, costs: Costs) -> Submission;
        /// Sends the queue's ask for that key. `takeServed` gives the answer to the queue.
        fn serve(key: Key, queue: Shared<WaitQueueCore>, key_id: f64, now: Option<f64>) -> Submission;
        fn adjust(key: Key, costs: Costs, now: Option<f64>) -> Submission;
        fn correct(key: Key, charged_at: f64, now: Option<f64>, costs: CorrectedCosts) -> Submission;
        fn lower_to(key: Key, remaining: Costs, now: Option<f64>) -> Submission;
        fn pause(key: Key, ms: f64, now: Option<f64>) -> Submission;
        fn reset(key: Key, now: Option<f64>) -> Submission;
        fn configure(changes: PerLimit<SettingsChange>, now: Option<f64>) -> Submission;
        fn give_up_turn(key: Key, since: f64, now: Option<f64>) -> Submission;
        /// A `ttlMs` of 0 clears the override.
        fn set_override(key: Key, changes: PerLimit<SettingsChange>, ttl_ms: f64, now: Option<f64>) -> Submission;
        /// Reads one page of the overrides. The first cursor is "0".
        fn list_overrides(cursor: Text, now: Option<f64>) -> Submission;
        /// Makes one page of the records last as long as they owe under the settings in force.
        fn keep_records(cursor: Text, now: Option<f64>) -> Submission;
        fn read_use(key: Key, now: Option<f64>) -> Submission;
        /// Stores the name's kind, and fails if a sharer has stored another.
        fn claim_name(now: Option<f64>) -> Submission;
        /// Only a take and a peek have an answer, but any request may have an error to throw.
        fn take_answer() -> Option<TakeAnswer>;
        fn take_served(queue: Shared<WaitQueueCore>, key_id: f64, now: Option<f64>);
        /// True if the request had not been sent, and so gets no answer.
        fn cancel(id: u32) -> bool;
        /// The settings in force for the key, as last seen.
        fn settings(key: Key, now: Option<f64>) -> PerLimit<Settings>;
        /// The refusal of a cost that no wait can make fit, under the settings as last seen.
        fn refusal_for_ever(key: Key, now: Option<f64>, costs: Costs) -> Option<Shortfall>;
        /// How long past its deadline a caller should wait for an answer. Unknown until Redis has answered once.
        fn answer_allowance_ms() -> Option<f64>;
        /// Whether Redis may no longer count the slots of that lease.
        fn is_lost(key: Key, charged_at: f64, costs: Costs) -> bool;
        /// The `id` of the `published` events on which the key's waiters should ask again.
        fn topic_of(key: Key) -> u32;
        /// The shard that holds a key, among so many.
        fn shard_of(key: Text, count: u32) -> u32;
    }
}

/// A cursor may have more digits than a number holds.
fn digits(cursor: Text) -> Vec<f64> {
    cursor.to_utf8().chars().filter_map(|digit| digit.to_digit(10)).map(f64::from).collect()
}

pub type RedisLimiterCore = OnRedis<Limiter<AnyTable>>;

impl RedisLimiterCore {
    fn new(
        scope: Handle<RedisScopeCore>,
        name: Text,
        kind: Text,
        limits: PerLimit<LimitSpec>,
        settings: LimiterSettings,
        shard: Option<Shard>,
        now: Option<f64>,
    ) -> Result<Self> {
        let shard = shard.map(|Shard { index, count }| (index as usize, count as usize));
        Self::open(
            scope,
            name,
            &LimiterSpec { shard, ..limiter_spec(kind, limits, settings)? },
            now,
        )
    }

    fn take(
        &self,
        key: Key,
        priority: f64,
        now: Option<f64>,
        Numbers(costs): Costs,
    ) -> Result<Submission> {
        self.ask(
            key,
            Operation::Take {
                caller: Caller::of(priority),
                costs: per_limit(costs, self.limits())?,
            },
            now,
        )
    }

    fn peek(
        &self,
        key: Key,
        priority: f64,
        now: Option<f64>,
        Numbers(costs): Costs,
    ) -> Result<Submission> {
        self.ask(
            key,
            Operation::Peek {
                caller: Caller::of(priority),
                costs: per_limit(costs, self.limits())?,
            },
            now,
        )
    }

    fn serve(
        &self,
        key: Key,
        Shared(queue): Shared<WaitQueueCore>,
        key_id: f64,
        now: Option<f64>,
    ) -> Result<Submission> {
        let round_trip_ms = self.driver.borrow().round_trip_ms();
        queue.with_ask(key_id, round_trip_ms, now, |ask| self.ask(key, Operation::Serve(ask), now))
    }

    fn adjust(&self, key: Key, Numbers(costs): Costs, now: Option<f64>) -> Result<Submission> {
        self.ask(key, Operation::Adjust(per_limit(costs, self.limits())?), now)
    }

    fn correct(
        &self,
        key: Key,
        charged_at: f64,
        now: Option<f64>,
        Numbers(costs): CorrectedCosts,
    ) -> Result<Submission> {
        self.ask(key, Operation::Correct(correction(charged_at, costs, self.limits())?), now)
    }

    fn lower_to(
        &self,
        key: Key,
        Numbers(remaining): Costs,
        now: Option<f64>,
    ) -> Result<Submission> {
        self.ask(key, Operation::LowerTo(per_limit(remaining, self.limits())?), now)
    }

    fn pause(&self, key: Key, ms: f64, now: Option<f64>) -> Result<Submission> {
        self.ask(key, Operation::Pause { ms }, now)
    }

    fn reset(&self, key: Key, now: Option<f64>) -> Result<Submission> {
        self.ask(key, Operation::Reset, now)
    }

    fn configure(&self, changes: PerLimit<SettingsChange>, now: Option<f64>) -> Result<Submission> {
        self.ask(None, Operation::Configure(&self.read_changes(&changes)?), now)
    }

    fn set_override(
        &self,
        key: Key,
        changes: PerLimit<SettingsChange>,
        ttl_ms: f64,
        now: Option<f64>,
    ) -> Result<Submission> {
        let new = NewOverride { changes: &self.read_changes(&changes)?, ttl_ms };
        let operation = self.driver.borrow().override_with(new);
        self.ask(key, operation, now)
    }

    fn list_overrides(&self, cursor: Text, now: Option<f64>) -> Result<Submission> {
        self.ask(None, Operation::ListOverrides { cursor: &digits(cursor) }, now)
    }

    fn keep_records(&self, cursor: Text, now: Option<f64>) -> Result<Submission> {
        self.ask(None, Operation::KeepRecords { cursor: &digits(cursor) }, now)
    }

    fn read_use(&self, key: Key, now: Option<f64>) -> Result<Submission> {
        self.ask(key, Operation::ReadUse, now)
    }

    fn give_up_turn(&self, key: Key, since: f64, now: Option<f64>) -> Result<Submission> {
        self.ask(key, Operation::GiveUpTurn { since }, now)
    }

    fn claim_name(&self, now: Option<f64>) -> Result<Submission> {
        self.ask(None, Operation::Start, now)
    }

    fn take_answer(&self) -> Result<Option<TakeAnswer>> {
        Ok(match self.ready_answer()? {
            Answer::Decision(Decision { refusal, statuses, costs, decided_at }) => {
                Some(TakeAnswer::new(refusal, &statuses, &costs, decided_at))
            }
            _ => None,
        })
    }

    fn take_served(
        &self,
        Shared(queue): Shared<WaitQueueCore>,
        key_id: f64,
        now: Option<f64>,
    ) -> Result<()> {
        let Answer::Served(served) = self.ready_answer()? else {
            return Err(EngineError::new("The answer is not to an ask"));
        };
        queue.finish_ask(key_id, served, now);
        Ok(())
    }

    fn settings(&self, key: Key, now: Option<f64>) -> PerLimit<Settings> {
        self.driver.borrow().settings(key, now).into_iter().collect()
    }

    fn refusal_for_ever(
        &self,
        key: Key,
        now: Option<f64>,
        Numbers(costs): Costs,
    ) -> Result<Option<Shortfall>> {
        Ok(self.driver.borrow().refusal_for_ever(key, per_limit(costs, self.limits())?, now))
    }

    fn answer_allowance_ms(&self) -> Option<f64> {
        self.driver.borrow().round_trip_ms().map(RoundTrip::allowance_ms)
    }

    fn is_lost(&self, key: Key, charged_at: f64, Numbers(costs): Costs) -> bool {
        self.driver.borrow().is_lost(key, charged_at, costs)
    }

    fn topic_of(&self, key: Key) -> u32 {
        self.driver.borrow().topic(key)
    }

    /// This decides where keys are stored, so it must never change.
    fn shard_of(&self, Text(key): Text, count: u32) -> u32 {
        (SipHasher13::new().hash(cast_slice(key)) % u64::from(count.max(1))) as u32
    }

    fn limits(&self) -> usize {
        self.driver.borrow().limits()
    }

    fn read_changes(&self, changes: &[SettingsChange]) -> Result<Vec<Settings>> {
        let changes = per_limit(changes, self.limits())?.iter();
        Ok(changes.map(SettingsChange::with_nan_for_unchanged).collect())
    }

    fn ask(&self, key: Key, operation: Operation, now: Option<f64>) -> Result<Submission> {
        self.submit(|limiter| limiter.ask(key, operation, now))
    }
}
