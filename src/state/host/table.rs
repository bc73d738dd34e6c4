//! A handle to a table in a mapped file.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use siphasher::sip128::SipHasher13;

use super::attachment::{Attachment, words};
use super::holders::FileHolders;
use super::protocol::{Fingerprint, SlotVersion, UpdateError};
use crate::state::error::ScopeError;
use crate::state::holders::{HolderTable, Holders, WakeCounter};
use crate::state::table::{Change, Entry, Key, RecordVersion, SharedTable, Table};

/// A `record_id` holds the slot in this many low bits, and the attachment's serial above them.
const SLOT_BITS: u32 = 24;

/// Belongs to one thread. The `step` of an update must not use any handle of the same table.
#[derive(Clone)]
pub struct HostTable {
    attachment: Rc<RefCell<Attachment>>,
    /// The most keys for which this handle enlarges the table.
    max_keys: usize,
    last_version: RecordVersion,
}

impl HostTable {
    pub(super) fn new(attachment: Rc<RefCell<Attachment>>, max_keys: usize) -> Self {
        Self { attachment, max_keys, last_version: RecordVersion::default() }
    }

    /// Runs `work` on the table's files, first attaching again if they were deleted or replaced. It
    /// runs again if it lacked slots that could then be mapped or added.
    #[inline]
    fn attached<R>(
        &mut self,
        mut work: impl FnMut(&mut Attachment) -> Result<R, UpdateError>,
    ) -> Result<R, ScopeError> {
        loop {
            let mut attachment = self.attachment.try_borrow_mut().map_err(|_| reentered())?;
            if !attachment.is_file_current() {
                let replacement = attachment.reattach()?;
                drop(attachment);
                self.attachment = replacement;
                attachment = self.attachment.try_borrow_mut().map_err(|_| reentered())?;
            }
            match work(&mut attachment) {
                Ok(answer) => return Ok(answer),
                Err(error) => attachment.remedy(error, self.max_keys)?,
            }
        }
    }

    /// Like `attached`. `work` gives `None` if the attachment has no membership, which it then gets.
    #[inline]
    fn attached_as_holder<R>(
        &mut self,
        mut work: impl FnMut(&mut Attachment) -> Option<Result<R, UpdateError>>,
    ) -> Result<R, ScopeError> {
        loop {
            match self.attached(|attachment| work(attachment).transpose())? {
                Some(answer) => return Ok(answer),
                None => {
                    self.attachment.try_borrow_mut().map_err(|_| reentered())?.become_holder()?
                }
            }
        }
    }
}

#[inline]
fn fingerprint(hasher: &SipHasher13, key: Key) -> Option<Fingerprint> {
    key.map(|key| hasher.hash(bytemuck::cast_slice(key)).as_u64().into())
}

#[cold]
fn reentered() -> ScopeError {
    let problem = "a table was used from inside one of its own steps".into();
    ScopeError::File { path: "HostScope".into(), problem }
}

impl Table for HostTable {
    #[inline]
    fn update_rechecking<R>(
        &mut self,
        key: Key,
        mut clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry) -> f64,
        mut step: impl FnMut(Entry) -> (Change, R),
    ) -> Result<R, ScopeError> {
        self.last_version = RecordVersion::default();
        let max_keys = self.max_keys;
        let (answer, last_version) =
            self.attached(|Attachment { mapping, growth, sharer, hasher, serial, .. }| {
                let (answer, slot_version) = sharer.update(
                    words(mapping, growth),
                    fingerprint(hasher, key),
                    max_keys,
                    &mut clock,
                    &recheck_idle,
                    &mut step,
                )?;
                let last_version = slot_version.map(|SlotVersion { slot, version }| {
                    RecordVersion { record_id: *serial << SLOT_BITS | slot as u64, version }
                });
                Ok((answer, last_version.unwrap_or_default()))
            })?;
        self.last_version = last_version;
        Ok(answer)
    }

    fn update_control(
        &mut self,
        mut clock: impl FnMut() -> f64,
        mut step: impl FnMut(&mut [u64], f64),
    ) -> Result<(), ScopeError> {
        self.attached(|attachment| {
            Ok(attachment.sharer.update_control(
                attachment.mapping.words(),
                &mut clock,
                &mut step,
            )?)
        })
    }

    fn clear(&mut self) -> Result<(), ScopeError> {
        self.attached(|attachment| Ok(attachment.sharer.clear(attachment.mapping.words())?))
    }

    fn visit_slots(
        &mut self,
        mut slots: Range<usize>,
        mut visitor: impl FnMut(&[u64]),
    ) -> Result<bool, ScopeError> {
        self.attached(|Attachment { mapping, growth, sharer, .. }| {
            sharer.visit(words(mapping, growth), &mut slots, &mut visitor)
        })
    }
}

impl SharedTable for HostTable {
    fn record_version(&self) -> RecordVersion {
        self.last_version
    }

    /// Also false after a change to the control record, and after `clear`. Always false for a
    /// record of the growth.
    #[inline]
    fn is_current(&mut self, RecordVersion { record_id, version }: RecordVersion) -> bool {
        let Ok(mut attachment) = self.attachment.try_borrow_mut() else { return false };
        let slot_version =
            SlotVersion { slot: (record_id & ((1 << SLOT_BITS) - 1)) as usize, version };
        record_id >> SLOT_BITS == attachment.serial
            && attachment.is_file_current()
            && attachment.sharer.is_current(attachment.mapping.words(), slot_version)
    }
}

impl HolderTable for HostTable {
    #[inline]
    fn update_as_holder<R>(
        &mut self,
        key: Key,
        mut clock: impl FnMut() -> f64,
        recheck_idle: impl Fn(Entry, &dyn Holders) -> f64,
        mut step: impl FnMut(Entry, &dyn Holders) -> (Change, R),
    ) -> Result<R, ScopeError> {
        let max_keys = self.max_keys;
        self.attached_as_holder(|attachment| {
            let Attachment { mapping, growth, sharer, hasher, membership, file, .. } = attachment;
            let holders = FileHolders { membership: membership.as_ref()?, file };
            let updated = sharer.update(
                words(mapping, growth),
                fingerprint(hasher, key),
                max_keys,
                &mut clock,
                |entry| recheck_idle(entry, &holders),
                |entry| step(entry, &holders),
            );
            Some(updated.map(|(answer, _)| answer))
        })
    }

    fn wake_counter(&mut self) -> Result<Arc<dyn WakeCounter>, ScopeError> {
        Ok(self.attached_as_holder(|it| Some(Ok(it.membership.as_ref()?.wake_counter.clone())))?)
    }

    fn is_removed(&mut self) -> Result<bool, ScopeError> {
        Ok(!self.attachment.try_borrow().map_err(|_| reentered())?.is_at_path())
    }
}
