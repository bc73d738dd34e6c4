//! A limiter whose records are in Redis.

mod fallback;
mod operation;

use std::rc::Rc;
use std::sync::Arc;

use bytemuck::{cast_slice, pod_collect_to_vec};
use quick_cache::unsync::Cache;

use super::client::{Asked, Client, RedisError, ServerClock, WhenUnavailable};
use super::keys;
use super::link::{Call, Lane, Reply, Subject};
use super::script::Script;
use crate::core::limiter::{Asker, Kind, Plan, Settings, Shortfall, Standing, control};
use crate::scope::table::Key;
use fallback::Fallback;
pub use operation::Operation;
use operation::Step;

const MAX_REFUSED_KEYS: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub refusal: Option<Shortfall>,
    /// On the server's clock, or `NaN` if Redis had no part in it.
    pub now: f64,
    pub standings: Vec<Standing>,
    pub costs: Vec<f64>,
}

/// `None` for every operation but a take.
pub type Answer = Option<Decision>;

/// A record that Redis has just refused.
struct Refused {
    record: Vec<u64>,
    at: f64,
}

pub struct RedisLimiter {
    client: Rc<Client>,
    pub lane: Arc<Lane>,
    plan: Plan,
    clock: ServerClock,
    /// As last seen.
    control: Vec<u64>,
    /// Others can only spend from a record, short of a refund or a reset. So what the core
    /// refuses on a recent copy, Redis would refuse too.
    refused: Option<Cache<Vec<u8>, Refused>>,
    fallback: Fallback,
}

impl RedisLimiter {
    pub(super) fn subject(control: Vec<u8>, kind: &str, limits: &[(Kind, Settings)]) -> Subject {
        let settings: Vec<_> = limits.iter().map(|&(_, settings)| settings).collect();
        let tag = Plan::new(limits, true).base().tag().to_le_bytes();
        Subject { control, kind: kind.into(), constants: [&tag, cast_slice(&settings)].concat() }
    }

    pub(super) fn new(
        client: Rc<Client>,
        subject: Subject,
        limits: &[(Kind, Settings)],
        max_keys: usize,
    ) -> Self {
        let kinds: Vec<_> = limits.iter().map(|&(kind, _)| kind).collect();
        Self {
            client,
            lane: Lane::new(subject, Script::limiter(&kinds)),
            plan: Plan::new(limits, true),
            clock: ServerClock::default(),
            control: vec![0; control::words(limits.len())],
            refused: None,
            fallback: Fallback::new(kinds, max_keys),
        }
    }

    pub fn limits(&self) -> usize {
        self.plan.limits()
    }

    /// The settings in force, as last seen.
    pub fn settings(&self) -> &[Settings] {
        self.plan.base().in_force(&self.control).settings
    }

    /// Starts the record without a key, unless a sharer has.
    pub(super) fn start(&mut self, test_time: f64) {
        if !self.client.is_down(&self.lane) {
            self.client.send(&self.lane, self.call(None, Operation::Start, test_time));
        }
    }

    pub fn ask(
        &mut self,
        key: Key,
        operation: Operation,
        test_time: f64,
    ) -> Result<Asked<Answer>, RedisError> {
        self.client.check_open()?;
        let call = self.call(key, operation, test_time);
        if let Some(decision) = self.refuse_again(&call) {
            return Ok(Asked::Answered(Some(decision)));
        }
        if self.client.is_down(&self.lane) {
            return self.decide_alone(&call).map(Asked::Answered);
        }
        self.forget_refusals(&call);
        Ok(self.client.send_awaited(&self.lane, call))
    }

    pub fn cancel(&self, id: u32) -> bool {
        self.client.withdraw(&self.lane, id)
    }

    /// Reads the answer at `index`, as `lua/limiter.lua` describes it. `None` if it is no such answer.
    pub(super) fn settle(&mut self, call: &Call, reply: &Reply, index: usize) -> Option<Answer> {
        let now = self.clock.read(reply, call);
        let (granted, answer) = reply.answers.get(index)?.split_first()?;
        let (control, found) = answer.split_at_checked(size_of_val(&*self.control))?;
        if control != cast_slice::<_, u8>(&self.control) {
            self.control = pod_collect_to_vec(control);
            self.refused = None;
        }
        self.forget_refusals(call);
        let step = Step::of(call);
        let Step::Take { asker, costs } = step else {
            self.fallback.mirror(self.local_key(call).as_deref(), step, now);
            return Some(None);
        };

        let fresh = found.is_empty();
        let mut record = pod_collect_to_vec(found.get(size_of::<f64>()..).unwrap_or_default());
        record.resize(self.plan.record_words(), 0);
        let (mut decision, _) = self.decide(&mut record, fresh, asker, costs, now);
        // The script has the last word, though a test holds the two to the same one.
        decision.refusal =
            (*granted != b'1').then(|| decision.refusal.unwrap_or(Shortfall::of(0.0)));
        if decision.refusal.is_some() && self.client.max_staleness_ms > 0.0 {
            let refused = self.refused.get_or_insert_with(|| Cache::new(MAX_REFUSED_KEYS));
            refused.insert(call.record.clone()?, Refused { record, at: now });
        }
        Some(Some(decision))
    }

    /// For a call that Redis did not answer.
    pub(super) fn decide_alone(&mut self, call: &Call) -> Result<Answer, RedisError> {
        let (now, step) = (self.clock.now(call.test_time), Step::of(call));
        let share = match (self.client.when_unavailable, step) {
            // These are meant for every sharer, so the caller must learn that they reached none.
            (_, Step::Reset | Step::ResetAll | Step::Configure) => {
                return Err(RedisError::Unavailable);
            }
            (_, Step::Other) => return Ok(None),
            (WhenUnavailable::Reject, _) => return Err(RedisError::Unavailable),
            (WhenUnavailable::Allow, _) => None,
            (WhenUnavailable::Local { share }, _) => Some(share),
        };
        let key = self.local_key(call);
        if let Some(share) = share {
            self.fallback.follow(self.plan.base().in_force(&self.control), share, now)?;
        }
        let Step::Take { asker, costs } = step else {
            self.fallback.apply(key.as_deref(), step, now)?;
            return Ok(None);
        };
        let mut record = vec![0; self.plan.record_words()];
        let (unused, _) = self.decide(&mut record, true, Asker::Newcomer, costs, now);
        let unused = Decision { now: f64::NAN, ..unused };
        Ok(Some(match share {
            Some(_) => self.fallback.take(key.as_deref(), asker, unused, now)?,
            None => {
                let pass = |standing: &Standing| Standing { retry_after_ms: 0.0, ..*standing };
                let standings = unused.standings.iter().map(pass).collect();
                Decision { refusal: None, standings, ..unused }
            }
        }))
    }

    fn call(&self, key: Key, operation: Operation, test_time: f64) -> Call {
        let (code, operands) = operation.encode(key.is_some(), self.limits());
        let record = Some(keys::record(&self.lane.subject.control, key));
        Call { record, ..self.client.call(code, operands, test_time) }
    }

    /// Also says whether Redis would have had to keep the record.
    fn decide(
        &self,
        record: &mut [u64],
        fresh: bool,
        asker: Asker,
        costs: &[f64],
        now: f64,
    ) -> (Decision, bool) {
        let mut standings = vec![Standing::default(); self.limits()];
        let mut account = self.plan.open(&self.control, record, fresh, now);
        let verdict = account.take(costs, asker, &mut standings);
        (
            Decision { refusal: verdict.refusal, now, standings, costs: costs.to_vec() },
            verdict.changed,
        )
    }

    /// A waiter always asks Redis, where it holds its turn, and so does a look.
    fn refuse_again(&self, call: &Call) -> Option<Decision> {
        let refused = self.refused.as_ref()?.get(call.record.as_ref()?)?;
        let Step::Take { asker: asker @ (Asker::Newcomer | Asker::Overtaker), costs } =
            Step::of(call)
        else {
            return None;
        };
        let now = self.clock.now(call.test_time);
        if (now - refused.at).abs() >= self.client.max_staleness_ms
            || costs.iter().all(|&cost| cost == 0.0)
        {
            return None;
        }
        let (decision, changed) =
            self.decide(&mut refused.record.clone(), false, asker, costs, now.max(refused.at));
        (decision.refusal.is_some() && !changed).then_some(decision)
    }

    fn forget_refusals(&mut self, call: &Call) {
        if let Step::PauseAll(_) | Step::ResetAll | Step::Configure = Step::of(call) {
            self.refused = None;
        } else if let (Some(refused), Some(record)) = (&mut self.refused, &call.record) {
            refused.remove(record);
        }
    }

    /// Stands for the caller's key in the fallback.
    fn local_key(&self, call: &Call) -> Option<Vec<u16>> {
        let record = call.record.as_ref()?;
        let keyed = *record != keys::record(&self.lane.subject.control, None);
        keyed.then(|| record.iter().map(|&byte| byte.into()).collect())
    }
}
