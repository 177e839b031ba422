//! The cache port on a memory store's shards.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::MemoryStore;
use crate::{
    RecordId,
    cache::CacheProvider,
    runtime::Runtime,
    store::{StoreError, StoreErrorKind},
};

/// A [`CacheProvider`] in this process's memory. Clones share their entries.
///
/// When it is full it evicts, starting with entries that are close to their expiry.
#[derive(Clone, Debug)]
pub struct MemoryCache {
    entries: MemoryStore,
    max_bytes: usize,
}

impl MemoryCache {
    /// A cache of at most `max_bytes` of entries, which expire by Tokio's clock.
    ///
    /// Each entry takes about 100 bytes more than is counted here.
    #[cfg(feature = "tokio")]
    pub fn new(max_bytes: usize) -> Self {
        Self::on(crate::runtime::Tokio, max_bytes)
    }

    /// A cache of at most `max_bytes` of entries, which expire by the clock of `runtime`.
    pub fn on(runtime: impl Runtime, max_bytes: usize) -> Self {
        Self { entries: MemoryStore::builder_on(runtime).max_bytes(max_bytes).build(), max_bytes }
    }

    /// The number of entries, with the expired ones that are not yet removed.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it holds no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Evicts until `write` finds room for `bytes`.
    fn with_room<T>(
        &self,
        id: &RecordId,
        bytes: &[u8],
        write: impl Fn() -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if bytes.len() > self.max_bytes {
            let limit = format!("the memory cache has a limit of {} bytes", self.max_bytes);
            return Err(StoreError::new(StoreErrorKind::TooLarge, limit));
        }
        loop {
            match write() {
                Err(_) if self.entries.evict_for(id) => {}
                written => return written,
            }
        }
    }
}

#[async_trait]
impl CacheProvider for MemoryCache {
    async fn get(&self, id: &RecordId) -> Result<Option<Bytes>, StoreError> {
        Ok(self.entries.place(id).read())
    }

    async fn upsert(&self, id: &RecordId, bytes: &[u8], ttl: Duration) -> Result<(), StoreError> {
        self.with_room(id, bytes, || self.entries.place(id).put(bytes, ttl))
    }

    async fn insert(
        &self,
        id: &RecordId,
        bytes: &[u8],
        ttl: Duration,
    ) -> Result<Option<Bytes>, StoreError> {
        self.with_room(id, bytes, || {
            let place = self.entries.place(id);
            match place.read() {
                None => place.put(bytes, ttl).map(|()| None),
                found => Ok(found),
            }
        })
    }

    async fn remove(&self, id: &RecordId) -> Result<bool, StoreError> {
        Ok(self.entries.place(id).remove())
    }
}
