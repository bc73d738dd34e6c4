//! The names in an in-memory scope. A name belongs to one kind of state.

use super::any::AnyTable;
use super::any_scope::{AnyScope, Listing};
use super::error::ScopeError;
use super::kind::{Placement, StateKind};
use super::table::{Change, Shape, Table};

pub struct Catalog {
    pub scope: AnyScope,
    /// The placement of every kind that the scope may hold.
    pub placements: &'static [Placement],
}

impl Catalog {
    /// Joins the state of that name, creating it if no sharer has.
    pub fn open<K: StateKind>(
        &self,
        name: &str,
        spec: &K::Spec,
        clock: impl FnMut() -> f64,
    ) -> Result<K, ScopeError> {
        let (item, mut shape) = (item_of(K::PLACEMENT, name), K::shared_shape(spec));
        // The threads of one process free what they hold as they end.
        if !matches!(self.scope, AnyScope::Process(_)) {
            shape.record_words += K::holder_words(spec);
        }
        let mismatch =
            |held| ScopeError::KindMismatch { name: name.into(), held, wanted: shape.kind.clone() };
        for &other in self.placements.iter().filter(|&&other| item_of(other, name) != item) {
            if let Some(held) = self.kind_held(other, name)? {
                return Err(mismatch(held));
            }
        }
        let mut state = match self.scope.table(&item, &shape) {
            // The table's own error names the item, which users never see.
            Err(ScopeError::KindMismatch { held, .. }) => Err(mismatch(held)),
            table => K::open_shared(spec, name, table?, clock),
        }?;
        state.open_other_tables(spec, name, &self.scope)?;
        Ok(state)
    }

    /// Each name and its kind, in order of name.
    pub fn list(&self) -> Result<Vec<(String, String)>, ScopeError> {
        let mut names = self.listing()?.collect::<Result<Vec<_>, _>>()?;
        names.sort();
        // A breaker has a record for each way in which its sharers count.
        names.dedup();
        Ok(names)
    }

    pub fn listing(&self) -> Result<Listing, ScopeError> {
        let (mut item_prefixes, mut in_records) = (Vec::new(), Vec::new());
        for &placement in self.placements {
            match placement {
                Placement::TablePerName { item_prefix } => item_prefixes.push(item_prefix),
                Placement::RecordPerName { item, shape, name_of } => {
                    let shape = shape();
                    if let Some(mut table) = self.existing_table(item, &shape)? {
                        table.visit(|record| {
                            in_records.push(Ok((name_of(record), shape.kind.clone())))
                        })?;
                    }
                }
            }
        }
        let named = move |(item, kind): (String, String)| {
            let name = item_prefixes.iter().find_map(|&prefix| item.strip_prefix(prefix))?;
            Some((name.to_owned(), kind))
        };
        let in_tables = self.scope.tables()?.filter_map(move |table| table.map(&named).transpose());
        Ok(Box::new(in_tables.chain(in_records)))
    }

    /// The kind that is stored for `name` in that placement, if any.
    fn kind_held(&self, placement: Placement, name: &str) -> Result<Option<String>, ScopeError> {
        let Placement::RecordPerName { item, shape, .. } = placement else {
            return self.scope.kind_of(&item_of(placement, name));
        };
        let shape = shape();
        let Some(mut table) = self.existing_table(item, &shape)? else { return Ok(None) };
        let key: Vec<u16> = name.encode_utf16().collect();
        let exists = table.update(Some(&key), || 0.0, |entry| (Change::Discard, !entry.fresh))?;
        Ok(exists.then_some(shape.kind))
    }

    pub fn existing_table(
        &self,
        item: &str,
        shape: &Shape,
    ) -> Result<Option<AnyTable>, ScopeError> {
        self.scope.kind_of(item)?.map(|_| self.scope.table(item, shape)).transpose()
    }
}

/// The item of the table that holds `name`.
pub fn item_of(placement: Placement, name: &str) -> String {
    match placement {
        Placement::TablePerName { item_prefix } => format!("{item_prefix}{name}"),
        Placement::RecordPerName { item, .. } => item.to_owned(),
    }
}
