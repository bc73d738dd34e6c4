//! The cores that hot calls reach by number. Each thread has its own, as it has its own JS.

use std::any::Any;
use std::cell::RefCell;

use napi::{Env, Error, Result};
use slab::Slab;

thread_local! {
    static CORES: RefCell<Slab<Box<dyn Any>>> = const { RefCell::new(Slab::new()) };
}

/// Owns a core. The napi class that holds it must outlive each use of its number.
pub struct Handle(usize);

impl Handle {
    pub fn new(core: impl Any) -> Result<Self> {
        with_all(|cores| Ok(Self(cores.insert(Box::new(core)))))
    }

    pub fn number(&self) -> u32 {
        self.0 as u32
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // A thread that is ending drops its cores by itself.
        let _ = with_all(|cores| Ok(cores.try_remove(self.0)));
    }
}

#[inline]
fn with_all<R>(work: impl FnOnce(&mut Slab<Box<dyn Any>>) -> Result<R>) -> Result<R> {
    let worked =
        CORES.try_with(|cores| cores.try_borrow_mut().ok().map(|mut cores| work(&mut cores)));
    worked
        .ok()
        .flatten()
        .unwrap_or_else(|| Err(Error::from_reason("The native cores are not available")))
}

/// `work` must not call into JS, or use another handle.
#[inline]
pub fn with<T: Any, R>(handle: u32, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
    with_all(|cores| match cores.get_mut(handle as usize).and_then(|core| core.downcast_mut()) {
        Some(core) => work(core),
        None => Err(Error::from_reason("No such native core")),
    })
}

pub fn for_each<T: Any>(visit: impl FnMut(&mut T)) -> Result<()> {
    with_all(|cores| {
        cores.iter_mut().filter_map(|(_, core)| core.downcast_mut()).for_each(visit);
        Ok(())
    })
}

/// How much of a core's memory V8 has been told about, so that it collects the owner in good time.
#[derive(Default)]
pub struct ReportedBytes(usize);

impl ReportedBytes {
    const STEP: usize = 16 << 10;

    /// The growth to report, once `with` has returned: reporting may start a collection.
    #[inline]
    pub fn catch_up(&mut self, bytes: usize) -> i64 {
        let stepped = bytes - bytes % Self::STEP;
        stepped as i64 - std::mem::replace(&mut self.0, stepped) as i64
    }
}

#[inline]
pub fn report_growth(env: &Env, bytes: i64) -> Result<()> {
    if bytes != 0 {
        env.adjust_external_memory(bytes)?;
    }
    Ok(())
}
