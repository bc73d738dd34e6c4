//! The network side of a scope, on the I/O thread. It knows nothing of limiters or breakers.

mod endpoint;
mod lane;
mod node;
mod runtime;
mod send;
mod topology;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

pub use endpoint::{Credentials, Endpoint};
pub use lane::{Call, Lane, Subject};
use node::{Node, Status};
use topology::Topology;

pub struct Reply {
    pub server_now: f64,
    /// The server's time less the host's.
    pub offset_ms: f64,
    pub answers: Vec<Vec<u8>>,
}

pub enum Failure {
    /// The calls may or may not have been applied.
    Unavailable,
    /// The name is held by this kind.
    OtherKind(String),
}

/// A loss comes before the batches that it failed.
pub enum News {
    Batch { lane: Arc<Lane>, calls: Vec<Call>, outcome: Result<Reply, Failure> },
    Lost(String),
    Recovered,
}

pub struct Link {
    pub timeout: Duration,
    runtime: Handle,
    routes: Mutex<Routes>,
    news: Mutex<Vec<News>>,
    /// Called on the I/O thread when there is news after none.
    ring: Box<dyn Fn() + Send + Sync>,
}

struct Routes {
    topology: Topology,
    /// By address, each with the task that tends it.
    nodes: HashMap<Arc<str>, (Arc<Node>, AbortHandle)>,
    /// Whether the last news was of a loss.
    lost: bool,
    closed: bool,
}

impl Link {
    /// Starts to connect to the first of `seeds`, which is not empty. It lives until it is closed.
    pub fn open(
        seeds: Vec<Endpoint>,
        timeout: Duration,
        ring: Box<dyn Fn() + Send + Sync>,
    ) -> std::io::Result<Arc<Self>> {
        let topology = Topology::new(seeds);
        let routes = Routes { topology, nodes: HashMap::new(), lost: false, closed: false };
        let (runtime, routes) = (runtime::handle()?, Mutex::new(routes));
        let link = Arc::new(Self { timeout, runtime, routes, news: Mutex::default(), ring });
        link.owner(0);
        Ok(link)
    }

    /// Unless it is withdrawn, the call comes back as news by its deadline.
    pub fn submit(self: &Arc<Self>, lane: &Arc<Lane>, call: Call) {
        if lane.push(call) {
            self.runtime.spawn(send::send_queued(self.clone(), lane.clone()));
        }
    }

    pub fn take_news(&self) -> Vec<News> {
        std::mem::take(&mut self.news.lock())
    }

    pub fn is_down(self: &Arc<Self>, lane: &Lane) -> bool {
        self.owner(lane.slot).is_down()
    }

    pub fn close(&self) {
        let mut routes = self.routes.lock();
        routes.closed = true;
        for (node, task) in routes.nodes.values() {
            task.abort();
            node.status.send_replace(Status::Down);
        }
    }

    fn post(&self, news: News) {
        let mut unread = self.news.lock();
        unread.push(news);
        if unread.len() == 1 {
            drop(unread);
            (self.ring)();
        }
    }

    fn owner(self: &Arc<Self>, slot: u16) -> Arc<Node> {
        let mut routes = self.routes.lock();
        let endpoint = routes.topology.owner(slot).clone();
        self.node(&mut routes, &endpoint)
    }

    fn node(self: &Arc<Self>, routes: &mut Routes, endpoint: &Endpoint) -> Arc<Node> {
        let (node, task) = routes.nodes.entry(endpoint.address.clone()).or_insert_with(|| {
            let node = Arc::new(Node::new(endpoint.clone()));
            (node.clone(), self.runtime.spawn(node.tend(self.clone())).abort_handle())
        });
        if routes.closed {
            task.abort();
            node.status.send_replace(Status::Down);
        }
        node.clone()
    }

    fn set_status(&self, node: &Node, status: Status) {
        let mut routes = self.routes.lock();
        if !routes.closed {
            node.status.send_replace(status);
            self.report_any_recovery(&mut routes);
        }
    }

    fn report_loss(&self, node: &Node, problem: &str) {
        let mut routes = self.routes.lock();
        node.status.send_replace(Status::Down);
        if !routes.lost && !routes.closed && routes.topology.is_owner(&node.endpoint.address) {
            routes.lost = true;
            self.post(News::Lost(format!(
                "Redis at {} is unavailable: {problem}",
                node.endpoint.address
            )));
        }
    }

    /// Forgets a node that holds no slot. False if it does hold one.
    fn retire(&self, node: &Node) -> bool {
        let mut routes = self.routes.lock();
        if routes.topology.is_owner(&node.endpoint.address) {
            return false;
        }
        routes.nodes.remove(&node.endpoint.address);
        node.status.send_replace(Status::Down);
        self.report_any_recovery(&mut routes);
        true
    }

    fn report_any_recovery(&self, routes: &mut Routes) {
        let mut nodes = routes.nodes.values();
        if routes.lost
            && !nodes
                .any(|(node, _)| node.is_down() && routes.topology.is_owner(&node.endpoint.address))
        {
            routes.lost = false;
            self.post(News::Recovered);
        }
    }
}
