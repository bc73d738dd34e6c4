//! Which server owns each Redis Cluster hash slot. A standalone server owns them all.
//!
//! The redis crate's cluster client is not used: it sends a command again when a connection breaks,
//! which would spend a permit twice, and it hides which node's clock a deadline is for.

use std::ops::RangeInclusive;

use redis::{RedisResult, Value, from_redis_value_ref};

use super::endpoint::Endpoint;
use super::session::Session;

/// How many other nodes are asked at once for the slot map.
const NODES_ASKED: usize = 3;

/// The answer to `CLUSTER SLOTS`, with any `MOVED` redirects since.
#[derive(Default)]
pub struct SlotMap {
    /// Ranges may overlap. The first that contains a slot names its owner.
    pub primaries: Vec<(RangeInclusive<u16>, Endpoint)>,
    pub replicas: Vec<Endpoint>,
}

impl SlotMap {
    /// Empty if the server is not part of a cluster, or does not let this user ask.
    pub async fn query(session: &Session, server: &Endpoint) -> RedisResult<Self> {
        let mut commands = session.connection.commands.clone();
        let reply = commands.send_packed_command(redis::cmd("CLUSTER").arg("SLOTS")).await?;
        let mut map = Self::default();
        for range in reply.as_sequence().unwrap_or_default() {
            let Some([Value::Int(first), Value::Int(last), nodes @ ..]) = range.as_sequence()
            else {
                continue;
            };
            let mut nodes = nodes.iter().filter_map(|node| {
                let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
                let host: String = from_redis_value_ref(host).unwrap_or_default();
                Some(server.sibling(&host, *port as u16))
            });
            map.primaries.extend(nodes.next().map(|node| (*first as u16..=*last as u16, node)));
            map.replicas.extend(nodes);
        }
        Ok(map)
    }
}

pub struct Topology {
    /// The servers that the user's URLs name. There is at least one.
    seeds: Vec<Endpoint>,
    map: SlotMap,
}

impl Topology {
    pub fn new(seeds: Vec<Endpoint>) -> Self {
        Self { seeds, map: SlotMap::default() }
    }

    pub fn owner(&self, slot: u16) -> &Endpoint {
        let listed = self.map.primaries.iter().find(|(slots, _)| slots.contains(&slot));
        listed.map_or_else(|| self.default_owner(), |(_, owner)| owner)
    }

    /// Where a slot that the map does not list is sent. In a cluster, that node redirects it.
    fn default_owner(&self) -> &Endpoint {
        self.map.primaries.first().map_or(&self.seeds[0], |(_, owner)| owner)
    }

    /// Each node that owns slots, once.
    pub fn primaries(&self) -> Vec<Endpoint> {
        let listed = self.map.primaries.iter().map(|(_, owner)| owner);
        let mut owners: Vec<_> = listed.chain([self.default_owner()]).collect();
        owners.sort_by_key(|owner| &owner.address);
        owners.dedup_by_key(|owner| &owner.address);
        owners.into_iter().cloned().collect()
    }

    pub fn is_owner(&self, address: &str) -> bool {
        *self.default_owner().address == *address
            || self.map.primaries.iter().any(|(_, owner)| *owner.address == *address)
    }

    /// An empty map tells nothing, so the known one is kept.
    pub fn set_slot_map(&mut self, map: SlotMap) {
        if !map.primaries.is_empty() {
            self.map = map;
        }
    }

    pub fn set_owner(&mut self, slot: u16, owner: Endpoint) {
        self.map.primaries.retain(|(slots, _)| *slots != (slot..=slot));
        self.map.primaries.insert(0, (slot..=slot, owner));
    }

    /// The longest range of slots that the node at `address` is known to own.
    pub fn widest_range(&self, address: &str) -> Option<RangeInclusive<u16>> {
        let owned = self.map.primaries.iter().filter(|(_, owner)| *owner.address == *address);
        owned.map(|(slots, _)| slots.clone()).max_by_key(ExactSizeIterator::len)
    }

    /// Known nodes other than the one at `address`: every seed until a slot map has been read, and then a
    /// few nodes. Successive attempts cycle through them all.
    pub fn other_nodes(&self, address: &str, attempt: usize) -> Vec<Endpoint> {
        let primaries = self.map.primaries.iter().map(|(_, owner)| owner);
        let known = primaries.chain(&self.map.replicas).chain(&self.seeds);
        let mut others: Vec<_> = known.filter(|other| *other.address != *address).collect();
        others.sort_by_key(|other| &other.address);
        others.dedup_by_key(|other| &other.address);
        if !self.map.primaries.is_empty() && others.len() > NODES_ASKED {
            let first = attempt * NODES_ASKED % others.len();
            others.rotate_left(first);
            others.truncate(NODES_ASKED);
        }
        others.into_iter().cloned().collect()
    }
}
