//! The nodes that a link uses, the slots that each owns, and whether there is an outage.
//!
//! An outage lasts while any node that owns slots is down. One lock covers all of this state, so
//! `Lost` and `Recovered` always alternate. Nothing here does I/O.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::endpoint::Endpoint;
use super::events::{EventQueue, LinkEvent};
use super::node::{Node, Status};
use super::session::Session;
use super::topology::{SlotMap, Topology};

pub struct NodeRegistry {
    state: Mutex<State>,
    events: Arc<EventQueue>,
}

struct State {
    topology: Topology,
    /// By address, each with the task that maintains its connection.
    nodes: HashMap<Arc<str>, (Arc<Node>, AbortHandle)>,
    /// `Lost` has been reported, and `Recovered` has not yet followed.
    in_outage: bool,
    /// The reason that was reported last.
    cause: String,
    has_warned: bool,
    closed: bool,
}

impl NodeRegistry {
    pub fn new(seeds: Vec<Endpoint>, events: Arc<EventQueue>) -> Self {
        let topology = Topology::new(seeds);
        let (nodes, in_outage, cause, has_warned, closed) = Default::default();
        let state = State { topology, nodes, in_outage, cause, has_warned, closed };
        Self { state: Mutex::new(state), events }
    }

    /// The node that owns `slot`. For a new node, `spawn` starts the task that connects to it.
    pub fn owner(&self, slot: u16, spawn: impl FnOnce(Arc<Node>) -> AbortHandle) -> Arc<Node> {
        let mut state = self.state.lock();
        let endpoint = state.topology.owner(slot).clone();
        state.node(&endpoint, spawn)
    }

    /// The node at `endpoint`. For a new node, `spawn` starts the task that connects to it.
    pub fn node(
        &self,
        endpoint: &Endpoint,
        spawn: impl FnOnce(Arc<Node>) -> AbortHandle,
    ) -> Arc<Node> {
        self.state.lock().node(endpoint, spawn)
    }

    pub fn set_slot_map(&self, slots: SlotMap) {
        self.state.lock().topology.set_slot_map(slots);
    }

    pub fn set_owner(&self, slot: u16, owner: Endpoint) {
        self.state.lock().topology.set_owner(slot, owner);
    }

    pub fn primaries(&self) -> Vec<Endpoint> {
        self.state.lock().topology.primaries()
    }

    pub fn is_owner(&self, node: &Node) -> bool {
        self.state.lock().topology.is_owner(&node.endpoint.address)
    }

    pub fn widest_range(&self, node: &Node) -> Option<RangeInclusive<u16>> {
        self.state.lock().topology.widest_range(&node.endpoint.address)
    }

    /// Some nodes other than `node`, if any are known. Successive attempts get different ones.
    pub fn other_nodes(&self, node: &Node, attempt: usize) -> Vec<Endpoint> {
        self.state.lock().topology.other_nodes(&node.endpoint.address, attempt)
    }

    /// May end an outage.
    pub fn mark_up(&self, node: &Node, session: Arc<Session>) {
        let mut state = self.state.lock();
        if !state.closed {
            node.status.send_replace(Status::Up(session));
            self.report_if_recovered(&mut state);
        }
    }

    /// If the node owns slots, begins an outage or updates its cause.
    pub fn mark_down(&self, node: &Node, problem: &str) {
        let mut state = self.state.lock();
        node.status.send_replace(Status::Down);
        if state.closed || !state.topology.is_owner(&node.endpoint.address) {
            return;
        }
        let is_new_cause = state.set_cause(node, problem);
        if !std::mem::replace(&mut state.in_outage, true) {
            self.events.push(LinkEvent::Lost(state.cause.clone()));
        } else if is_new_cause {
            self.events.push(LinkEvent::Cause(state.cause.clone()));
        }
    }

    /// Says why a batch has failed on a node that is not down. An outage keeps its own cause.
    pub fn report_cause(&self, node: &Node, problem: &str) {
        let mut state = self.state.lock();
        if !state.in_outage && state.set_cause(node, problem) {
            self.events.push(LinkEvent::Cause(state.cause.clone()));
        }
    }

    /// Only a link's first warning is reported.
    pub fn warn_of_eviction(&self, node: &Node, policy: &str) {
        if !std::mem::replace(&mut self.state.lock().has_warned, true) {
            self.events.push(LinkEvent::Warning(format!(
                "Redis at {} has the maxmemory-policy {policy}. When its memory is full, it forgets \
                 what keys have spent, and grants more than their limits. Set the policy to noeviction.",
                node.endpoint.address
            )));
        }
    }

    /// Forgets the node unless it owns slots. Returns true if it was forgotten.
    pub fn remove_if_unused(&self, node: &Node) -> bool {
        let mut state = self.state.lock();
        if state.topology.is_owner(&node.endpoint.address) {
            return false;
        }
        state.nodes.remove(&node.endpoint.address);
        node.status.send_replace(Status::Down);
        self.report_if_recovered(&mut state);
        true
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Ends every connection task. All nodes stay down from now on, and no outage is reported.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        for (node, task) in state.nodes.values() {
            task.abort();
            node.status.send_replace(Status::Down);
        }
    }

    fn report_if_recovered(&self, state: &mut State) {
        if state.in_outage && !state.is_any_owner_down() {
            state.in_outage = false;
            self.events.push(LinkEvent::Recovered);
        }
    }
}

impl State {
    fn node(
        &mut self,
        endpoint: &Endpoint,
        spawn: impl FnOnce(Arc<Node>) -> AbortHandle,
    ) -> Arc<Node> {
        let (node, task) = self.nodes.entry(endpoint.address.clone()).or_insert_with(|| {
            let node = Arc::new(Node::new(endpoint.clone()));
            (node.clone(), spawn(node))
        });
        if self.closed {
            task.abort();
            node.status.send_replace(Status::Down);
        }
        node.clone()
    }

    /// Returns true if that changes the cause.
    fn set_cause(&mut self, node: &Node, problem: &str) -> bool {
        let cause = format!("Redis at {} is unavailable: {problem}", node.endpoint.address);
        std::mem::replace(&mut self.cause, cause) != self.cause
    }

    fn is_any_owner_down(&self) -> bool {
        let mut nodes = self.nodes.values();
        nodes.any(|(node, _)| node.is_down() && self.topology.is_owner(&node.endpoint.address))
    }
}
