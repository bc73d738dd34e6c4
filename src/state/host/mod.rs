//! Tables in mapped files, shared by every process of one user on a machine.
//! `docs/internals/host-file.md` describes the format and the protocol.

mod attachment;
mod boot;
mod directory;
mod error;
mod file;
mod growth_file;
mod header;
mod holders;
mod leftovers;
mod mapping;
mod opening;
mod os;
mod protocol;
mod size;
mod table;
#[cfg(test)]
mod tests;
mod wake_counter;

use std::path::Path;

use attachment::Attachment;
use directory::{Directory, FileName, digest};
use error::file_error;
use header::Header;
pub use table::HostTable;

use super::error::ScopeError;
use super::table::Shape;

#[derive(Clone)]
pub struct HostScope {
    name: String,
    directory: Directory,
    /// A digest of the boot id, or `boot::UNKNOWN`.
    boot: u64,
    /// The most slots of a growth that this scope creates. Tests lower it.
    growth_capacity: usize,
}

impl HostScope {
    /// With no `directory`, the scope lives in a folder that is private to the user. The first
    /// table creates the directory.
    pub fn open(name: &str, directory: Option<&Path>) -> Result<Self, ScopeError> {
        let directory =
            Directory::new(directory).map_err(file_error(directory.unwrap_or(Path::new(""))))?;
        header::check_name("a scope's name", name)
            .and_then(|()| directory.check())
            .map_err(file_error(&directory.path))?;
        let (boot, growth_capacity) = (boot::current(), header::MAX_KEYS);
        Ok(Self { name: name.to_owned(), directory, boot, growth_capacity })
    }

    pub fn directory(&self) -> &Path {
        &self.directory.path
    }

    /// Opens the table named `item`, creating it with this shape if there is none.
    pub fn table(&self, item: &str, shape: &Shape) -> Result<HostTable, ScopeError> {
        let max_keys = size::max_keys(shape);
        let mut wanted = Header {
            is_growth: false,
            boot: self.boot,
            hash_key: [0; 16],
            scope: self.name.clone(),
            item: item.to_owned(),
            shape: Shape { max_keys, ..shape.clone() },
        };
        wanted.check_limits().map_err(file_error(self.directory()))?;
        wanted.shape.max_keys = size::first_slots(shape);
        let attachment = Attachment::share(&self.directory, &wanted, self.growth_capacity)?;
        Ok(HostTable::new(attachment, max_keys))
    }

    /// The shape that the item's table was created with, if it has one.
    pub fn shape_of(&self, item: &str) -> Result<Option<Shape>, ScopeError> {
        let name = FileName::table(&self.name, item, self.boot);
        let table = boot::find_table(&self.directory, name);
        let table = table.map_err(file_error(&self.directory.path_of(name)))?;
        Ok(table.map(|(_, header)| header.shape))
    }

    /// The name and kind of each table, in no order. A table can come twice. Each file is opened only
    /// when the iterator reaches it.
    pub fn tables(
        &self,
    ) -> Result<impl Iterator<Item = Result<(String, String), ScopeError>> + use<>, ScopeError>
    {
        let scope = self.clone();
        Ok(self.files()?.filter_map(move |name| scope.table_in(name).transpose()))
    }

    /// `None` unless the file is the first table of an item in this boot.
    fn table_in(&self, name: FileName) -> Result<Option<(String, String)>, ScopeError> {
        let may_be_current =
            name.boot == self.boot || name.boot == boot::UNKNOWN || self.boot == boot::UNKNOWN;
        let path = self.directory.path_of(name);
        if !name.draft
            && may_be_current
            && let Some((file, header)) =
                opening::open(&self.directory, name).map_err(file_error(&path))?
            && !header.is_growth
            && boot::is_current(self.boot, &file, &header).map_err(file_error(&path))?
        {
            return Ok(Some((header.item, header.shape.kind)));
        }
        Ok(None)
    }

    /// The name and kind of each table, sorted by name.
    #[cfg(test)]
    pub fn list(&self) -> Result<Vec<(String, String)>, ScopeError> {
        let items: std::collections::BTreeSet<_> = self.tables()?.collect::<Result<_, _>>()?;
        Ok(Vec::from_iter(items))
    }

    /// Deletes this scope's files, damaged ones too. A thread that still uses one creates it again.
    pub fn remove(&self) -> Result<(), ScopeError> {
        let delete =
            |name| self.directory.delete(name).map_err(file_error(&self.directory.path_of(name)));
        let outcomes: Vec<_> = self.files()?.map(delete).collect();
        Attachment::recheck_paths();
        outcomes.into_iter().collect()
    }

    fn files(&self) -> Result<impl Iterator<Item = FileName> + use<>, ScopeError> {
        let scope = digest(&self.name);
        let all = self.directory.files().map_err(file_error(self.directory()))?;
        Ok(all.into_iter().filter(move |name| name.scope == scope))
    }
}
