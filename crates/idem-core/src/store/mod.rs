//! The store port: six atomic primitives over opaque bytes.
//!
//! A store knows nothing of leases, owners or results. It keeps bytes under a [`RecordId`],
//! compares [`Revision`]s and honours [`Lifetime`]s; the guard makes every decision.
//!
//! Each method must be one atomic step. A read followed by a write lets two callers both win,
//! and the work runs twice. `idem-testkit` has a conformance suite that finds such faults.
//!
//! Pick a store at run time:
//!
//! ```
//! use std::sync::Arc;
//! use idem_core::{Guard, memory::MemoryStore, store::Store};
//!
//! let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
//! let guard = Guard::new(store);
//! ```
//!
//! What a store must do when two writers race:
//!
//! ```
//! use idem_core::{memory::MemoryStore, store::*};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), StoreError> {
//! let (store, id) = (MemoryStore::new(), RecordId::from_bytes([7; 32]));
//! let entry = |n| Entry { revision: Revision(n), bytes: b"...", lifetime: Lifetime::Unresolved };
//!
//! assert_eq!(store.insert(&id, entry(1)).await?, Inserted::Applied);
//! assert_eq!(store.replace(&id, Revision(1), entry(2)).await?, Replaced::Applied);
//!
//! let late = store.replace(&id, Revision(1), entry(3)).await?;
//! assert!(matches!(late, Replaced::Changed(found) if found.revision == Revision(2)));
//! # Ok(()) }
//! ```

mod entry;
mod error;

use std::{num::NonZeroUsize, sync::Arc};

use async_trait::async_trait;

pub(crate) use self::error::within;
pub use self::{
    entry::{Cursor, Entry, Inserted, Lifetime, Page, Replaced, Revision, Stored},
    error::{StoreError, StoreErrorKind},
};
pub use crate::identity::{Namespace, RecordId};

/// Atomic storage for the records of one [`Namespace`].
///
/// For every method:
///
/// - An expired record is absent, whether or not it has been purged.
/// - A live record is never dropped to make room. A full store refuses new ids.
/// - The caller may drop the future at any point, and may repeat a write whose reply it missed.
/// - A store may repeat a write too. If the repeat finds the first copy, it reports that copy as
///   it would any other record: the caller knows its own revision.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The namespace that this store is bound to. It never touches another's records.
    fn namespace(&self) -> &Namespace;

    /// Writes `entry` if nothing is stored under `id`, and otherwise returns what is.
    async fn insert(&self, id: &RecordId, entry: Entry<'_>) -> Result<Inserted, StoreError>;

    /// Writes `entry` if the record is still at revision `expected`, and otherwise returns what
    /// is there.
    async fn replace(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError>;

    /// Reads the record, with every write that was acknowledged before the call.
    async fn get(&self, id: &RecordId) -> Result<Option<Stored>, StoreError>;

    /// Removes the record if it is still at revision `expected`, and otherwise returns what is
    /// there.
    async fn delete(&self, id: &RecordId, expected: Revision) -> Result<Replaced, StoreError>;

    /// Reads one page of the [`Lifetime::Unresolved`] records, in any order.
    ///
    /// A record that stays unresolved from the first page to the last appears at least once.
    /// `limit` is the page size to aim for; a page may be empty and still have a successor.
    async fn unresolved(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError>;

    /// Frees the space of up to `limit` expired records, and returns how many it removed.
    ///
    /// A store whose server expires records by itself returns zero.
    async fn purge(&self, limit: NonZeroUsize) -> Result<usize, StoreError>;
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    fn namespace(&self) -> &Namespace {
        S::namespace(self)
    }

    async fn insert(&self, id: &RecordId, entry: Entry<'_>) -> Result<Inserted, StoreError> {
        S::insert(self, id, entry).await
    }

    async fn replace(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError> {
        S::replace(self, id, expected, entry).await
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        S::get(self, id).await
    }

    async fn delete(&self, id: &RecordId, expected: Revision) -> Result<Replaced, StoreError> {
        S::delete(self, id, expected).await
    }

    async fn unresolved(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError> {
        S::unresolved(self, after, limit).await
    }

    async fn purge(&self, limit: NonZeroUsize) -> Result<usize, StoreError> {
        S::purge(self, limit).await
    }
}
