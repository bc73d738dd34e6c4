//! One server: its connection, its clock, and the task that keeps both.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{ErrorKind, RedisResult, ServerErrorKind};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Link;
use super::endpoint::Endpoint;
use super::topology::Layout;
use crate::scope::clock::host_now;
use crate::scope::redis::script::PROBE;

/// Finds a loss while there are no calls, and keeps an idle connection from being dropped.
const HEARTBEAT: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// A handshake takes several round trips, so it gets at least this long.
const CONNECT_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Status {
    Connecting,
    Up(Arc<Session>),
    Down,
}

pub struct Session {
    pub connection: MultiplexedConnection,
    /// The server's time less the host's, as of the last reply. It errs low, by that reply's journey.
    offset_ms: Mutex<f64>,
}

impl Session {
    pub fn offset_ms(&self) -> f64 {
        *self.offset_ms.lock()
    }

    /// Takes the time that a reply has just brought.
    pub fn set_clock(&self, server_now: f64) {
        *self.offset_ms.lock() = server_now - host_now();
    }
}

pub struct Node {
    pub endpoint: Endpoint,
    pub status: watch::Sender<Status>,
    /// The key of the call that failed last. The server is not back until it takes that key.
    pub suspect: Mutex<Option<Vec<u8>>>,
}

impl Node {
    pub fn new(endpoint: Endpoint) -> Self {
        let status = watch::Sender::new(Status::Connecting);
        Self { endpoint, status, suspect: Mutex::default() }
    }

    pub fn is_down(&self) -> bool {
        matches!(*self.status.borrow(), Status::Down)
    }

    /// Connects and reconnects, until the node is both out of reach and of no more use.
    pub async fn tend(self: Arc<Self>, link: Arc<Link>) {
        let mut delay = Duration::ZERO;
        for turn in 0.. {
            match self.open(&link).await {
                Ok(session) => {
                    link.set_status(&self, Status::Up(session.clone()));
                    if self.watch(&link, &session).await {
                        delay = Duration::ZERO;
                    }
                }
                Err(problem) => {
                    self.ask_for_successor(&link, turn).await;
                    if link.retire(&self) {
                        return;
                    }
                    link.report_loss(&self, &problem);
                }
            }
            sleep(delay).await;
            delay = (delay * 2).clamp(FIRST_RETRY, LONGEST_RETRY);
        }
    }

    async fn open(&self, link: &Link) -> Result<Arc<Session>, String> {
        let connection = learn_layout(&self.endpoint, link).await?;
        let session = Arc::new(Session { connection, offset_ms: Mutex::new(0.0) });
        within(link.timeout, self.probe(&session)).await?;
        Ok(session)
    }

    /// Returns once the session is lost. True if it lasted for a heartbeat.
    async fn watch(&self, link: &Link, session: &Session) -> bool {
        let (mut status, mut lasted) = (self.status.subscribe(), false);
        loop {
            let lost = status.wait_for(|status| matches!(status, Status::Down));
            if timeout(HEARTBEAT, lost).await.is_ok() {
                return lasted;
            }
            match timeout(link.timeout, self.probe(session)).await {
                Ok(Ok(())) => lasted = true,
                // An idle connection was closed, or the node became a replica. The next try will tell.
                Ok(Err(_)) => {
                    if !self.is_down() {
                        link.set_status(self, Status::Connecting);
                    }
                    return lasted;
                }
                Err(_) => link.report_loss(self, &silence(link.timeout)),
            }
        }
    }

    async fn probe(&self, session: &Session) -> RedisResult<()> {
        let mut command = redis::cmd("EVAL");
        match &*self.suspect.lock() {
            Some(key) => command.arg(PROBE).arg(1).arg(key),
            None => command.arg(PROBE).arg(0),
        };
        let time: RedisResult<[u8; 8]> = command.query_async(&mut session.connection.clone()).await;
        let elsewhere = [ServerErrorKind::Moved, ServerErrorKind::Ask].map(ErrorKind::Server);
        if time.as_ref().is_err_and(|error| elsewhere.contains(&error.kind())) {
            *self.suspect.lock() = None;
            return Box::pin(self.probe(session)).await;
        }
        session.set_clock(f64::from_le_bytes(time?));
        Ok(())
    }

    /// In a cluster, a replica may have taken this node's slots.
    async fn ask_for_successor(&self, link: &Link, turn: usize) {
        let witness = link.routes.lock().topology.witness(&self.endpoint.address, turn);
        if let Some(witness) = witness {
            // If it is silent too, the next turn asks another.
            let _ = learn_layout(&witness, link).await;
        }
    }
}

async fn learn_layout(endpoint: &Endpoint, link: &Link) -> Result<MultiplexedConnection, String> {
    let limit = link.timeout.max(CONNECT_TIME);
    let mut connection = endpoint.connect(limit).await?;
    let layout = within(limit, Layout::ask(&mut connection, endpoint)).await?;
    link.routes.lock().topology.adopt(layout);
    Ok(connection)
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = RedisResult<T>>,
) -> Result<T, String> {
    timeout(limit, work).await.map_err(|_| silence(limit))?.map_err(|error| error.to_string())
}

pub fn silence(limit: Duration) -> String {
    format!("no answer within {} ms", limit.as_millis())
}
