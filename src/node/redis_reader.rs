//! Reads a Redis scope for an operator. Each read is a task on the I/O thread.

use std::sync::Arc;

use napi::bindgen_prelude::{Function, ToNapiValue, Unknown, Utf16String};
use napi::{Env, Error, Result};
use napi_derive::napi;
use parking_lot::Mutex;

use super::js_waker::JsWaker;
use super::status_types::{BudgetReading, BudgetSettings, NameReading, NoteWrite};
use crate::engine::Handle;
use crate::engine::classes::redis_scope::RedisScopeCore;
use crate::state::redis::CommandError;
use crate::state::status::redis::{FoundKeys, RedisReader};

type Outcome<T> = std::result::Result<T, CommandError>;

/// Makes the JS value of an answer, which only the JS thread can do.
type Answer = Box<dyn for<'env> FnOnce(&'env Env) -> Result<Unknown<'env>> + Send>;

#[napi(object)]
pub struct ScannedName {
    pub name: String,
    /// Some or all of the keys that have a record.
    pub keys: Vec<Utf16String>,
    /// How many further keys have one.
    pub other_keys: u32,
}

/// Start it by one of its methods. Once `listener` is called, `take` has the outcome.
#[napi]
pub struct RedisTask {
    reader: RedisReader,
    waker: JsWaker,
    outcome: Arc<Mutex<Option<Outcome<Answer>>>>,
}

#[napi]
impl RedisTask {
    /// `scope` is the handle of a `RedisScopeCore`. Node holds `listener` until `take`.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        scope: u32,
        keeps_alive: bool,
        listener: Function<(), ()>,
    ) -> Result<Self> {
        let scope = Handle::<RedisScopeCore>::from_number(scope);
        let reader = scope.with(|core| {
            let parts = core.with_open_scope(|scope| (scope.background(), scope.prefix().to_vec()));
            parts.map(|(link, prefix)| RedisReader { link, prefix })
        })?;
        let waker = JsWaker::new(env, listener)?;
        waker.keep_alive(env, keeps_alive);
        Ok(Self { reader, waker, outcome: Arc::default() })
    }

    /// Answers with a list of `ScannedName`.
    #[napi]
    pub fn scan(&self) {
        let scanned = |(name, FoundKeys { sample, others })| ScannedName {
            name,
            keys: sample.into_iter().map(Utf16String::from).collect(),
            other_keys: others,
        };
        self.start(async move |reader| {
            Ok(reader.scan().await?.into_iter().map(scanned).collect::<Vec<_>>())
        });
    }

    /// Answers with a `NameReading`.
    #[napi]
    pub fn read(&self, name: String) {
        self.start(async move |reader| reader.read(&name).await.map(NameReading::from));
    }

    /// Answers with a `BudgetReading`.
    #[napi]
    pub fn read_budget(&self, name: String, settings: BudgetSettings) {
        let rules = settings.into();
        self.start(async move |reader| {
            reader.read_budget(&name, &rules).await.map(BudgetReading::from)
        });
    }

    /// Answers with the text that was there, or `null`.
    #[napi]
    pub fn write_note(&self, write: NoteWrite) -> Result<()> {
        let write = write.checked()?;
        self.start(async move |reader| reader.write_note(&write).await);
        Ok(())
    }

    /// Answers whether the key has a record.
    #[napi]
    pub fn pause_record(&self, name: String, key: Utf16String, ms: f64) {
        self.start(async move |reader| reader.pause_record(&name, &key, ms).await);
    }

    #[napi]
    pub fn is_unavailable(&self) -> bool {
        matches!(*self.outcome.lock(), Some(Err(CommandError::Unavailable(_))))
    }

    /// The answer, or else it throws. An error has no message if the scope's own problem is the cause.
    #[napi(catch_unwind)]
    pub fn take<'env>(&self, env: &'env Env) -> Result<Unknown<'env>> {
        self.waker.close();
        match self.outcome.lock().take() {
            Some(Ok(answer)) => answer(env),
            Some(Err(CommandError::Refused(text) | CommandError::Unavailable(Some(text)))) => {
                Err(Error::from_reason(text))
            }
            _ => Err(Error::from_reason("")),
        }
    }

    fn start<T, F>(&self, work: impl FnOnce(RedisReader) -> F)
    where
        T: ToNapiValue + Send + 'static,
        F: Future<Output = Outcome<T>> + Send + 'static,
    {
        let (work, outcome, waker) =
            (work(self.reader.clone()), self.outcome.clone(), self.waker.clone());
        self.reader.link.spawn(async move {
            let answer =
                work.await.map(|value| -> Answer { Box::new(move |env| value.into_unknown(env)) });
            *outcome.lock() = Some(answer);
            waker.wake();
        });
    }
}

/// How many batches of calls the scope has had answered, by which an idle scope is known.
#[napi]
pub fn redis_batches(scope: u32) -> Result<u32> {
    let scope = Handle::<RedisScopeCore>::from_number(scope);
    Ok(scope.with(|core| core.with_open_scope(|scope| scope.settled_batches))?)
}
