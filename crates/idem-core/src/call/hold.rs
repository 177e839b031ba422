//! The two ways for a call to hold its key.

use async_trait::async_trait;
use tracing::Span;

use super::{Call, Claim, Free, Target};
use crate::store::{StoreError, Stored};

/// How a call holds its key, by a claim of type `C`.
pub(crate) enum Hold<'a, C> {
    /// With a committed record and a lease.
    Lease(fn(Claim) -> C),
    /// With a record in an open transaction.
    Transaction(&'a dyn Bidder<C>),
}

#[async_trait]
pub(crate) trait Bidder<C>: Sync {
    /// Tries to write a claim where the key is thought to be `free`.
    async fn bid(
        &self,
        call: &Call<'_>,
        target: &Target,
        free: Free,
        span: &Span,
    ) -> Result<Result<C, Found>, StoreError>;
}

/// What a claim met in place of the state that it expected.
pub(crate) enum Found {
    Record(Stored),
    Nothing,
    /// An open transaction, whose record cannot be seen yet.
    Busy,
}
