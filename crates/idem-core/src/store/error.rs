//! How a store call fails.

use std::time::Duration;

use futures_util::FutureExt;

use crate::{
    BoxError,
    runtime::{Runtime, timeout},
};

/// A failed store call: what the caller may assume, and the backend's own error as its source.
#[derive(Debug, thiserror::Error)]
#[error("{kind}")]
pub struct StoreError {
    kind: StoreErrorKind,
    source: BoxError,
}

/// What the caller of a failed store call may assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// A write may or may not have applied, and may yet. This is the safe choice when in doubt.
    #[error("the store call was interrupted")]
    Interrupted,
    /// The deadline passed. A write may or may not have applied, and may yet.
    #[error("the store did not answer in time")]
    TimedOut,
    /// No copy of the call reached the store, or the store turned it away for now.
    #[error("the store is unavailable")]
    Unavailable,
    /// The store has no room, and wrote nothing.
    #[error("the store is full")]
    Full,
    /// The store can never take a record of this size, and wrote nothing.
    #[error("the record is too large for the store")]
    TooLarge,
    /// The store wrote nothing and needs a person: a missing table, a refused login.
    #[error("the store is not set up for use")]
    Misconfigured,
    /// What the store holds under this id was not written by this version of the adapter.
    #[error("the store holds data that cannot be read")]
    Corrupt,
}

impl StoreError {
    /// An error of the given kind. `source` must not hold credentials or record bytes.
    pub fn new(kind: StoreErrorKind, source: impl Into<BoxError>) -> Self {
        Self { kind, source: source.into() }
    }

    /// An error after which a write may or may not have applied.
    pub fn interrupted(source: impl Into<BoxError>) -> Self {
        Self::new(StoreErrorKind::Interrupted, source)
    }

    /// What the caller may assume.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    /// Whether the write may have taken effect in spite of the error.
    pub fn may_have_applied(&self) -> bool {
        matches!(self.kind, StoreErrorKind::Interrupted | StoreErrorKind::TimedOut)
    }
}

/// Gives a call to a store or a provider its deadline.
#[inline]
pub(crate) fn within<T, F: Future<Output = Result<T, StoreError>>>(
    runtime: &dyn Runtime,
    deadline: Duration,
    reply: F,
) -> impl Future<Output = Result<T, StoreError>> {
    let late =
        move || StoreError::new(StoreErrorKind::TimedOut, format!("the deadline is {deadline:?}"));
    timeout(runtime, deadline, reply).map(move |reply| reply.unwrap_or_else(|| Err(late())))
}
