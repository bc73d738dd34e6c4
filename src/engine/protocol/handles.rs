//! The objects that JavaScript refers to by number. Each thread has its own, as it has its own JS.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::marker::PhantomData;

use slab::Slab;

use super::error::{EngineError, Result};

/// The garbage collector is told of an object's memory in steps of this many bytes.
const REPORTED_STEP: usize = 16 << 10;

thread_local! {
    static OBJECTS: RefCell<Slab<Stored>> = const { RefCell::new(Slab::new()) };
    /// Each object that lives in an in-memory scope, as (the scope's id, the object's number).
    static IN_SCOPES: RefCell<BTreeSet<(u64, u32)>> = const { RefCell::new(BTreeSet::new()) };
}

pub trait Object: Any {
    /// The memory that grows with use. The garbage collector counts it, so that it frees a large
    /// object in good time.
    #[inline]
    fn heap_bytes(&mut self) -> usize {
        0
    }

    /// The in-memory scope that the object lives in, which never changes.
    fn scope_id(&self) -> Option<u64> {
        None
    }

    /// Called when the scope that `scope_id` names is closed.
    fn on_scope_closed(&mut self) {}
}

struct Stored {
    object: Box<dyn Any>,
    /// `Object::on_scope_closed` for the object's type.
    on_scope_closed: fn(&mut dyn Any),
    scope_id: Option<u64>,
    reported_bytes: usize,
}

/// The number of an object of type `T`. It is valid until `remove`, which JS calls once nothing uses it.
pub struct Handle<T>(u32, PhantomData<fn() -> T>);

impl<T: Object> Handle<T> {
    pub fn insert(object: T) -> Result<Self> {
        let on_scope_closed = |object: &mut dyn Any| {
            if let Some(object) = object.downcast_mut::<T>() {
                object.on_scope_closed();
            }
        };
        let scope_id = object.scope_id();
        let stored =
            Stored { object: Box::new(object), on_scope_closed, scope_id, reported_bytes: 0 };
        let number = with_objects(|objects| Ok(objects.insert(stored) as u32))?;
        if let Some(scope_id) = scope_id {
            with_scope_members(|members| members.insert((scope_id, number)));
        }
        Ok(Self::from_number(number))
    }

    #[inline]
    pub fn from_number(number: u32) -> Self {
        Self(number, PhantomData)
    }

    pub fn number(&self) -> u32 {
        self.0
    }

    /// `work` must not call into JS, or use another handle.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        self.with_stored(|object, _| work(object))
    }

    /// Runs `work` as `with` does, and returns by how many bytes the object has grown.
    #[inline]
    pub fn measure(&self, work: impl FnOnce(&mut T) -> Result<()>) -> Result<i64> {
        self.with_stored(|object, reported_bytes| {
            work(object)?;
            let bytes = object.heap_bytes() / REPORTED_STEP * REPORTED_STEP;
            Ok(bytes as i64 - std::mem::replace(reported_bytes, bytes) as i64)
        })
    }

    #[inline]
    fn with_stored<R>(&self, work: impl FnOnce(&mut T, &mut usize) -> Result<R>) -> Result<R> {
        with_objects(|objects| {
            let found = objects.get_mut(self.0 as usize).and_then(|stored| {
                Some((stored.object.downcast_mut()?, &mut stored.reported_bytes))
            });
            let (object, reported_bytes) =
                found.ok_or_else(|| EngineError::new("No such native object"))?;
            work(object, reported_bytes)
        })
    }
}

/// Drops an object, and returns how many bytes had been reported for it.
pub fn remove(number: u32) -> usize {
    // This fails only on a thread that is ending, which drops its objects by itself.
    let removed = with_objects(|objects| Ok(objects.try_remove(number as usize)));
    let Some(stored) = removed.ok().flatten() else { return 0 };
    if let Some(scope_id) = stored.scope_id {
        with_scope_members(|members| members.remove(&(scope_id, number)));
    }
    stored.reported_bytes
}

pub fn announce_closed_scope(scope_id: u64) -> Result<()> {
    with_objects(|objects| {
        with_scope_members(|members| {
            for &(_, number) in members.range((scope_id, 0)..=(scope_id, u32::MAX)) {
                if let Some(stored) = objects.get_mut(number as usize) {
                    (stored.on_scope_closed)(&mut *stored.object);
                }
            }
        });
        Ok(())
    })
}

/// Does nothing on a thread that is ending, or in WebAssembly, which has no scopes.
fn with_scope_members<R>(work: impl FnOnce(&mut BTreeSet<(u64, u32)>) -> R) {
    if cfg!(native) {
        let _ = IN_SCOPES.try_with(|members| work(&mut members.borrow_mut()));
    }
}

/// Ends the borrow of an operation that trapped, since WebAssembly does not unwind.
///
/// # Safety
/// No operation is running.
#[cfg(not(native))]
#[allow(unsafe_code)]
pub unsafe fn recover_from_trap() {
    OBJECTS.with(|all| {
        if all.try_borrow_mut().is_err() {
            // SAFETY: the trap discarded the only borrower, and all of a `RefCell` is interior-mutable.
            unsafe { std::ptr::from_ref(all).cast_mut().write(RefCell::new(all.as_ptr().read())) }
        }
    });
}

#[inline]
fn with_objects<R>(work: impl FnOnce(&mut Slab<Stored>) -> Result<R>) -> Result<R> {
    let worked = OBJECTS.try_with(|all| all.try_borrow_mut().ok().map(|mut all| work(&mut all)));
    worked.ok().flatten().unwrap_or_else(|| Err(EngineError::new("The engine is not available")))
}
