//! Takes a lane's batches to the server that holds its slot.
//!
//! A batch is sent again only after a reply that shows that it did nothing. One that may have run
//! never is, and its deadline keeps it from running after its callers were answered without it.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::ConnectionLike;
use redis::{ErrorKind, RedisError, RedisResult, ServerErrorKind, Value};
use tokio::time::{sleep, timeout};

use super::lane::{Call, Lane};
use super::node::{Node, Session, Status, silence};
use super::{Failure, Link, News, Reply};
use crate::scope::clock::host_now;

/// Between tries while a slot is on its way to another node.
const MIGRATION_RETRY: Duration = Duration::from_millis(5);

type Route = (Arc<Node>, Arc<Session>);

pub async fn send_queued(link: Arc<Link>, lane: Arc<Lane>) {
    while let Some(deadline) = lane.next_deadline() {
        // Calls stay in the queue while there is no connection, so that they leave in order.
        let route = by(deadline, &link, &lane, owner(&link, &lane)).await;
        let calls = lane.take_batch();
        let Some(deadline) = calls.first().map(|call| call.deadline) else { continue };
        let outcome = match route {
            Ok(route) => by(deadline, &link, &lane, run(&link, &lane, &calls, route)).await,
            Err(failure) => Err(failure),
        };
        link.post(News::Batch { lane: lane.clone(), calls, outcome });
    }
}

async fn by<T>(
    deadline: f64,
    link: &Arc<Link>,
    lane: &Lane,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let left = Duration::from_secs_f64((deadline - host_now()).max(0.0) / 1e3);
    timeout(left, work).await.unwrap_or_else(|_| Err(blame(link, lane, &silence(link.timeout))))
}

fn blame(link: &Arc<Link>, lane: &Lane, problem: &str) -> Failure {
    let node = link.owner(lane.slot);
    *node.suspect.lock() = Some(lane.subject.control.clone());
    link.report_loss(&node, problem);
    Failure::Unavailable
}

async fn owner(link: &Arc<Link>, lane: &Lane) -> Result<Route, Failure> {
    loop {
        let node = link.owner(lane.slot);
        let session = session(&node).await;
        // A first connection may have shown that the slot is elsewhere.
        if Arc::ptr_eq(&node, &link.owner(lane.slot)) {
            return Ok((node, session.ok_or(Failure::Unavailable)?));
        }
    }
}

async fn session(node: &Node) -> Option<Arc<Session>> {
    let mut status = node.status.subscribe();
    match &*status.wait_for(|status| !matches!(status, Status::Connecting)).await.ok()? {
        Status::Up(session) => Some(session.clone()),
        Status::Connecting | Status::Down => None,
    }
}

async fn run(
    link: &Arc<Link>,
    lane: &Lane,
    calls: &[Call],
    mut route: Route,
) -> Result<Reply, Failure> {
    let (mut with_source, mut asking) = (false, false);
    loop {
        let (node, connected) = &route;
        let command = lane.command(calls, calls[0].deadline + connected.offset_ms(), with_source);
        let error = match query(connected, command, asking).await {
            Ok(Value::BulkString(held)) => {
                return Err(Failure::OtherKind(String::from_utf8_lossy(&held).into_owned()));
            }
            Ok(reply) => match read(reply, connected) {
                // Past its deadline by the server's clock, which may have been set forward.
                Some(reply) if reply.answers.is_empty() => continue,
                Some(reply) => return Ok(reply),
                None => return Err(blame(link, lane, "its reply is not a script's")),
            },
            Err(error) => error,
        };
        let redirect = redirect_of(&error).map(|(host, port)| node.endpoint.sibling(host, port));
        match (error.kind(), redirect) {
            (ErrorKind::Server(ServerErrorKind::NoScript), _) if !with_source => with_source = true,
            (ErrorKind::Server(ServerErrorKind::Moved), Some(endpoint)) => {
                link.routes.lock().topology.moved(lane.slot, endpoint);
                (route, asking) = (owner(link, lane).await?, false);
            }
            (ErrorKind::Server(ServerErrorKind::Ask), Some(endpoint)) => {
                let node = link.node(&mut link.routes.lock(), &endpoint);
                let Some(connected) = session(&node).await else {
                    return Err(blame(link, lane, &error.to_string()));
                };
                (route, asking) = ((node, connected), true);
            }
            (ErrorKind::Server(ServerErrorKind::TryAgain), _) => {
                sleep(MIGRATION_RETRY).await;
                (route, asking) = (owner(link, lane).await?, false);
            }
            _ => return Err(blame(link, lane, &error.to_string())),
        }
    }
}

async fn query(session: &Session, command: redis::Cmd, asking: bool) -> RedisResult<Value> {
    let mut connection = session.connection.clone();
    if !asking {
        return connection.send_packed_command(&command).await?.extract_error();
    }
    let mut pipeline = redis::pipe();
    pipeline.cmd("ASKING").add_command(command);
    let mut replies = connection.req_packed_commands(&pipeline, 0, 2).await?;
    replies.pop().unwrap_or(Value::Nil).extract_error()
}

fn read(reply: Value, session: &Session) -> Option<Reply> {
    let mut parts = reply.into_sequence().ok()?.into_iter().map(|part| match part {
        Value::BulkString(bytes) => Some(bytes),
        _ => None,
    });
    let server_now = f64::from_le_bytes(parts.next()??.try_into().ok()?);
    session.set_clock(server_now);
    Some(Reply {
        server_now,
        offset_ms: session.offset_ms(),
        answers: parts.collect::<Option<_>>()?,
    })
}

fn redirect_of(error: &RedisError) -> Option<(&str, u16)> {
    let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}
