//! What a scope holds: a table for each limiter, and one for all its breakers. A name means one of them.

use super::any::{AnyScope, AnyTable};
use super::breaker;
use super::error::ScopeError;
use super::table::Shape;

const LIMITER_PREFIX: &str = "limiter:";
const BREAKERS: &str = "breakers";

fn mismatch(name: &str, held: &str, wanted: &str) -> ScopeError {
    ScopeError::KindMismatch {
        name: name.to_owned(),
        held: held.to_owned(),
        wanted: wanted.to_owned(),
    }
}

impl AnyScope {
    pub fn limiter_table(&self, name: &str, shape: &Shape) -> Result<AnyTable, ScopeError> {
        if let Some(mut breakers) = self.existing_breakers()?
            && breaker::exists(&mut breakers, name)?
        {
            return Err(mismatch(name, breaker::KIND, &shape.kind));
        }
        self.table(&format!("{LIMITER_PREFIX}{name}"), shape).map_err(|error| match error {
            ScopeError::KindMismatch { held, wanted, .. } => mismatch(name, &held, &wanted),
            other => other,
        })
    }

    pub fn breaker_table(&self, name: &str) -> Result<AnyTable, ScopeError> {
        match self.holds(&format!("{LIMITER_PREFIX}{name}"))? {
            Some(held) => Err(mismatch(name, &held, breaker::KIND)),
            None => self.table(BREAKERS, &breaker::shape()),
        }
    }

    /// Each name and its kind, in order of name.
    pub fn contents(&self) -> Result<Vec<(String, String)>, ScopeError> {
        let limiter = |(item, kind): (String, String)| {
            Some((item.strip_prefix(LIMITER_PREFIX)?.to_owned(), kind))
        };
        let mut contents: Vec<_> = self.list()?.into_iter().filter_map(limiter).collect();
        if let Some(mut breakers) = self.existing_breakers()? {
            contents.extend(
                breaker::names(&mut breakers)?
                    .into_iter()
                    .map(|name| (name, breaker::KIND.to_owned())),
            );
        }
        contents.sort();
        Ok(contents)
    }

    fn existing_breakers(&self) -> Result<Option<AnyTable>, ScopeError> {
        self.holds(BREAKERS)?.map(|_| self.table(BREAKERS, &breaker::shape())).transpose()
    }
}
