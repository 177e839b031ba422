//! The lock port on Redis.

use std::time::Duration;

use idem_core::{
    RecordId, async_trait,
    lock::{FencingToken, LockProvider, Owner},
    store::StoreError,
};

use crate::{Redis, keys::Keys, programs::Status};

/// How long a lock's last token is remembered, and so how far back a clock may step.
const FENCE_MEMORY: Duration = Duration::from_mins(5);

/// Locks on one primary each, from [`Redis::locks`].
///
/// A fencing token is the server's time in microseconds, or the last token plus one if that is
/// higher. So tokens rise even after a restart or a failover has lost every key, unless the clock
/// is then behind the last token. A lock leaves no key behind after five minutes.
///
/// A lock is as durable as the connection's [`Durability`](crate::Durability): if a failover loses
/// it, there are two holders, and only their tokens tell them apart.
#[derive(Clone, Debug)]
pub struct RedisLocks {
    pub(crate) redis: Redis,
    pub(crate) locks: Keys,
    pub(crate) fences: Keys,
}

#[async_trait]
impl LockProvider for RedisLocks {
    async fn acquire(
        &self,
        id: &RecordId,
        owner: Owner,
        ttl: Duration,
    ) -> Result<Option<FencingToken>, StoreError> {
        let (keys, owner) = ([&self.locks.key(id), &self.fences.key(id)], token(owner));
        let fence = self.redis.programs().acquire_lock(keys, &owner, ttl, FENCE_MEMORY).await?;
        Ok(fence.map(FencingToken))
    }

    async fn renew(&self, id: &RecordId, owner: Owner, ttl: Duration) -> Result<bool, StoreError> {
        let (key, owner) = (self.locks.key(id), token(owner));
        Ok(self.redis.programs().compare_and_expire(&key, &owner, ttl).await? == Status::Applied)
    }

    async fn release(&self, id: &RecordId, owner: Owner) -> Result<bool, StoreError> {
        let (key, owner) = (self.locks.key(id), token(owner));
        Ok(self.redis.programs().compare_and_delete(&key, &owner).await? == Status::Applied)
    }
}

/// The bytes that a lock's value starts with. Its fencing token follows, in decimal.
fn token(owner: Owner) -> [u8; 16] {
    owner.0.to_be_bytes()
}
