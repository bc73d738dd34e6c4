//! WebAssembly has no scopes. There, the two parts that a limiter has only in a scope are types with no
//! values, so the compiler leaves out every branch that would use one.

use crate::core::limiter::Overrides;
use crate::state::error::ScopeError;
use crate::state::table::{Change, Entry, Key};

pub enum OverrideTable {}

impl OverrideTable {
    pub fn join(&mut self) -> Result<(), ScopeError> {
        match *self {}
    }

    pub fn read(&mut self, _: Key, _: &mut Overrides) -> Result<(), ScopeError> {
        match *self {}
    }
}

pub enum SharedSlots {}

impl SharedSlots {
    pub fn update<R>(
        &mut self,
        _: Key,
        _: Option<f64>,
        _: impl FnMut() -> f64,
        _: impl Fn(Entry) -> f64,
        _: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        match *self {}
    }

    pub fn wake_sharers(&mut self) {
        match *self {}
    }

    pub fn let_go_if_done(&mut self) {
        match *self {}
    }

    pub fn free_all(&mut self) {
        match *self {}
    }
}
