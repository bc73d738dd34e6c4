//! The calls for one name, which travel in batches: a call goes at once unless enough are on their way.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use redis::Cmd;

use crate::scope::redis::keys;
use crate::scope::redis::script::Script;

/// Bounds how long one script keeps the server from its other clients.
const MAX_BATCH: usize = 64;

/// Batches on their way at once, unless there is a full one to send.
const SENDERS: usize = 2;

pub struct Call {
    /// `None` if nobody waits for the answer.
    pub id: Option<u32>,
    /// The Redis key of its record, if that is not the control key.
    pub record: Option<Vec<u8>>,
    /// A test's time, or `NaN` for the server's.
    pub test_time: f64,
    pub operation: u8,
    pub operands: Vec<f64>,
    /// On the host's clock.
    pub deadline: f64,
}

/// All that a script is told besides its calls.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub control: Vec<u8>,
    pub kind: String,
    pub constants: Vec<u8>,
}

pub struct Lane {
    pub subject: Subject,
    pub slot: u16,
    script: Arc<Script>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    calls: VecDeque<Call>,
    senders: usize,
}

impl Lane {
    pub fn new(subject: Subject, script: Arc<Script>) -> Arc<Self> {
        let slot = keys::slot(&subject.control);
        Arc::new(Self { subject, slot, script, queue: Mutex::default() })
    }

    /// True if the caller must start a sender.
    pub(super) fn push(&self, call: Call) -> bool {
        let mut queue = self.queue.lock();
        queue.calls.push_back(call);
        let wanted = queue.senders < SENDERS || queue.calls.len().is_multiple_of(MAX_BATCH);
        queue.senders += usize::from(wanted);
        wanted
    }

    /// False if the call has been sent.
    pub fn withdraw(&self, id: u32) -> bool {
        let calls = &mut self.queue.lock().calls;
        calls.iter().position(|call| call.id == Some(id)).and_then(|at| calls.remove(at)).is_some()
    }

    /// The deadline of the next batch. With `None`, the sender that asked must end.
    pub(super) fn next_deadline(&self) -> Option<f64> {
        let mut queue = self.queue.lock();
        let needed = queue.senders <= SENDERS || queue.calls.len() >= MAX_BATCH;
        let deadline = queue.calls.front().filter(|_| needed).map(|call| call.deadline);
        queue.senders -= usize::from(deadline.is_none());
        if queue.calls.is_empty() {
            queue.calls.shrink_to(2 * MAX_BATCH);
        }
        deadline
    }

    pub(super) fn take_batch(&self) -> Vec<Call> {
        let calls = &mut self.queue.lock().calls;
        calls.drain(..MAX_BATCH.min(calls.len())).collect()
    }

    /// As `lua/batch.lua` reads it. `deadline` is on the server's clock.
    pub(super) fn command(&self, calls: &[Call], deadline: f64, with_source: bool) -> Cmd {
        let Subject { control, kind, constants } = &self.subject;
        let (mut keys, mut places) = (vec![control], HashMap::with_capacity(calls.len()));
        for record in calls.iter().filter_map(|call| call.record.as_ref()) {
            places.entry(record).or_insert_with(|| {
                keys.push(record);
                keys.len()
            });
        }
        let mut command = Cmd::with_capacity(8 + 2 * calls.len(), 256 + 96 * calls.len());
        match with_source {
            true => command.arg("EVAL").arg(&self.script.source),
            false => command.arg("EVALSHA").arg(&self.script.hash),
        };
        command.arg(keys.len()).arg(keys).arg(&deadline.to_le_bytes()).arg(kind).arg(constants);
        let mut numbers = Vec::new();
        for call in calls {
            let place = call.record.as_ref().map_or(1, |record| places[record]);
            numbers.clear();
            numbers.extend([place as f64, call.test_time, call.operation.into()]);
            numbers.extend(&call.operands);
            command.arg(bytemuck::cast_slice::<_, u8>(&numbers));
        }
        command
    }
}
