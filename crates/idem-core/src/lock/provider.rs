//! The lock port: three atomic primitives.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{RecordId, store::StoreError};

/// The random token of one try at a lock. It prints as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub u128);

/// A number that is higher for each new holder of a lock, though not always by one.
///
/// A downstream system that remembers the highest it has seen can refuse a paused holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FencingToken(pub u64);

/// Locks that expire, each named by a digest.
///
/// For every method:
///
/// - It is one atomic step, and a lock whose time is up, by the provider's clock, is free.
/// - `ttl` is at least a millisecond and at most [`Lifetime::MAX`](crate::store::Lifetime::MAX).
///   A lock lasts no less than that, or its holder would count on a lock that is gone.
/// - The caller may drop the future at any point, and the provider may send a call twice.
#[async_trait]
pub trait LockProvider: Send + Sync + 'static {
    /// Gives a free lock to `owner` for `ttl`, and returns `None` if another owner holds it.
    ///
    /// The token is higher than that of any earlier holder of `id`, also one whose lock expired.
    /// If `owner` holds the lock already, it gets the same token, and nothing changes.
    async fn acquire(
        &self,
        id: &RecordId,
        owner: Owner,
        ttl: Duration,
    ) -> Result<Option<FencingToken>, StoreError>;

    /// Makes the lock last `ttl` from now if `owner` holds it, and returns whether it does.
    ///
    /// A lock that has lapsed stays lapsed, even if nobody has taken it since.
    async fn renew(&self, id: &RecordId, owner: Owner, ttl: Duration) -> Result<bool, StoreError>;

    /// Frees the lock if `owner` holds it, and returns whether it did.
    async fn release(&self, id: &RecordId, owner: Owner) -> Result<bool, StoreError>;
}

#[async_trait]
impl<P: LockProvider + ?Sized> LockProvider for Arc<P> {
    async fn acquire(
        &self,
        id: &RecordId,
        owner: Owner,
        ttl: Duration,
    ) -> Result<Option<FencingToken>, StoreError> {
        P::acquire(self, id, owner, ttl).await
    }

    async fn renew(&self, id: &RecordId, owner: Owner, ttl: Duration) -> Result<bool, StoreError> {
        P::renew(self, id, owner, ttl).await
    }

    async fn release(&self, id: &RecordId, owner: Owner) -> Result<bool, StoreError> {
        P::release(self, id, owner).await
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Display for FencingToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
