//! The cache port on Redis.

use std::time::Duration;

use idem_core::{Bytes, RecordId, async_trait, cache::CacheProvider, store::StoreError};

use crate::{Redis, keys::Keys, programs::Arg};

/// Cache entries in Redis, from [`Redis::cache`]. Each call is one plain command.
///
/// Entries that share a server with records use up the memory that new claims need. Give a large
/// cache a server of its own that evicts, and connect to it with
/// [`Durability::None`](crate::Durability::None).
#[derive(Clone, Debug)]
pub struct RedisCache {
    pub(crate) redis: Redis,
    pub(crate) keys: Keys,
}

#[async_trait]
impl CacheProvider for RedisCache {
    async fn get(&self, id: &RecordId) -> Result<Option<Bytes>, StoreError> {
        Ok(self.redis.programs().get(&self.keys.key(id)).await?.map(Bytes::from))
    }

    async fn upsert(&self, id: &RecordId, bytes: &[u8], ttl: Duration) -> Result<(), StoreError> {
        Ok(self.redis.programs().set(&self.keys.key(id), Arg::Bytes(bytes), ttl).await?)
    }

    async fn insert(
        &self,
        id: &RecordId,
        bytes: &[u8],
        ttl: Duration,
    ) -> Result<Option<Bytes>, StoreError> {
        let key = self.keys.key(id);
        let found = self.redis.programs().set_or_get(&key, Arg::Bytes(bytes), Some(ttl)).await?;
        Ok(found.map(Bytes::from))
    }

    async fn remove(&self, id: &RecordId) -> Result<bool, StoreError> {
        Ok(self.redis.programs().delete(&self.keys.key(id)).await?)
    }
}
