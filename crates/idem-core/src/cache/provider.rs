//! The cache port: four atomic primitives over opaque bytes.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{RecordId, store::StoreError};

/// Bytes that expire, each under a digest. Unlike a store, it may evict them to make room.
///
/// For every method:
///
/// - It is one atomic step, and an expired entry is absent.
/// - A failure is an error, never "absent". Its [kind](crate::store::StoreErrorKind) says whether
///   a write may have applied.
/// - `ttl` is at least a millisecond and at most [`Lifetime::MAX`](crate::store::Lifetime::MAX).
/// - The caller may drop the future at any point, and the provider may send a call twice.
#[async_trait]
pub trait CacheProvider: Send + Sync + 'static {
    /// Reads the entry.
    async fn get(&self, id: &RecordId) -> Result<Option<Bytes>, StoreError>;

    /// Writes `bytes` to last `ttl`, in place of whatever is there.
    async fn upsert(&self, id: &RecordId, bytes: &[u8], ttl: Duration) -> Result<(), StoreError>;

    /// Writes `bytes` to last `ttl` if there is no entry. Otherwise it changes nothing and returns
    /// what is there, from which the caller can tell its own first copy.
    async fn insert(
        &self,
        id: &RecordId,
        bytes: &[u8],
        ttl: Duration,
    ) -> Result<Option<Bytes>, StoreError>;

    /// Removes the entry, and returns whether there was one.
    async fn remove(&self, id: &RecordId) -> Result<bool, StoreError>;
}

#[async_trait]
impl<P: CacheProvider + ?Sized> CacheProvider for Arc<P> {
    async fn get(&self, id: &RecordId) -> Result<Option<Bytes>, StoreError> {
        P::get(self, id).await
    }

    async fn upsert(&self, id: &RecordId, bytes: &[u8], ttl: Duration) -> Result<(), StoreError> {
        P::upsert(self, id, bytes, ttl).await
    }

    async fn insert(
        &self,
        id: &RecordId,
        bytes: &[u8],
        ttl: Duration,
    ) -> Result<Option<Bytes>, StoreError> {
        P::insert(self, id, bytes, ttl).await
    }

    async fn remove(&self, id: &RecordId) -> Result<bool, StoreError> {
        P::remove(self, id).await
    }
}
