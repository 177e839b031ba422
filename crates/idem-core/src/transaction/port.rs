//! What a store needs for transaction mode.

use std::ops::DerefMut;

use async_trait::async_trait;

use crate::{
    RecordId,
    store::{Entry, Revision, Store, StoreError, Stored},
};

/// A store that can write a record in one transaction with the work's own writes.
#[async_trait]
pub trait Transactional: Store + Clone {
    /// What the work writes through.
    type Connection: Send + 'static;

    /// An open transaction.
    type Transaction: Transaction<Target = Self::Connection>;

    /// Begins a transaction that writes `claim`, if the record is at revision `expected`, or is
    /// absent for `None`.
    ///
    /// At most one transaction is open for an id, and one that opens has seen every earlier one
    /// end. Whatever the answer, nothing is committed. The caller may drop the future.
    async fn begin(
        &self,
        id: &RecordId,
        expected: Option<Revision>,
        claim: Entry<'_>,
    ) -> Result<Begun<Self::Transaction>, StoreError>;
}

/// The answer to [`Transactional::begin`].
#[derive(Debug)]
#[must_use]
pub enum Begun<T> {
    /// The claim is written, in this transaction.
    Open(T),
    /// This committed record is there instead.
    Changed(Stored),
    /// A revision was expected, and there is no record.
    Absent,
    /// Another transaction holds the id. A store may wait for that one instead.
    Busy,
}

/// A transaction that holds one claim. Dropping it rolls it back, also in the middle of a call.
///
/// If it is rolled back under the work, none of the work's later writes may commit.
#[async_trait]
pub trait Transaction: DerefMut + Send + 'static {
    /// Undoes the work's writes, and keeps the claim. It also recovers from one that failed.
    async fn undo(&mut self) -> Result<(), StoreError>;

    /// Replaces the claim with `entry`. It fails if the claim is no longer in the transaction.
    /// After [`TooLarge`](crate::store::StoreErrorKind::TooLarge) the transaction goes on.
    async fn record(&mut self, entry: Entry<'_>) -> Result<(), StoreError>;

    /// Commits. The error says whether that [may have applied](StoreError::may_have_applied).
    async fn commit(self) -> Result<(), StoreError>;

    /// Rolls back. Once it has succeeded, the id is free.
    async fn rollback(self) -> Result<RolledBack, StoreError>;
}

/// The answer to [`Transaction::rollback`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum RolledBack {
    /// No write of the work remains.
    Whole,
    /// The work had committed by itself. Its writes remain, and so does the claim.
    TooLate,
}
