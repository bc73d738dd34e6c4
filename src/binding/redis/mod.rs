//! The Redis scope. Nothing here is asynchronous: a call gives its answer or an id, the doorbell
//! rings, and `next` gives the answers by id. `js/redis/channel.ts` is the other side.

mod doorbell;
pub mod members;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use napi::bindgen_prelude::{Function, Utf16String};
use napi::{Env, Error, Result};
use napi_derive::napi;
use redis::{ClientTlsConfig, TlsCertificates};

use super::handles::{self, Handle};
use super::hot::Call;
use crate::scope::error::ScopeError;
use crate::scope::redis::{self as scope, Asked, Credentials, Event, RedisError, WhenUnavailable};
use doorbell::Doorbell;

/// Places among a hot call's numbers, after any answer.
const ID: usize = 60;
const STATUS: usize = 61;

#[derive(Clone, Copy)]
enum Status {
    Answered,
    Sent,
    Unavailable,
    Lost,
    Recovered,
    /// No more events, though calls are on their way.
    Busy,
    Idle,
}

#[napi(object)]
pub struct RedisTls {
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
}

#[napi(object, object_to_js = false)]
pub struct RedisSettings {
    pub urls: Vec<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub tls: Option<RedisTls>,
    pub prefix: Utf16String,
    pub timeout_ms: f64,
    pub max_staleness_ms: f64,
    #[napi(ts_type = "'local' | 'reject' | 'allow'")]
    pub when_unavailable: String,
    pub local_share: f64,
}

impl From<RedisSettings> for scope::Options {
    fn from(settings: RedisSettings) -> Self {
        let tls = settings.tls.map(|RedisTls { ca, cert, key }| TlsCertificates {
            root_cert: ca.map(String::into_bytes),
            client_tls: cert.zip(key).map(|(cert, key)| ClientTlsConfig {
                client_cert: cert.into_bytes(),
                client_key: key.into_bytes(),
            }),
        });
        Self {
            urls: settings.urls,
            credentials: Credentials {
                username: settings.username,
                password: settings.password,
                tls,
            },
            prefix: settings.prefix.to_vec(),
            timeout: Duration::from_micros((settings.timeout_ms * 1e3) as u64),
            max_staleness_ms: settings.max_staleness_ms,
            when_unavailable: match &*settings.when_unavailable {
                "reject" => WhenUnavailable::Reject,
                "allow" => WhenUnavailable::Allow,
                _ => WhenUnavailable::Local { share: settings.local_share },
            },
        }
    }
}

struct Core {
    /// `None` once it is disconnected.
    scope: RefCell<Option<scope::RedisScope>>,
    doorbell: Doorbell,
    /// Why Redis was last lost.
    problem: RefCell<String>,
}

impl Core {
    /// The process stays alive exactly while a call is on its way.
    fn with<R>(&self, env: &Env, work: impl FnOnce(&mut scope::RedisScope) -> R) -> Result<R> {
        let mut scope = self.scope.borrow_mut();
        let scope = scope.as_mut().ok_or(ScopeError::Closed)?;
        let result = work(scope);
        self.doorbell.hold(env, scope.is_busy());
        Ok(result)
    }
}

#[napi]
pub struct RedisScope {
    core: Rc<Core>,
    handle: Handle,
}

#[napi]
impl RedisScope {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, settings: RedisSettings, listener: Function<(), ()>) -> Result<Self> {
        let doorbell = Doorbell::new(env, listener)?;
        let bell = doorbell.clone();
        let scope = scope::RedisScope::open(settings.into(), move || bell.ring());
        let scope = scope.map_err(Error::from_reason).inspect_err(|_| doorbell.remove())?;
        let core =
            Rc::new(Core { scope: Some(scope).into(), doorbell, problem: RefCell::default() });
        Ok(Self { handle: Handle::new(core.clone())?, core })
    }

    #[napi]
    pub fn handle(&self) -> u32 {
        self.handle.number()
    }

    #[napi]
    pub fn problem(&self) -> String {
        self.core.problem.borrow().clone()
    }

    /// Refuses new calls.
    #[napi]
    pub fn close(&self, env: &Env) -> Result<()> {
        self.core.with(env, |scope| scope.close())
    }

    /// Calls that are still on their way get no answer.
    #[napi]
    pub fn disconnect(&self) {
        self.core.scope.take();
        self.core.doorbell.remove();
    }
}

impl Drop for RedisScope {
    fn drop(&mut self) {
        self.disconnect();
    }
}

/// An error other than an outage is thrown.
fn report<T>(
    numbers: &mut [f64],
    asked: std::result::Result<Asked<T>, RedisError>,
    write: impl FnOnce(&mut [f64], T),
) -> Result<()> {
    let status = match asked {
        Ok(Asked::Answered(answer)) => {
            write(numbers, answer);
            Status::Answered
        }
        Ok(Asked::Sent(id)) => {
            numbers[ID] = id.into();
            Status::Sent
        }
        Err(RedisError::Unavailable) => Status::Unavailable,
        Err(RedisError::Scope(error)) => return Err(error.into()),
    };
    numbers[STATUS] = f64::from(status as u8);
    Ok(())
}

/// Gives the next event's status, and for an answer its id, even if it then throws.
pub fn next(Call { env, handle, numbers, .. }: Call) -> Result<()> {
    handles::with(handle, |core: &mut Rc<Core>| {
        let (event, busy) = core.with(&env, |scope| (scope.next_event(), scope.is_busy()))?;
        let status = match event {
            Some(Event::Limiter(id, answer)) => {
                numbers[ID] = id.into();
                return report(numbers, answer.map(Asked::Answered), members::write_answer);
            }
            Some(Event::Breaker(id, reading)) => {
                numbers[ID] = id.into();
                return report(numbers, reading.map(Asked::Answered), members::write_reading);
            }
            Some(Event::Lost(problem)) => {
                core.problem.replace(problem);
                Status::Lost
            }
            Some(Event::Recovered) => Status::Recovered,
            None if busy => Status::Busy,
            None => Status::Idle,
        };
        numbers[STATUS] = f64::from(status as u8);
        Ok(())
    })
}
