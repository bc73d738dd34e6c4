//! A Redis scope, and state of any kind that lives in one.
//!
//! Nothing here is asynchronous. A request gives its id, the I/O thread later wakes JS, and JS then reads
//! the scope's events. Whenever an answer is ready, at once or by an event, `takeAnswer` of the object
//! that asked gives it. `js/scopes/redis` turns all that into promises.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use strum::{VariantArray, VariantNames};

use crate::engine::protocol::class::{Text, class};
use crate::engine::protocol::error::{EngineError, Result};
use crate::engine::protocol::handles::{Handle, Object};
use crate::engine::protocol::wire::{record, wire_enum};
use crate::state::error::ScopeError;
use crate::state::kind::StateKind;
use crate::state::redis::{Event, Notice, RedisDriver, RedisError, RedisScope, Submitted};

type Answer<K> = <<K as StateKind>::OnRedis as RedisDriver>::Answer;
type Asked<K> = std::result::Result<Submitted<Answer<K>>, RedisError>;

/// The event loop of the thread that owns a scope.
pub trait EventLoop {
    /// Whether the loop must keep running for this scope's sake.
    fn keep_alive(&self, wanted: bool);

    /// The scope will not wake the loop again.
    fn detach(&self);
}

#[derive(Clone, Copy, VariantArray, VariantNames)]
#[strum(serialize_all = "camelCase")]
pub enum EventKind {
    /// The answer to the request `id` is ready.
    Answered,
    /// The request `id` cannot be decided without Redis.
    Unavailable,
    Lost,
    Recovered,
    /// A server is set up in a way that can break a limit.
    Warning,
    /// The waiters on the topic `id` should ask again.
    Published,
    /// All waiters for slots should ask again.
    Subscribed,
    /// A warning that waiters cannot be woken.
    PubSubRefused,
    /// `isLost` has become true of some lease.
    LeasesLost,
    /// There are no more events, but requests are in flight.
    Busy,
    Idle,
}

wire_enum!(EventKind as RedisEventKind);

record! {
    struct RedisEvent {
        kind: EventKind,
        id: u32,
    }
}

record! {
    /// What became of a request at once. If it was neither sent nor answered, Redis is unavailable.
    struct Submission {
        /// Set if the request was sent. The answer comes as an event with this id.
        id: Option<u32>,
        is_answered: bool,
    }
}

class! {
    RedisScopeCore {
        fn next_event() -> RedisEvent;
        /// Refuses new requests.
        fn close();
        /// Requests that are still in flight get no answer.
        fn disconnect();
    }
}

/// What a scope shares with the objects that were opened in it.
struct Connection {
    /// `None` once it is disconnected.
    scope: RefCell<Option<RedisScope>>,
    event_loop: Box<dyn EventLoop>,
    /// The answer that JS is about to take.
    ready: Cell<Option<std::result::Result<Box<dyn Any>, ScopeError>>>,
}

impl Connection {
    /// Runs `work`, and then keeps the process alive exactly while a request is in flight.
    fn with<R>(&self, work: impl FnOnce(&mut RedisScope) -> R) -> Result<R> {
        let mut scope = self.scope.borrow_mut();
        let scope = scope.as_mut().ok_or(ScopeError::Closed)?;
        let result = work(scope);
        self.event_loop.keep_alive(scope.is_busy());
        Ok(result)
    }
}

pub struct RedisScopeCore {
    connection: Rc<Connection>,
    /// Why Redis was last unavailable. From a warning until the next event, it is the warning's text.
    pub problem: String,
    problem_before_warning: Option<String>,
}

impl Object for RedisScopeCore {}

impl RedisScopeCore {
    pub fn insert(scope: RedisScope, event_loop: Box<dyn EventLoop>) -> Result<Handle<Self>> {
        let connection =
            Connection { scope: Some(scope).into(), event_loop, ready: Cell::new(None) };
        Handle::insert(Self {
            connection: connection.into(),
            problem: String::new(),
            problem_before_warning: None,
        })
    }

    pub fn with_open_scope<R>(&self, work: impl FnOnce(&RedisScope) -> R) -> Result<R> {
        Ok(self.connection.with(|scope| scope.check_open().map(|()| work(scope)))??)
    }

    fn next_event(&mut self) -> Result<RedisEvent> {
        if let Some(problem) = self.problem_before_warning.take() {
            self.problem = problem;
        }
        let (event, is_busy) =
            self.connection.with(|scope| (scope.next_event(), scope.is_busy()))?;
        let make_ready = |id, answer| {
            self.connection.ready.set(Some(answer));
            (EventKind::Answered, id)
        };
        let (kind, id) = match event {
            Some(Event::Settled(id, Ok(answer))) => make_ready(id, Ok(answer)),
            Some(Event::Settled(id, Err(RedisError::Scope(error)))) => make_ready(id, Err(error)),
            Some(Event::Settled(id, Err(RedisError::Unavailable))) => (EventKind::Unavailable, id),
            Some(Event::Lost(problem)) => {
                self.problem = problem;
                (EventKind::Lost, 0)
            }
            Some(Event::Recovered) => (EventKind::Recovered, 0),
            Some(Event::Cause(problem)) => {
                self.problem = problem;
                return self.next_event();
            }
            Some(Event::Warning(text)) => {
                self.problem_before_warning = Some(std::mem::replace(&mut self.problem, text));
                (EventKind::Warning, 0)
            }
            Some(Event::Notice(Notice::PubSubRefused(text))) => {
                self.problem_before_warning = Some(std::mem::replace(&mut self.problem, text));
                (EventKind::PubSubRefused, 0)
            }
            Some(Event::Notice(Notice::Published(topic))) => (EventKind::Published, topic),
            Some(Event::Notice(Notice::Subscribed)) => (EventKind::Subscribed, 0),
            Some(Event::Notice(Notice::LeasesLost)) => (EventKind::LeasesLost, 0),
            None if is_busy => (EventKind::Busy, 0),
            None => (EventKind::Idle, 0),
        };
        Ok(RedisEvent { kind, id })
    }

    fn close(&self) -> Result<()> {
        self.connection.with(|scope| scope.close())
    }

    fn disconnect(&self) {
        self.connection.scope.take();
        self.connection.event_loop.detach();
    }
}

impl Drop for RedisScopeCore {
    fn drop(&mut self) {
        self.disconnect();
    }
}

/// State of one kind, in Redis.
pub struct OnRedis<K: StateKind> {
    connection: Rc<Connection>,
    pub driver: Rc<RefCell<K::OnRedis>>,
}

impl<K: StateKind> Object for OnRedis<K> {}

impl<K: StateKind> OnRedis<K> {
    pub fn open(
        scope: Handle<RedisScopeCore>,
        Text(name): Text,
        spec: &K::Spec,
        now: Option<f64>,
    ) -> Result<Self> {
        let connection = scope.with(|scope| Ok(scope.connection.clone()))?;
        let driver = connection.with(|scope| scope.open(name, spec, now))??;
        Ok(Self { connection, driver })
    }

    pub fn submit(&self, ask: impl FnOnce(&mut K::OnRedis) -> Asked<K>) -> Result<Submission> {
        self.submission_of(self.ask_driver(ask)?)
    }

    #[inline]
    pub fn ask_driver(&self, ask: impl FnOnce(&mut K::OnRedis) -> Asked<K>) -> Result<Asked<K>> {
        self.connection.with(|_| ask(&mut self.driver.borrow_mut()))
    }

    pub fn submission_of(&self, asked: Asked<K>) -> Result<Submission> {
        match asked {
            Ok(Submitted::Sent(id)) => Ok(Submission { id: Some(id), is_answered: false }),
            Ok(Submitted::Answered(answer)) => {
                self.connection.ready.set(Some(Ok(Box::new(answer))));
                Ok(Submission { id: None, is_answered: true })
            }
            Err(RedisError::Unavailable) => Ok(Submission { id: None, is_answered: false }),
            Err(RedisError::Scope(error)) => Err(error.into()),
        }
    }

    /// The answer that the last submission or event made ready, or its error.
    pub fn ready_answer(&self) -> Result<Answer<K>> {
        let ready = self.connection.ready.take().transpose()?;
        let answer = ready.and_then(|answer| answer.downcast().ok());
        answer.map(|answer| *answer).ok_or_else(|| EngineError::new("No answer is ready"))
    }

    /// True if the request had not been sent, and so gets no answer.
    pub fn cancel(&self, id: u32) -> Result<bool> {
        self.connection.with(|_| self.driver.borrow_mut().cancel(id))
    }
}
