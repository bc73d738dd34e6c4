//! State in Redis, shared by a fleet.
//!
//! Every change is made by a script in `lua/`, the twin of a core. `link` carries calls there on
//! its own thread. The rest belongs to the scope's owner, and decides what it can without Redis.

pub mod breaker;
mod client;
mod keys;
pub mod limiter;
mod link;
mod script;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::error::ScopeError;
use crate::core::breaker::{Reading, Rules};
use crate::core::limiter::{Kind, Settings};
use breaker::RedisBreaker;
use client::Client;
pub use client::{Asked, RedisError, WhenUnavailable};
use limiter::RedisLimiter;
pub use link::Credentials;
use link::{Call, Endpoint, Failure, Lane, Link, News, Reply, Subject};

/// Names that no object uses are kept up to this many, since they may hold an outage's state.
const KEPT_NAMES: usize = 1024;

pub struct Options {
    /// One server, or some nodes of a cluster.
    pub urls: Vec<String>,
    pub credentials: Credentials,
    pub prefix: Vec<u16>,
    pub timeout: Duration,
    pub max_staleness_ms: f64,
    pub when_unavailable: WhenUnavailable,
}

#[derive(Debug)]
pub enum Event {
    Limiter(u32, Result<limiter::Answer, RedisError>),
    Breaker(u32, Result<Reading, RedisError>),
    Lost(String),
    Recovered,
}

pub type Shared<T> = Rc<RefCell<T>>;

/// Objects with the same name and settings are one member, so that they share a fallback too.
enum Member {
    Limiter(Shared<RedisLimiter>),
    Breaker(Shared<RedisBreaker>),
}

impl Member {
    fn is_in_use(&self) -> bool {
        // A lane is also held by each of its batches.
        match self {
            Self::Limiter(it) => Rc::strong_count(it) + Arc::strong_count(&it.borrow().lane) > 2,
            Self::Breaker(it) => Rc::strong_count(it) + Arc::strong_count(&it.borrow().lane) > 2,
        }
    }
}

pub struct RedisScope {
    client: Rc<Client>,
    prefix: Vec<u16>,
    members: HashMap<Subject, Member>,
    sweep_at: usize,
    events: VecDeque<Event>,
}

impl RedisScope {
    /// `ring` is called from another thread when `next_event` has something new.
    pub fn open(options: Options, ring: impl Fn() + Send + Sync + 'static) -> Result<Self, String> {
        let seeds = options.urls.iter().map(|url| Endpoint::parse(url, &options.credentials));
        let seeds = seeds.collect::<Result<Vec<_>, _>>()?;
        if seeds.is_empty() {
            return Err("url must name a server".into());
        }
        let link = Link::open(seeds, options.timeout, Box::new(ring))
            .map_err(|error| format!("the thread for Redis cannot start: {error}"))?;
        let client = Rc::new(Client {
            link,
            when_unavailable: options.when_unavailable,
            max_staleness_ms: options.max_staleness_ms,
            lost: Cell::new(false),
            closed: Cell::new(false),
            unsettled: Cell::new(0),
            last_id: Cell::new(0),
        });
        let (members, events) = (HashMap::new(), VecDeque::new());
        Ok(Self { client, prefix: options.prefix, members, sweep_at: KEPT_NAMES, events })
    }

    /// `max_keys` bounds only the fallback.
    pub fn limiter(
        &mut self,
        name: &[u16],
        kind: &str,
        limits: &[(Kind, Settings)],
        max_keys: usize,
        test_time: f64,
    ) -> Result<Shared<RedisLimiter>, ScopeError> {
        self.client.check_open()?;
        let subject = RedisLimiter::subject(keys::control(&self.prefix, name), kind, limits);
        if let Some(Member::Limiter(known)) = self.members.get(&subject) {
            return Ok(known.clone());
        }
        let mut limiter = RedisLimiter::new(self.client.clone(), subject.clone(), limits, max_keys);
        // A bucket that does not start full fills from now on. Anything else can wait for its first use.
        if limits.iter().any(|(kind, it)| *kind == Kind::TokenBucket && it.initial < it.burst) {
            limiter.start(test_time);
        }
        let limiter = Rc::new(RefCell::new(limiter));
        self.add(subject, Member::Limiter(limiter.clone()));
        Ok(limiter)
    }

    pub fn breaker(
        &mut self,
        name: &[u16],
        rules: Rules,
    ) -> Result<Shared<RedisBreaker>, ScopeError> {
        self.client.check_open()?;
        let subject = RedisBreaker::subject(keys::control(&self.prefix, name), &rules);
        if let Some(Member::Breaker(known)) = self.members.get(&subject) {
            return Ok(known.clone());
        }
        let breaker = RedisBreaker::new(self.client.clone(), subject.clone(), rules);
        let breaker = Rc::new(RefCell::new(breaker));
        self.add(subject, Member::Breaker(breaker.clone()));
        Ok(breaker)
    }

    /// After `None`, the scope rings for the next.
    pub fn next_event(&mut self) -> Option<Event> {
        if self.events.is_empty() {
            self.collect();
        }
        self.events.pop_front()
    }

    fn collect(&mut self) {
        for news in self.client.link.take_news() {
            match news {
                News::Batch { lane, calls, outcome } => self.settle(&lane, calls, outcome),
                News::Lost(problem) => {
                    self.client.lost.set(true);
                    self.events.push_back(Event::Lost(problem));
                }
                News::Recovered => {
                    self.client.lost.set(false);
                    self.events.push_back(Event::Recovered);
                }
            }
        }
    }

    /// Whether any call has yet to come back, awaited or not.
    pub fn is_busy(&self) -> bool {
        self.client.unsettled.get() > 0
    }

    /// Refuses new calls. Those on their way go on until the scope is dropped.
    pub fn close(&self) {
        self.client.closed.set(true);
    }

    fn add(&mut self, subject: Subject, member: Member) {
        if self.members.len() >= self.sweep_at {
            self.members.retain(|_, member| member.is_in_use());
            self.sweep_at = KEPT_NAMES + 2 * self.members.len();
        }
        self.members.insert(subject, member);
    }

    fn settle(&mut self, lane: &Lane, calls: Vec<Call>, outcome: Result<Reply, Failure>) {
        self.client.unsettled.update(|count| count - calls.len());
        let (reply, held) = match outcome {
            Ok(reply) => (Some(reply), None),
            Err(Failure::Unavailable) => (None, None),
            Err(Failure::OtherKind(held)) => (None, Some(held)),
        };
        let mismatch = || {
            let (name, wanted) = (keys::name(&lane.subject.control), lane.subject.kind.clone());
            RedisError::from(ScopeError::KindMismatch {
                name,
                held: held.clone().unwrap_or_default(),
                wanted,
            })
        };
        match self.members.get(&lane.subject) {
            Some(Member::Limiter(limiter)) => {
                let mut limiter = limiter.borrow_mut();
                for (index, call) in calls.iter().enumerate() {
                    let answer = match &reply {
                        Some(reply) => {
                            limiter.settle(call, reply, index).ok_or(RedisError::Unavailable)
                        }
                        None if held.is_some() => Err(mismatch()),
                        None => limiter.decide_alone(call),
                    };
                    self.events.extend(call.id.map(|id| Event::Limiter(id, answer)));
                }
            }
            Some(Member::Breaker(breaker)) => {
                let mut breaker = breaker.borrow_mut();
                let reply = reply.filter(|reply| breaker.receive(&reply.answers[0]).is_some());
                for call in &calls {
                    let reading = breaker.settle(call, reply.as_ref());
                    let reading = if held.is_some() { Err(mismatch()) } else { reading };
                    self.events.extend(call.id.map(|id| Event::Breaker(id, reading)));
                }
            }
            None => {}
        }
    }
}

impl Drop for RedisScope {
    fn drop(&mut self) {
        self.close();
        self.client.link.close();
    }
}
