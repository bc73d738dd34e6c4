//! The bulkhead. Its hot calls answer with a ticket, or with one of the codes below.

use napi::Result;
use napi_derive::napi;

use super::handles::{self, Handle};
use super::hot::Call;
use crate::core::bulkhead::{Admission, Bulkhead, Release};

const DONE: f64 = -1.0;
const REFUSED: f64 = -2.0;

#[napi]
pub struct BulkheadPolicy {
    handle: Handle,
}

#[napi]
impl BulkheadPolicy {
    #[napi(constructor)]
    pub fn new(max_concurrent: f64, max_queue: f64) -> Result<Self> {
        Ok(Self { handle: Handle::new(Bulkhead::new(max_concurrent, max_queue))? })
    }

    #[napi]
    pub fn handle(&self) -> u32 {
        self.handle.number()
    }

    #[napi]
    pub fn active(&self) -> Result<u32> {
        handles::with(self.handle.number(), |bulkhead: &mut Bulkhead| Ok(bulkhead.active() as u32))
    }

    #[napi]
    pub fn queued(&self) -> Result<u32> {
        handles::with(self.handle.number(), |bulkhead: &mut Bulkhead| Ok(bulkhead.queued() as u32))
    }
}

/// Takes whether the caller may wait.
pub fn enter(Call { handle, numbers, .. }: Call) -> Result<()> {
    numbers[0] =
        match handles::with(
            handle,
            |bulkhead: &mut Bulkhead| Ok(bulkhead.enter(numbers[0] != 0.0)),
        )? {
            Admission::Admitted => DONE,
            Admission::Queued(ticket) => ticket as f64,
            Admission::Rejected => REFUSED,
        };
    Ok(())
}

pub fn release(Call { handle, numbers, .. }: Call) -> Result<()> {
    numbers[0] = match handles::with(handle, |bulkhead: &mut Bulkhead| Ok(bulkhead.release()))? {
        Release::Freed => DONE,
        Release::PassedTo(ticket) => ticket as f64,
        Release::NothingHeld => REFUSED,
    };
    Ok(())
}

/// Takes a ticket.
pub fn cancel(Call { handle, numbers, .. }: Call) -> Result<()> {
    handles::with(handle, |bulkhead: &mut Bulkhead| {
        bulkhead.cancel(numbers[0] as usize);
        Ok(())
    })
}
