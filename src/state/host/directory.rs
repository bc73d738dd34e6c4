//! The directory of a scope, and the names of the files in it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use siphasher::sip::SipHasher13;

use super::os;

const TABLE: &str = "polly";
const DRAFT: &str = "polly-draft";

/// The most characters that the usual file systems allow in one part of a path.
const MAX_NAME_LENGTH: usize = 255;

/// `<scope>-<item>-<boot>.polly`, or `<scope>-<item>-<random>.polly-draft` while being created or
/// deleted. Each boot has its own name, so processes never race to replace a file after a restart.
#[derive(Clone, Copy, PartialEq)]
pub struct FileName {
    pub scope: u64,
    pub item: u64,
    pub boot: u64,
    pub draft: bool,
}

impl FileName {
    pub fn table(scope: &str, item: &str, boot: u64) -> Self {
        Self { scope: digest(scope), item: digest(item), boot, draft: false }
    }

    fn parse(text: &str) -> Option<Self> {
        let (stem, extension) = text.split_once('.')?;
        let mut parts = stem.split('-').map(|part| u64::from_str_radix(part, 16).ok());
        let mut next = || parts.next().flatten();
        let name = Self { scope: next()?, item: next()?, boot: next()?, draft: extension == DRAFT };
        (name.text() == text).then_some(name)
    }

    fn text(&self) -> String {
        let extension = if self.draft { DRAFT } else { TABLE };
        format!("{:016x}-{:016x}-{:016x}.{extension}", self.scope, self.item, self.boot)
    }
}

pub fn digest(bytes: impl AsRef<[u8]>) -> u64 {
    SipHasher13::new().hash(bytes.as_ref())
}

#[derive(Clone)]
pub struct Directory {
    pub path: PathBuf,
    /// Another user could have created the default directory first, so its owner and mode are
    /// checked before each use.
    pub is_default: bool,
}

impl Directory {
    pub fn new(chosen: Option<&Path>) -> io::Result<Self> {
        // Absolute, so that a later change of working directory does not move the scope.
        let path = std::path::absolute(chosen.map_or_else(os::default_directory, Path::to_owned))?;
        Ok(Self { path, is_default: chosen.is_none() })
    }

    /// Fails where `prepare` would, and creates nothing.
    pub fn check(&self) -> io::Result<()> {
        for path in self.path.ancestors() {
            match found(fs::symlink_metadata(path)).map_err(cannot_create)? {
                // On Windows, or below a missing folder, too long a name is only reported as missing.
                None if has_too_long_a_name(path) => {
                    return Err(cannot_create(io::ErrorKind::InvalidFilename.into()));
                }
                None => {}
                Some(_) if path == self.path => return self.prepare(),
                Some(_) => return os::check_writable(path).map_err(cannot_create),
            }
        }
        Err(cannot_create(io::ErrorKind::NotFound.into()))
    }

    /// Creates the directory if it is missing.
    pub fn prepare(&self) -> io::Result<()> {
        os::create_directory(&self.path).map_err(cannot_create)?;
        if self.is_default { os::check_private(&self.path) } else { Ok(()) }
    }

    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.path.join(name.text())
    }

    /// Frees the name at once, whoever has its file open. A missing file is no error.
    pub fn delete(&self, name: FileName) -> io::Result<()> {
        if os::DELETES_MAPPED_FILES {
            return found(fs::remove_file(self.path_of(name))).map(drop);
        }
        // A mapped file can still be renamed. As a draft, it is swept once nobody uses it.
        let mut path = self.path_of(name);
        if !name.draft {
            let draft = self.new_draft_path(name)?;
            found(fs::rename(&path, &draft))?;
            path = draft;
        }
        let _ = fs::remove_file(path);
        Ok(())
    }

    pub fn new_draft_path(&self, name: FileName) -> io::Result<PathBuf> {
        Ok(self.path_of(FileName { boot: getrandom::u64()?, draft: true, ..name }))
    }

    /// The tables and drafts of every scope here.
    pub fn files(&self) -> io::Result<Vec<FileName>> {
        let mut names = Vec::new();
        for entry in found(fs::read_dir(&self.path))?.into_iter().flatten() {
            names.extend(entry?.file_name().to_str().and_then(FileName::parse));
        }
        Ok(names)
    }
}

fn has_too_long_a_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().chars().count() > MAX_NAME_LENGTH)
}

fn cannot_create(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot create the scope's directory: {error}"))
}

/// Turns "not found" into `None`.
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
