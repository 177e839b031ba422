//! The store port on Redis.

mod listing;
mod value;

use std::num::NonZeroUsize;

use idem_core::{
    async_trait,
    store::{
        Cursor, Entry, Inserted, Namespace, Page, RecordId, Replaced, Revision, Store, StoreError,
        StoreErrorKind, Stored,
    },
};

use crate::{
    Redis, Source,
    fault::Fault,
    keys::Keys,
    programs::{Arg, Found, Status},
};

/// Keeps a [`Guard`](idem_core::Guard)'s records in Redis, one string for each.
///
/// A claim or a replay is one round trip with no script, and a finish is one more. A full server
/// refuses new keys, and still replays and records the results of running work.
#[derive(Clone, Debug)]
pub struct RedisStore {
    pub(crate) redis: Redis,
    pub(crate) keys: Keys,
}

impl RedisStore {
    /// Connects, as [`Redis::connect`] does, for a user who needs only the store.
    pub async fn connect(
        source: impl Into<Source>,
        namespace: Namespace,
    ) -> Result<Self, StoreError> {
        Ok(Redis::connect(source, namespace).await?.store())
    }

    async fn read(&self, id: &RecordId) -> Result<Option<Stored>, Fault> {
        self.redis.programs().read(&self.keys.key(id)).await?.map(value::decode).transpose()
    }
}

#[async_trait]
impl Store for RedisStore {
    fn namespace(&self) -> &Namespace {
        &self.redis.space.application
    }

    async fn insert(&self, id: &RecordId, entry: Entry<'_>) -> Result<Inserted, StoreError> {
        let (programs, key) = (self.redis.programs(), self.keys.key(id));
        let (header, ttl) = value::header(&entry);
        let value = Arg::Joined(&header, entry.bytes);
        let found = match programs.set_or_get(&key, value, ttl).await {
            Ok(None) => None,
            // Its age must be read with its bytes, and by now it may be gone.
            Ok(Some(found)) if value::has_age(&found) => {
                let again = Box::pin(programs.set_if_absent(&key, value, ttl)).await;
                // If it is this write's own first copy, no refusal means that nothing was written.
                let is_own = found.starts_with(&header);
                again.map_err(|fault| if is_own { fault.in_doubt() } else { fault })?
            }
            Ok(Some(value)) => Some(Found { value, ttl: None }),
            // A full server refuses the command even where it would only have read.
            Err(full) if full.kind == StoreErrorKind::Full => {
                Some(Box::pin(programs.read(&key)).await.ok().flatten().ok_or(full)?)
            }
            Err(fault) => return Err(fault.into()),
        };
        Ok(found.map(value::decode).transpose()?.map_or(Inserted::Applied, Inserted::Exists))
    }

    async fn replace(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError> {
        let (key, token) = (self.keys.key(id), value::token(expected));
        let (header, ttl) = value::header(&entry);
        let value = Arg::Joined(&header, entry.bytes);
        replaced(self.redis.programs().compare_and_set(&key, &token, value, ttl).await?)
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        Ok(self.read(id).await?)
    }

    async fn delete(&self, id: &RecordId, expected: Revision) -> Result<Replaced, StoreError> {
        let (key, token) = (self.keys.key(id), value::token(expected));
        replaced(self.redis.programs().compare_and_delete(&key, &token).await?)
    }

    async fn unresolved(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError> {
        Ok(self.page(after, limit).await?)
    }

    /// Redis frees expired keys by itself.
    async fn purge(&self, _: NonZeroUsize) -> Result<usize, StoreError> {
        Ok(0)
    }
}

fn replaced(status: Status) -> Result<Replaced, StoreError> {
    Ok(match status {
        Status::Applied => Replaced::Applied,
        Status::Absent => Replaced::Absent,
        Status::Found(found) => Replaced::Changed(value::decode(found)?),
    })
}
