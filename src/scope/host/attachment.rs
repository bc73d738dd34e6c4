//! One thread's hold on one table's file: the descriptor, the mapping and a seat.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::atomic::{AtomicU64, Ordering};

use siphasher::sip128::SipHasher13;

use super::directory::Directory;
use super::header::{Header, unusable};
use super::mapping::Mapping;
use super::protocol::{Damaged, Sharer};
use super::{file, file_error, os};
use crate::scope::error::ScopeError;
use crate::scope::table::Shape;

/// How long a file is trusted to still be the one at its path, in ms.
const TRUST_MS: u64 = 500;

static SERIALS: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static ATTACHED: RefCell<HashMap<PathBuf, Weak<RefCell<Attachment>>>> = RefCell::default();
}

pub struct Attachment {
    pub mapping: Mapping,
    pub sharer: Sharer,
    pub hasher: SipHasher13,
    /// Tells this attachment's stamps from those of any other. Never zero.
    pub serial: u64,
    pub path: PathBuf,
    /// Holds the seat's lock.
    file: File,
    header: Header,
    directory: Directory,
    trusted_until: u64,
}

impl Attachment {
    /// This thread's attachment to the table, made if there is none.
    pub fn share(directory: &Directory, wanted: &Header) -> Result<Rc<RefCell<Self>>, ScopeError> {
        let path = directory.path_of(wanted.file_name());
        let known = ATTACHED.try_with(|all| all.borrow().get(&path).and_then(Weak::upgrade));
        if let Ok(Some(shared)) = known
            && let Ok(mut attachment) = shared.try_borrow_mut()
            && attachment.renew_trust(os::coarse_ms())
        {
            check_same_table(&attachment.header, wanted, &path)?;
            return Ok(Rc::clone(&shared));
        }
        let shared = Rc::new(RefCell::new(Self::new(directory, wanted)?));
        // While the thread is ending there is no registry, and the attachment is simply unshared.
        let _ = ATTACHED.try_with(|all| {
            let mut all = all.borrow_mut();
            all.retain(|_, attachment| attachment.strong_count() > 0);
            all.insert(path, Rc::downgrade(&shared));
        });
        Ok(shared)
    }

    fn new(directory: &Directory, wanted: &Header) -> Result<Self, ScopeError> {
        let path = directory.path_of(wanted.file_name());
        let (file, header) = file::open_or_create(directory, wanted).map_err(file_error(&path))?;
        check_same_table(&header, wanted, &path)?;
        let seat = file::take_seat(&file).map_err(file_error(&path))?;
        let mapping = Mapping::new(&file, &header).map_err(file_error(&path))?;
        let sharer = Sharer::new(mapping.words(), header.layout(), seat)
            .map_err(|Damaged| damaged(&path))?;
        Ok(Self {
            mapping,
            sharer,
            hasher: SipHasher13::new_with_key(&header.hash_key),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            path,
            file,
            header,
            directory: directory.clone(),
            trusted_until: os::coarse_ms() + TRUST_MS,
        })
    }

    /// False once the file has been deleted or replaced. It looks twice a second.
    #[inline]
    pub fn is_trusted(&mut self) -> bool {
        let now = os::coarse_ms();
        now < self.trusted_until || self.renew_trust(now)
    }

    /// Makes this thread's attachments look at their paths on their next use.
    pub fn distrust_all() {
        let _ = ATTACHED.try_with(|all| {
            for shared in all.borrow().values().filter_map(Weak::upgrade) {
                if let Ok(mut attachment) = shared.try_borrow_mut() {
                    attachment.trusted_until = 0;
                }
            }
        });
    }

    /// Attaches to whatever is now at the path, creating the table again if need be.
    pub fn successor(&self) -> Result<Rc<RefCell<Self>>, ScopeError> {
        Self::share(&self.directory, &self.header)
    }

    #[cold]
    fn renew_trust(&mut self, now: u64) -> bool {
        let unchanged = self.is_at_path();
        self.trusted_until = if unchanged { now + TRUST_MS } else { 0 };
        unchanged
    }

    fn is_at_path(&self) -> bool {
        let whole = |metadata: std::fs::Metadata| metadata.len() == self.header.file_bytes();
        os::is_same_file(&self.file, &self.path).unwrap_or(false)
            && self.file.metadata().is_ok_and(whole)
    }
}

pub fn damaged(path: &Path) -> ScopeError {
    file_error(path)(unusable("is damaged"))
}

fn check_same_table(held: &Header, wanted: &Header, path: &Path) -> Result<(), ScopeError> {
    if (&held.scope, &held.item) != (&wanted.scope, &wanted.item) {
        let problem = format!("the file belongs to the name {:?}; use another name", held.item);
        return Err(file_error(path)(io::Error::other(problem)));
    }
    let (name, held, wanted) = (&wanted.item, &held.shape, &wanted.shape);
    let mismatch = |describe: fn(&Shape) -> String| {
        let (name, held, wanted) = (name.clone(), describe(held), describe(wanted));
        Err(ScopeError::KindMismatch { name, held, wanted })
    };
    if held.kind != wanted.kind {
        return mismatch(|shape| shape.kind.clone());
    }
    if (held.control_words, held.record_words) != (wanted.control_words, wanted.record_words) {
        return mismatch(|s| format!("{} of {}+{} words", s.kind, s.control_words, s.record_words));
    }
    Ok(())
}
