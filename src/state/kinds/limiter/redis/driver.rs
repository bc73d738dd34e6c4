//! The client's side of a limiter in Redis.

use std::rc::Rc;
use std::sync::Arc;

use bytemuck::{cast_slice, pod_collect_to_vec};

use super::decision::{Answer, Decision};
use super::last_seen::{LastSeen, ScriptAnswer};
use super::leases::{Grantor, Leases};
use super::operation::{LeaseId, NO_LEASE, Operation, affects_every_key, lease_id};
use super::outage::Outage;
use super::page::Page;
use super::renewer::Renewer;
use super::replay::replay;
use super::script::script_for;
use crate::core::limiter::{AlgorithmKind, NewOverride, Settings, Shortfall, history_ms};
use crate::core::wait_queue::RoundTrip;
use crate::state::clock::host_now;
use crate::state::kinds::limiter::spec::LimiterSpec;
use crate::state::redis::{
    BatchQueue, Client, RedisDriver, RedisError, RedisRequest, Reply, ScriptTarget, ServerClock,
    Submitted, keys,
};
use crate::state::table::Key;

/// How much time in this process counts towards a round trip. A longer wait, such as for a new connection
/// or through a stop of the process, says nothing about the next one.
const MAX_LOCAL_DELAY_MS: f64 = 10.0;

pub struct RedisLimiter {
    client: Rc<Client>,
    queue: Arc<BatchQueue>,
    clock: ServerClock,
    seen: LastSeen,
    /// Set if there is a concurrency limit.
    leases: Option<Box<Leases>>,
    outage: Outage,
    /// Until when any key is known to owe something, on the server's clock.
    owes_until: f64,
    round_trip: RoundTrip,
    /// The one request that is being timed: its id, and when it was sent.
    timed: Option<(u32, f64)>,
}

impl RedisDriver for RedisLimiter {
    type Spec = LimiterSpec;
    type Answer = Answer;

    fn target(control: Vec<u8>, spec: &LimiterSpec) -> ScriptTarget {
        let settings: Vec<_> = spec.limits.iter().map(|&(_, settings)| settings).collect();
        let tag = spec.layout(true).base().tag().to_le_bytes();
        let control = match spec.shard {
            Some((index, count)) => keys::shard_control(&control, index, count),
            None => control,
        };
        let mut constants =
            [&tag, cast_slice(&settings), &spec.reserved_share.to_le_bytes()].concat();
        let has_slots = spec.layout(true).has_slots();
        if has_slots {
            constants.extend(spec.lease_ms.to_le_bytes());
        }
        let companion_suffix = has_slots.then_some(keys::LEASES_SUFFIX);
        ScriptTarget { control, kind: spec.kind.clone(), constants, companion_suffix }
    }

    fn new(
        client: Rc<Client>,
        target: ScriptTarget,
        spec: &LimiterSpec,
        test_time: Option<f64>,
    ) -> Self {
        let layout = spec.layout(true);
        let queue = BatchQueue::new(target, script_for(spec));
        let leases = layout.has_slots().then(|| {
            let renewer = Renewer::new(client.background(), &queue, spec.lease_ms, layout.limits());
            Box::new(Leases::new(spec, renewer))
        });
        let keyless = keys::record(&queue.target.control, None);
        let limiter = Self {
            outage: Outage::new(client.when_unavailable, spec, keyless),
            client,
            queue,
            leases,
            clock: ServerClock::default(),
            seen: LastSeen::new(layout),
            owes_until: 0.0,
            round_trip: RoundTrip::default(),
            timed: None,
        };
        // A bucket that does not start full fills from now on. Anything else can wait for its first use.
        let is_filling = |(kind, settings): &(_, Settings)| {
            *kind == AlgorithmKind::TokenBucket && settings.initial < settings.burst
        };
        if spec.shard.is_none()
            && spec.limits.iter().any(is_filling)
            && !limiter.client.is_down(&limiter.queue)
        {
            let start = limiter.encode(None, Operation::Start, test_time);
            limiter.client.send(&limiter.queue, limiter.with_lease(start, NO_LEASE));
        }
        limiter
    }

    fn queue(&self) -> &Arc<BatchQueue> {
        &self.queue
    }

    fn settle(
        &mut self,
        requests: &[RedisRequest],
        outcome: Result<&Reply, &RedisError>,
    ) -> Vec<Result<Answer, RedisError>> {
        let is_timed = |&mut (id, _): &mut (u32, _)| requests.iter().any(|it| it.id == Some(id));
        if let (Some((_, sent_at)), Ok(reply)) = (self.timed.take_if(is_timed), outcome) {
            let now = host_now();
            self.round_trip.add((now - sent_at).min(reply.round_trip_ms + MAX_LOCAL_DELAY_MS), now);
        }
        if let Some(reason) = outcome.ok().and_then(|reply| reply.answers.get(requests.len())) {
            self.client.subscriber().warn_of_refusal("PUBLISH", &String::from_utf8_lossy(reason));
        }
        let settle = |(index, request)| {
            let answer = outcome.map_err(Clone::clone).and_then(|reply| {
                let sent_at = reply.server_now - reply.offset_ms - reply.round_trip_ms;
                Ok((self.read_answer(request, reply, index)?, Grantor::Redis { sent_at }))
            });
            self.note_leases(request, answer.as_ref().ok().map(|(it, by)| (it, *by)))?;
            match answer {
                Err(RedisError::Unavailable) if outcome.is_err() => self.decide_alone(request),
                answer => answer.map(|(answer, _)| answer),
            }
        };
        requests.iter().enumerate().map(settle).collect()
    }

    fn is_worth_keeping(&self) -> bool {
        let now = self.clock.now(None);
        self.seen.has_live_changes(now) || now < self.owes_until.max(self.outage.owes_until)
    }

    fn cancel(&mut self, id: u32) -> bool {
        self.timed.take_if(|(timed, _)| *timed == id);
        let is_withdrawn = self.client.withdraw(&self.queue, id);
        if let Some(leases) = &mut self.leases {
            leases.end_take(id, is_withdrawn);
        }
        is_withdrawn
    }
}

impl RedisLimiter {
    pub fn limits(&self) -> usize {
        self.seen.layout.limits()
    }

    /// The settings in force for the key, as last seen.
    pub fn settings(&self, key: Key, test_time: Option<f64>) -> Vec<Settings> {
        self.seen.settings(&self.record_of(key), self.clock.now(test_time))
    }

    /// `None` until Redis has answered once.
    pub fn round_trip_ms(&self) -> Option<f64> {
        self.round_trip.ms()
    }

    /// The refusal of a cost that no wait can make fit, under the settings as last seen.
    pub fn refusal_for_ever(
        &self,
        key: Key,
        costs: &[f64],
        test_time: Option<f64>,
    ) -> Option<Shortfall> {
        self.seen.refusal_for_ever(&self.record_of(key), costs, self.clock.now(test_time))
    }

    pub fn override_with<'a>(&self, new: NewOverride<'a>) -> Operation<'a> {
        let configured = self.seen.layout.base().in_force(&self.seen.control).settings;
        Operation::Override { new, history_ms: history_ms(configured) }
    }

    pub fn ask(
        &mut self,
        key: Key,
        operation: Operation,
        test_time: Option<f64>,
    ) -> Result<Submitted<Answer>, RedisError> {
        self.client.check_open()?;
        let request = self.encode(key, operation, test_time);
        if let Some(decision) = self.refuse_from_copy(&request, operation) {
            return Ok(Submitted::Answered(Answer::Decision(decision)));
        }
        let (lease, grantor) = self.lease_for(&request, operation);
        let request = self.with_lease(request, lease);
        // Redis was not charged for a lease that was granted in an outage, so it gets no refund.
        if grantor == Some(Grantor::Outage) {
            return self.decide_alone(&request).map(Submitted::Answered);
        }
        if self.client.is_down(&self.queue) {
            if grantor.is_some() {
                self.note_leases(&request, None)?;
            }
            return self.decide_alone(&request).map(Submitted::Answered);
        }
        self.seen.records.forget_refusal(key_unless_all(&request));
        // A test's clock decides alone when a lease expires.
        if let (Some(leases), Some(record), None) = (&self.leases, &request.record, test_time) {
            leases.renew_from_now(record, lease, operation);
            if let Operation::Serve(_) = operation {
                self.client.subscriber().listen(&self.queue.target.control);
            }
        }
        let submitted = self.client.send_awaited(&self.queue, request);
        if let (Some(leases), Submitted::Sent(id), Operation::Take { .. }) =
            (&mut self.leases, &submitted, operation)
        {
            leases.note_take(*id, lease);
        }
        if let (Submitted::Sent(id), None) = (&submitted, self.timed) {
            self.timed = Some((*id, host_now()));
        }
        Ok(submitted)
    }

    /// Whether Redis may no longer count the slots of a lease that it granted.
    pub fn is_lost(&self, key: Key, charged_at: f64, costs: &[f64]) -> bool {
        let record = self.record_of(key);
        self.leases.as_ref().is_some_and(|leases| leases.is_lost(&record, charged_at, costs))
    }

    /// The topic of the notices on which the key's waiters should ask again.
    pub fn topic(&self, key: Key) -> u32 {
        keys::topic(&[&self.record_of(key), keys::LEASES_SUFFIX].concat())
    }

    /// The id of the first lease that an operation asks for, or of the one that it releases, with its grantor.
    fn lease_for(
        &mut self,
        request: &RedisRequest,
        operation: Operation,
    ) -> (LeaseId, Option<Grantor>) {
        let (Some(leases), Some(record)) = (&mut self.leases, &request.record) else {
            return (NO_LEASE, None);
        };
        let Operation::Correct(it) = operation else {
            return (leases.reserve_ids(operation), None);
        };
        let released = leases.release(record, it.charged_at, it.charged);
        released.map_or((NO_LEASE, None), |(id, grantor)| (id, Some(grantor)))
    }

    fn with_lease(&self, mut request: RedisRequest, id: LeaseId) -> RedisRequest {
        request.operands.extend(self.leases.is_some().then_some(id as f64));
        request
    }

    /// Notes the leases that an answer grants. With no answer, Redis is asked to remove the request's.
    fn note_leases(
        &mut self,
        request: &RedisRequest,
        answer: Option<(&Answer, Grantor)>,
    ) -> Result<(), RedisError> {
        let (Some(leases), Some(record)) = (&mut self.leases, &request.record) else {
            return Ok(());
        };
        let (first, operation) = (lease_id(request), Operation::of(request, true)?);
        if let Some(id) = request.id {
            leases.end_take(id, false);
        }
        match answer {
            Some((answer, grantor)) => leases.receive(record, first, operation, answer, grantor),
            None => leases.abandon(record, first, operation),
        }
        Ok(())
    }

    fn decide_alone(&mut self, request: &RedisRequest) -> Result<Answer, RedisError> {
        let (record, now) = (record_key(request), self.clock.now(request.test_time));
        let operation = Operation::of(request, self.leases.is_some())?;
        let slots_in_use = self.leases.as_ref().map(|leases| leases.in_use(record));
        let answer = self.outage.decide(&mut self.seen, record, operation, slots_in_use, now)?;
        self.note_leases(request, Some((&answer, Grantor::Outage)))?;
        Ok(answer)
    }

    /// Reads the answer at `index`, as `limiter.lua` describes it, and repeats the script's step on it.
    fn read_answer(
        &mut self,
        request: &RedisRequest,
        reply: &Reply,
        index: usize,
    ) -> Result<Answer, RedisError> {
        let now = self.clock.read(reply, request);
        let (operation, key) =
            (Operation::of(request, self.leases.is_some())?, record_key(request));
        let answer = reply.answers.get(index).ok_or(RedisError::Unavailable)?;
        if operation.walks_keys() {
            let page = Page::read(answer, self.limits(), now);
            return page.map(Answer::Page).ok_or(RedisError::Unavailable);
        }
        let ScriptAnswer { is_granted, found } =
            self.seen.read(key, answer).ok_or(RedisError::Unavailable)?;
        if let Operation::Reset = operation {
            self.seen.records.forget(key_unless_all(request));
            self.outage.reset(&self.seen, key, now)?;
            return Ok(Answer::Done);
        }
        if affects_every_key(request) {
            self.seen.records.forget_refusal(None);
            return Ok(Answer::Done);
        }

        let mut record = pod_collect_to_vec(found);
        record.resize(self.seen.layout.record_words(), 0);
        self.seen.layout.follow_clock_back(&mut record, now);
        let (mut answer, idle_at) =
            self.seen.with_key_state(key, &mut record, found.is_empty(), now, |key_state| {
                (replay(key_state, operation).0, key_state.idle_at())
            });
        let mut refused_at = None;
        if let (Operation::Take { .. }, Answer::Decision(decision)) = (operation, &mut answer) {
            // Should the script and the core ever disagree, the script's answer is the one that was stored.
            decision.refusal =
                (!is_granted).then(|| decision.refusal.unwrap_or(Shortfall::of(0.0)));
            refused_at = (!is_granted).then_some(now);
        }
        // Held slots are owed for no known time, and whoever holds them keeps this driver.
        if idle_at.is_finite() || self.leases.is_none() {
            self.owes_until = self.owes_until.max(idle_at);
        }
        match idle_at > now || refused_at.is_some() {
            true => self.seen.records.insert(key, record, refused_at),
            false => self.seen.records.forget(Some(key)),
        }
        Ok(answer)
    }

    fn record_of(&self, key: Key) -> Vec<u8> {
        keys::record(&self.queue.target.control, key)
    }

    fn encode(&self, key: Key, operation: Operation, test_time: Option<f64>) -> RedisRequest {
        let (code, operands) = operation.encode(key.is_some(), self.limits());
        let record = Some(self.record_of(key));
        RedisRequest { record, ..self.client.request(code, operands, test_time) }
    }

    /// Only a take that costs something is answered so. A queue holds its turn in Redis.
    fn refuse_from_copy(&self, request: &RedisRequest, operation: Operation) -> Option<Decision> {
        let Operation::Take { costs, .. } = operation else { return None };
        let (record, refused_at) = self.seen.records.refused(record_key(request))?;
        let now = self.clock.now(request.test_time);
        if (now - refused_at).abs() >= self.client.max_staleness_ms
            || costs.iter().all(|&cost| cost == 0.0)
        {
            return None;
        }
        let (key, now) = (record_key(request), now.max(refused_at));
        let replayed =
            self.seen.with_key_state(key, &mut record.to_vec(), false, now, |key_state| {
                replay(key_state, operation)
            });
        // Another sharer may free a slot at any moment.
        let is_lasting = |wait: Shortfall| self.leases.is_none() || !wait.is_until_woken();
        match replayed {
            (Answer::Decision(decision), false) if decision.refusal.is_some_and(is_lasting) => {
                Some(decision)
            }
            _ => None,
        }
    }
}

/// Every request of a limiter has a record, if only that of the calls without a key.
fn record_key(request: &RedisRequest) -> &[u8] {
    request.record.as_deref().unwrap_or_default()
}

/// The Redis key of the request's record, or `None` if the request is for every key.
fn key_unless_all(request: &RedisRequest) -> Option<&[u8]> {
    request.record.as_deref().filter(|_| !affects_every_key(request))
}
