//! Writes that are still on their way.

use std::{fmt, sync::Arc};

use idem_core::store::{
    Entry, Inserted, Lifetime, RecordId, Replaced, Revision, Store, StoreError,
};

/// A write that [`Fault::HoldBack`](super::Fault::HoldBack) kept from the store. Dropping it
/// loses it for good.
pub struct HeldWrite {
    pub(super) store: Arc<dyn Store>,
    pub(super) id: RecordId,
    pub(super) write: Write<OwnedEntry>,
}

/// The arguments of a write, with its entry borrowed or owned.
#[derive(Clone, Copy)]
pub(super) enum Write<E> {
    Insert(E),
    Replace(Revision, E),
    Delete(Revision),
}

pub(super) struct OwnedEntry {
    revision: Revision,
    bytes: Vec<u8>,
    lifetime: Lifetime,
}

impl HeldWrite {
    /// Hands the write to the inner store, past any faults, and returns whether it applied.
    pub async fn deliver(&self) -> Result<bool, StoreError> {
        let Self { store, id, write } = self;
        Ok(match write {
            Write::Insert(entry) => store.insert(id, entry.borrow()).await? == Inserted::Applied,
            Write::Replace(expected, entry) => {
                store.replace(id, *expected, entry.borrow()).await? == Replaced::Applied
            }
            Write::Delete(expected) => store.delete(id, *expected).await? == Replaced::Applied,
        })
    }
}

impl fmt::Debug for HeldWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeldWrite").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Write<Entry<'_>> {
    pub(super) fn into_owned(self) -> Write<OwnedEntry> {
        let own = |Entry { revision, bytes, lifetime }| OwnedEntry {
            revision,
            bytes: bytes.to_vec(),
            lifetime,
        };
        match self {
            Self::Insert(entry) => Write::Insert(own(entry)),
            Self::Replace(expected, entry) => Write::Replace(expected, own(entry)),
            Self::Delete(expected) => Write::Delete(expected),
        }
    }
}

impl OwnedEntry {
    fn borrow(&self) -> Entry<'_> {
        Entry { revision: self.revision, bytes: &self.bytes, lifetime: self.lifetime }
    }
}
