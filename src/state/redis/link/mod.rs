//! The network side of a Redis scope, which runs on the I/O thread. It knows nothing of limiters
//! or breakers.
//!
//! Each layer uses only the layers below it:
//!
//! | Files | Job |
//! | --- | --- |
//! | this one | [`Link`]: what the scope's own thread calls |
//! | `subscriber`, `commands`, `background` | Listens to what scripts publish; sends commands that decide nothing; runs a driver's own tasks |
//! | `sender` | Takes batches from a queue, as fast as a connection has room for them |
//! | `delivery` | Sends one batch, and decides whether it may be sent again |
//! | `router` | Finds the node for a slot, and starts its connection task |
//! | `connection`, `probe` | Connects to one node, checks it, sends heartbeats and reconnects |
//! | `registry` | Knows the nodes, and decides when an outage begins and ends |
//! | `node`, `session`, `topology` | One server's status; a connection and the server's clock; which server owns which slot |
//! | `endpoint`, `runtime` | URLs, credentials and TLS; the I/O thread |
//! | `socket`, `running_time` | A connection's own task; time limits that leave out a stop of this process |
//! | `events`, `batch_queue`, `wire`, `message`, `error_class`, `settings` | The data that travels, and its encoding |

mod background;
mod batch_queue;
mod commands;
mod connection;
mod delivery;
pub mod endpoint;
mod error_class;
mod events;
mod message;
mod node;
mod probe;
mod registry;
mod router;
mod running_time;
mod runtime;
mod sender;
mod session;
mod settings;
mod socket;
mod subscriber;
mod topology;
mod wire;

use std::sync::Arc;

pub use background::Background;
pub use batch_queue::BatchQueue;
pub use commands::CommandError;
pub use endpoint::Endpoint;
use events::{EventQueue, Wake};
pub use events::{LinkEvent, Notice};
pub use message::{Failure, REQUEST_IDS, RedisRequest, Reply, ScriptTarget};
use registry::NodeRegistry;
use router::Router;
use sender::SenderTask;
pub use settings::LinkSettings;
pub use subscriber::Subscriber;

pub struct Link {
    router: Arc<Router>,
    events: Arc<EventQueue>,
    pub subscriber: Arc<Subscriber>,
}

impl Link {
    /// Starts to connect to the first of `seeds`, which must not be empty. `wake` is called on the
    /// I/O thread when there are events to take. Only `close` ends the connections; a drop does
    /// not.
    pub fn open(
        seeds: Vec<Endpoint>,
        settings: LinkSettings,
        wake: Wake,
    ) -> std::io::Result<Arc<Self>> {
        let events = Arc::new(EventQueue::new(wake));
        let registry = Arc::new(NodeRegistry::new(seeds, events.clone()));
        let router =
            Arc::new(Router { registry, runtime: runtime::handle()?, settings: settings.into() });
        // Until a slot map has been read, the first seed owns every slot.
        router.owner(0);
        let subscriber =
            Subscriber::new(Background { router: router.clone(), events: events.clone() });
        Ok(Arc::new(Self { router, events, subscriber }))
    }

    pub fn background(&self) -> Background {
        Background { router: self.router.clone(), events: self.events.clone() }
    }

    /// Unless it is withdrawn, the request comes back in a [`LinkEvent::Batch`].
    pub fn submit(&self, queue: &Arc<BatchQueue>, request: RedisRequest) {
        if queue.push(request) {
            let (queue, router, events) = (queue.clone(), self.router.clone(), self.events.clone());
            self.router.runtime.spawn(SenderTask { queue, router, events }.send_queued());
        }
    }

    pub fn take_events(&self) -> Vec<LinkEvent> {
        self.events.take_all()
    }

    /// Whether the node that owns the queue's slot is down.
    pub fn is_down(&self, queue: &BatchQueue) -> bool {
        self.router.owner(queue.slot).is_down()
    }

    /// Marks the node that owns the queue's slot as down, which fails its unsent requests.
    pub fn give_up_on(&self, queue: &BatchQueue, problem: &str) {
        self.router.registry.mark_down(&self.router.owner(queue.slot), problem);
    }

    pub fn close(&self) {
        self.router.registry.close();
        self.subscriber.close();
    }
}
