//! Which server holds a slot. A lone server holds them all.
//!
//! The redis crate's cluster client is not used: it sends a command again when a connection breaks,
//! which would spend a permit twice, and it hides which node's clock a deadline is for.

use std::ops::RangeInclusive;

use redis::aio::MultiplexedConnection;
use redis::{RedisResult, Value, from_redis_value_ref};

use super::endpoint::Endpoint;

#[derive(Default)]
pub struct Layout {
    /// The first range that holds a slot counts.
    pub primaries: Vec<(RangeInclusive<u16>, Endpoint)>,
    pub replicas: Vec<Endpoint>,
}

impl Layout {
    /// Empty if the server is not part of a cluster, or does not let this user ask.
    pub async fn ask(connection: &mut MultiplexedConnection, of: &Endpoint) -> RedisResult<Self> {
        let reply = connection.send_packed_command(redis::cmd("CLUSTER").arg("SLOTS")).await?;
        let mut layout = Self::default();
        for range in reply.as_sequence().unwrap_or_default() {
            let Some([Value::Int(first), Value::Int(last), nodes @ ..]) = range.as_sequence()
            else {
                continue;
            };
            let mut nodes = nodes.iter().filter_map(|node| {
                let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
                let host: String = from_redis_value_ref(host).unwrap_or_default();
                Some(of.sibling(&host, *port as u16))
            });
            layout.primaries.extend(nodes.next().map(|node| (*first as u16..=*last as u16, node)));
            layout.replicas.extend(nodes);
        }
        Ok(layout)
    }
}

pub struct Topology {
    /// The user's URLs; at least one.
    seeds: Vec<Endpoint>,
    layout: Layout,
}

impl Topology {
    pub fn new(seeds: Vec<Endpoint>) -> Self {
        Self { seeds, layout: Layout::default() }
    }

    pub fn owner(&self, slot: u16) -> &Endpoint {
        let listed = self.layout.primaries.iter().find(|(slots, _)| slots.contains(&slot));
        listed.map_or_else(|| self.any_owner(), |(_, owner)| owner)
    }

    fn any_owner(&self) -> &Endpoint {
        self.layout.primaries.first().map_or(&self.seeds[0], |(_, owner)| owner)
    }

    pub fn is_owner(&self, address: &str) -> bool {
        *self.any_owner().address == *address
            || self.layout.primaries.iter().any(|(_, owner)| *owner.address == *address)
    }

    pub fn adopt(&mut self, layout: Layout) {
        if !layout.primaries.is_empty() {
            self.layout = layout;
        }
    }

    pub fn moved(&mut self, slot: u16, owner: Endpoint) {
        self.layout.primaries.retain(|(slots, _)| *slots != (slot..=slot));
        self.layout.primaries.insert(0, (slot..=slot, owner));
    }

    /// A node to ask about the one at `address`; another for each `turn`.
    pub fn witness(&self, address: &str, turn: usize) -> Option<Endpoint> {
        let primaries = self.layout.primaries.iter().map(|(_, owner)| owner);
        let known = primaries.chain(&self.layout.replicas).chain(&self.seeds);
        let others: Vec<_> = known.filter(|other| *other.address != *address).collect();
        Some(others[turn.checked_rem(others.len())?].clone())
    }
}
