//! One Redis scope: the drivers of its names, and the events that its owner collects.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::client::{Client, RedisError, WhenUnavailable};
use super::driver::RedisDriver;
use super::keys;
use super::link::{
    Background, Endpoint, Failure, Link, LinkEvent, LinkSettings, Notice, RedisRequest, Reply,
    ScriptTarget,
};
use crate::state::error::ScopeError;

/// At least this many drivers are made between one sweep and the next.
const SWEEP_INTERVAL: usize = 1024;

/// How many drivers that no object uses a sweep keeps, for what they remember of their names.
const MAX_UNUSED_DRIVERS: usize = 65_536;

pub struct Options {
    /// One server, or some nodes of a cluster.
    pub seeds: Vec<Endpoint>,
    /// How often an idle connection is checked. With `None`, an idle scope sends nothing.
    pub heartbeat: Option<Duration>,
    pub prefix: Vec<u16>,
    pub timeout: Duration,
    pub max_staleness_ms: f64,
    pub when_unavailable: WhenUnavailable,
}

#[derive(Debug)]
pub enum Event {
    /// A request's id, and its driver's `Answer`.
    Settled(u32, Result<Box<dyn Any>, RedisError>),
    /// An outage began, for this reason.
    Lost(String),
    /// The reason for the requests that are unavailable from now on.
    Cause(String),
    Recovered,
    Warning(String),
    Notice(Notice),
}

/// A driver of any kind.
trait AnyDriver: Any {
    fn has_batches_in_flight(&self) -> bool;

    fn is_worth_keeping(&self) -> bool;

    fn settle(
        &self,
        requests: &[RedisRequest],
        outcome: Result<&Reply, &RedisError>,
        events: &mut VecDeque<Event>,
    );
}

impl<D: RedisDriver> AnyDriver for RefCell<D> {
    fn has_batches_in_flight(&self) -> bool {
        // Each batch holds the queue that it came from.
        Arc::strong_count(self.borrow().queue()) > 1
    }

    fn is_worth_keeping(&self) -> bool {
        self.borrow().is_worth_keeping()
    }

    fn settle(
        &self,
        requests: &[RedisRequest],
        outcome: Result<&Reply, &RedisError>,
        events: &mut VecDeque<Event>,
    ) {
        let answers = self.borrow_mut().settle(requests, outcome);
        events.extend(requests.iter().zip(answers).filter_map(|(request, answer)| {
            Some(Event::Settled(request.id?, answer.map(|answer| Box::new(answer) as _)))
        }));
    }
}

pub struct RedisScope {
    client: Rc<Client>,
    prefix: Vec<u16>,
    drivers: HashMap<ScriptTarget, Rc<dyn AnyDriver>>,
    /// The number of drivers at which the unused ones are next dropped.
    sweep_at: usize,
    events: VecDeque<Event>,
    /// Wraps around.
    pub settled_batches: u32,
}

impl RedisScope {
    /// `wake` is called from another thread when `next_event` has something new.
    pub fn connect(
        options: Options,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, String> {
        if options.seeds.is_empty() {
            return Err("url must name a server".into());
        }
        let Options { timeout, heartbeat, .. } = options;
        let settings = LinkSettings { timeout, heartbeat, prefix: options.prefix.clone() };
        let link = Link::open(options.seeds, settings, Box::new(wake))
            .map_err(|error| format!("the thread for Redis cannot start: {error}"))?;
        Ok(Self {
            client: Rc::new(Client::new(link, options.when_unavailable, options.max_staleness_ms)),
            prefix: options.prefix,
            drivers: HashMap::new(),
            sweep_at: SWEEP_INTERVAL,
            events: VecDeque::new(),
            settled_batches: 0,
        })
    }

    /// The driver for that name and those settings.
    pub fn open<D: RedisDriver>(
        &mut self,
        name: &[u16],
        spec: &D::Spec,
        test_time: Option<f64>,
    ) -> Result<Rc<RefCell<D>>, ScopeError> {
        self.client.check_open()?;
        let target = D::target(keys::control(&self.prefix, name), spec);
        let known = self.drivers.get(&target).map(|driver| driver.clone() as Rc<dyn Any>);
        if let Some(Ok(driver)) = known.map(Rc::downcast) {
            return Ok(driver);
        }
        if self.drivers.len() >= self.sweep_at {
            self.sweep();
        }
        let driver = D::new(self.client.clone(), target.clone(), spec, test_time);
        let driver = Rc::new(RefCell::new(driver));
        self.drivers.insert(target, driver.clone());
        Ok(driver)
    }

    pub fn background(&self) -> Background {
        self.client.background()
    }

    pub fn prefix(&self) -> &[u16] {
        &self.prefix
    }

    pub fn check_open(&self) -> Result<(), ScopeError> {
        self.client.check_open()
    }

    /// Once this has returned `None`, the scope wakes its owner for the next event.
    pub fn next_event(&mut self) -> Option<Event> {
        if self.events.is_empty() {
            self.collect();
        }
        self.events.pop_front()
    }

    /// Whether any request has yet to come back, awaited or not.
    pub fn is_busy(&self) -> bool {
        self.client.in_flight.get() > 0
    }

    /// Refuses new requests. Requests in flight go on until the scope is dropped.
    pub fn close(&self) {
        self.client.closed.set(true);
    }

    /// Drops the drivers that no object uses, except some of those that an outage would need.
    fn sweep(&mut self) {
        let mut room = MAX_UNUSED_DRIVERS;
        self.drivers.retain(|_, driver| {
            if Rc::strong_count(driver) > 1 || driver.has_batches_in_flight() {
                return true;
            }
            let is_kept = room > 0 && driver.is_worth_keeping();
            room -= usize::from(is_kept);
            is_kept
        });
        self.sweep_at = self.drivers.len() + SWEEP_INTERVAL.max(self.drivers.len() / 2);
    }

    fn collect(&mut self) {
        for event in self.client.link.take_events() {
            match event {
                LinkEvent::Batch { queue, calls, outcome } => {
                    self.settle(&queue.target, &calls, outcome);
                }
                LinkEvent::Lost(problem) => {
                    self.client.in_outage.set(true);
                    self.events.push_back(Event::Lost(problem));
                }
                LinkEvent::Cause(problem) => self.events.push_back(Event::Cause(problem)),
                LinkEvent::Warning(text) => self.events.push_back(Event::Warning(text)),
                LinkEvent::Notice(notice) => self.events.push_back(Event::Notice(notice)),
                LinkEvent::Recovered => {
                    self.client.in_outage.set(false);
                    self.events.push_back(Event::Recovered);
                }
            }
        }
    }

    fn settle(
        &mut self,
        target: &ScriptTarget,
        requests: &[RedisRequest],
        outcome: Result<Reply, Failure>,
    ) {
        self.client.in_flight.update(|count| count - requests.len());
        self.settled_batches = self.settled_batches.wrapping_add(1);
        let outcome = outcome.map_err(|failure| match failure {
            Failure::Unavailable => RedisError::Unavailable,
            Failure::Name(problem) => {
                ScopeError::Unusable { name: keys::name(&target.control), problem }.into()
            }
            Failure::OtherKind(held) => {
                let (name, wanted) = (keys::name(&target.control), target.kind.clone());
                ScopeError::KindMismatch { name, held, wanted }.into()
            }
        });
        if let Some(driver) = self.drivers.get(target) {
            driver.settle(requests, outcome.as_ref(), &mut self.events);
        }
    }
}

impl Drop for RedisScope {
    fn drop(&mut self) {
        self.close();
        self.client.link.close();
    }
}
