//! The lock port on a memory store's shards.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, UNIX_EPOCH},
};

use async_trait::async_trait;
use bytes::{Buf, BufMut, Bytes};

use super::MemoryStore;
use crate::{
    RecordId,
    lock::{FencingToken, LockProvider, Owner},
    runtime::Runtime,
    store::StoreError,
};

/// A [`LockProvider`] for the tasks of this process. Clones share their locks.
///
/// Its fencing tokens start at the calendar time in microseconds, so they rise across a restart
/// unless the calendar is set back.
#[derive(Clone)]
pub struct MemoryLocks {
    held: MemoryStore,
    /// One counter for all locks, so that a free lock takes no memory.
    next_token: Arc<AtomicU64>,
}

impl MemoryLocks {
    /// Locks that expire by Tokio's clock.
    #[cfg(feature = "tokio")]
    pub fn new() -> Self {
        Self::on(crate::runtime::Tokio)
    }

    /// Locks that expire by the clock of `runtime`.
    pub fn on(runtime: impl Runtime) -> Self {
        let date = runtime.system_time().duration_since(UNIX_EPOCH).unwrap_or_default();
        let first_token = u64::try_from(date.as_micros()).unwrap_or_default() + 1;
        // Their holders bound the locks, and a renewal must never find the map full.
        let held = MemoryStore::builder_on(runtime).max_records(usize::MAX).max_bytes(usize::MAX);
        Self { held: held.build(), next_token: Arc::new(first_token.into()) }
    }
}

#[async_trait]
impl LockProvider for MemoryLocks {
    async fn acquire(
        &self,
        id: &RecordId,
        owner: Owner,
        ttl: Duration,
    ) -> Result<Option<FencingToken>, StoreError> {
        let place = self.held.place(id);
        if let Some(holder) = place.read() {
            return Ok(token_of(owner, holder));
        }
        // Drawn while the place is ours, so that tokens are in the order of their holders.
        let token = FencingToken(self.next_token.fetch_add(1, Relaxed));
        place.put(&holder(owner, token), ttl).map(|()| Some(token))
    }

    async fn renew(&self, id: &RecordId, owner: Owner, ttl: Duration) -> Result<bool, StoreError> {
        let place = self.held.place(id);
        match place.read().and_then(|holder| token_of(owner, holder)) {
            Some(token) => place.put(&holder(owner, token), ttl).map(|()| true),
            None => Ok(false),
        }
    }

    async fn release(&self, id: &RecordId, owner: Owner) -> Result<bool, StoreError> {
        let mut place = self.held.place(id);
        Ok(place.read().and_then(|holder| token_of(owner, holder)).is_some() && place.remove())
    }
}

fn holder(owner: Owner, token: FencingToken) -> [u8; 24] {
    let mut holder = [0; 24];
    let mut rest = &mut holder[..];
    rest.put_u128(owner.0);
    rest.put_u64(token.0);
    holder
}

/// The holder's token, if the holder is `owner`.
fn token_of(owner: Owner, mut holder: Bytes) -> Option<FencingToken> {
    (holder.get_u128() == owner.0).then(|| FencingToken(holder.get_u64()))
}

#[cfg(feature = "tokio")]
impl Default for MemoryLocks {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryLocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryLocks").field("len", &self.held.len()).finish_non_exhaustive()
    }
}
