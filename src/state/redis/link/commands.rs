//! Commands that decide nothing, such as an operator's reads. Their failure never begins an outage.

use redis::{Cmd, FromRedisValue, RedisError, RedisResult, Value, from_redis_value};

use super::background::Background;
use super::error_class::ErrorClass;
use super::node::timeout_message;
use super::router::Route;
use super::running_time::within;
use crate::state::clock::host_now;
use crate::state::redis::keys;

/// Ends a circle of redirects.
const MAX_REDIRECTS: usize = 8;

/// A step of this many keys keeps the server from its other clients for a millisecond or two.
const SCAN_STEP: usize = 2000;

pub enum CommandError {
    /// The server is down, for the reason that the scope was told, or else for this one.
    Unavailable(Option<String>),
    /// The server has answered with this error.
    Refused(String),
}

impl Background {
    /// Sends `command` to the node that owns `key`. Returns the reply, and the time on that server.
    pub async fn command<T: FromRedisValue>(
        &self,
        key: &[u8],
        command: Cmd,
    ) -> Result<(T, f64), CommandError> {
        let (slot, router) = (keys::slot(key), &self.router);
        let (mut route, mut asking) = (router.route_to_owner(slot).await, false);
        for _ in 0..MAX_REDIRECTS {
            let used = route.ok_or(CommandError::Unavailable(None))?;
            let error = match self.query(&used, command.clone(), asking).await? {
                Ok(reply) => return Ok((parse(reply)?, host_now() + used.session.offset_ms())),
                Err(error) => error,
            };
            (route, asking) = match ErrorClass::of(&error) {
                ErrorClass::Moved(host, port) => {
                    router.registry.set_owner(slot, used.node.endpoint.sibling(&host, port));
                    (router.route_to_owner(slot).await, false)
                }
                ErrorClass::Ask(host, port) => {
                    (router.route_to(&used.node.endpoint.sibling(&host, port)).await, true)
                }
                _ => return Err(failure(&used, &error)),
            };
        }
        Err(CommandError::Refused(format!("Redis redirected a command {MAX_REDIRECTS} times")))
    }

    /// Calls `visitor` with each key that matches `pattern`, on every primary. Redis may give a key twice.
    pub async fn scan(
        &self,
        pattern: &[u8],
        mut visitor: impl FnMut(&[u8]),
    ) -> Result<(), CommandError> {
        // The first connection reads the slot map.
        self.router.route_to_owner(0).await.ok_or(CommandError::Unavailable(None))?;
        for primary in self.router.registry.primaries() {
            let mut cursor = 0_u64;
            loop {
                let route = self.router.route_to(&primary).await;
                let route = route.ok_or(CommandError::Unavailable(None))?;
                let mut step = redis::cmd("SCAN");
                step.arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(SCAN_STEP);
                let reply = self.query(&route, step, false).await?.map_err(|error| match error.code() {
                    Some("NOPERM") => CommandError::Refused(format!(
                        "This Redis user lacks the right +scan, by which a scope's names are found: {error}"
                    )),
                    _ => failure(&route, &error),
                })?;
                let keys: Vec<Vec<u8>>;
                (cursor, keys) = parse(reply)?;
                keys.iter().for_each(|key| visitor(key));
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn query(
        &self,
        route: &Route,
        command: Cmd,
        asking: bool,
    ) -> Result<RedisResult<Value>, CommandError> {
        let timeout = self.router.settings.timeout;
        let reply = within(timeout, route.session.query(command, asking)).await;
        reply.ok_or_else(|| unavailable(route, &timeout_message(timeout)))
    }
}

fn parse<T: FromRedisValue>(reply: Value) -> Result<T, CommandError> {
    from_redis_value(reply).map_err(|error| CommandError::Refused(error.to_string()))
}

fn failure(route: &Route, error: &RedisError) -> CommandError {
    match (ErrorClass::of(error), error.code()) {
        (ErrorClass::Lua, _) | (_, Some("NOPERM" | "ERR")) => {
            CommandError::Refused(format!("Redis refuses a command: {error}"))
        }
        _ => unavailable(route, &error.to_string()),
    }
}

fn unavailable(route: &Route, problem: &str) -> CommandError {
    let address = &route.node.endpoint.address;
    CommandError::Unavailable(Some(format!("Redis at {address} is unavailable: {problem}")))
}
