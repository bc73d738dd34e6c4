//! A handle to a table in a mapped file.

use std::cell::RefCell;
use std::rc::Rc;

use super::attachment::{Attachment, damaged};
use super::protocol::{Refusal, Witness};
use crate::scope::error::ScopeError;
use crate::scope::table::{Change, Entry, Key, SharedTable, Stamp, Table};

/// A stamp's `place` is the attachment's serial above this many bits of place.
const PLACE_BITS: u32 = 24;

/// For one thread. A step must not call back into a handle of the same table.
pub struct HostTable {
    attachment: Rc<RefCell<Attachment>>,
    stamp: Stamp,
}

impl HostTable {
    pub(super) fn new(attachment: Rc<RefCell<Attachment>>) -> Self {
        Self { attachment, stamp: Stamp::default() }
    }

    /// Runs `work` on the file that is at the table's path, rejoining first if that has changed.
    #[inline]
    fn attached<R>(
        &mut self,
        work: impl FnOnce(&mut Attachment) -> Result<R, Refusal>,
    ) -> Result<R, ScopeError> {
        let mut attachment = self.attachment.try_borrow_mut().map_err(|_| reentered())?;
        if !attachment.is_trusted() {
            let successor = attachment.successor()?;
            drop(attachment);
            self.attachment = successor;
            attachment = self.attachment.try_borrow_mut().map_err(|_| reentered())?;
        }
        work(&mut attachment).map_err(|refusal| match refusal {
            Refusal::Full { retry_after_ms } => {
                ScopeError::Full { max_keys: attachment.sharer.max_keys(), retry_after_ms }
            }
            Refusal::Damaged => damaged(&attachment.path),
        })
    }
}

#[cold]
fn reentered() -> ScopeError {
    let problem = "a table was used from inside one of its own steps".into();
    ScopeError::File { path: "HostScope".into(), problem }
}

impl Table for HostTable {
    #[inline]
    fn update<R>(
        &mut self,
        key: Key,
        clock: impl FnMut() -> f64,
        step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        self.stamp = Stamp::default();
        let (answer, stamp) =
            self.attached(|Attachment { mapping, sharer, hasher, serial, .. }| {
                let key = key.map(|key| hasher.hash(bytemuck::cast_slice(key)).as_u64().into());
                let (answer, witness) = sharer.update(mapping.words(), key, clock, step)?;
                let stamp = witness.map(|Witness { place, version }| Stamp {
                    place: *serial << PLACE_BITS | place as u64,
                    version,
                });
                Ok((answer, stamp.unwrap_or_default()))
            })?;
        self.stamp = stamp;
        Ok(answer)
    }

    fn update_control(
        &mut self,
        clock: impl FnMut() -> f64,
        step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), ScopeError> {
        self.attached(|file| Ok(file.sharer.update_control(file.mapping.words(), clock, step)?))
    }

    fn clear(&mut self) -> Result<(), ScopeError> {
        self.attached(|file| {
            file.sharer.clear(file.mapping.words());
            Ok(())
        })
    }

    fn visit(&mut self, visitor: impl FnMut(&[u64])) -> Result<(), ScopeError> {
        self.attached(|file| Ok(file.sharer.visit(file.mapping.words(), visitor)?))
    }
}

impl SharedTable for HostTable {
    fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// Also false after a change to the control record, and after `clear`.
    #[inline]
    fn is_current(&mut self, Stamp { place, version }: Stamp) -> bool {
        let Ok(mut file) = self.attachment.try_borrow_mut() else { return false };
        let witness = Witness { place: (place & ((1 << PLACE_BITS) - 1)) as usize, version };
        place >> PLACE_BITS == file.serial
            && file.is_trusted()
            && file.sharer.is_current(file.mapping.words(), witness)
    }
}
