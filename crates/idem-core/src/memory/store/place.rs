//! A memory store as a plain expiring map, for the lock provider and the cache.

use std::time::Duration;

use bytes::Bytes;
use parking_lot::MutexGuard;

use super::{
    MemoryStore, SHARDS, SWEEP_PER_INSERT,
    shard::{Nanos, Shard},
    usage::Usage,
};
use crate::store::{Entry, Lifetime, RecordId, Revision, StoreError, StoreErrorKind};

/// Sole access to what is under one id, for as long as this lives.
pub(in crate::memory) struct Place<'a> {
    shard: MutexGuard<'a, Shard>,
    usage: &'a Usage,
    id: &'a RecordId,
    slot: Option<u32>,
    now: Nanos,
}

impl MemoryStore {
    pub(in crate::memory) fn place<'a>(&'a self, id: &'a RecordId) -> Place<'a> {
        let (usage, (mut shard, now)) = (&self.0.usage, self.lock(id));
        Place { slot: shard.find(id, now, usage), shard, usage, id, now }
    }

    /// Removes the record that expires soonest in some shard, and returns whether there was one.
    pub(in crate::memory) fn evict_for(&self, id: &RecordId) -> bool {
        let end_of_time = Nanos::from(Lifetime::MAX * 20);
        let mut shards = self.0.shards.iter().cycle().skip(id.as_bytes()[0].into()).take(SHARDS);
        shards.any(|shard| shard.0.lock().sweep(end_of_time, 1, &self.0.usage) > 0)
    }
}

impl Place<'_> {
    pub(in crate::memory) fn read(&self) -> Option<Bytes> {
        self.slot.map(|slot| self.shard.read(slot, self.now).bytes)
    }

    /// Removes what is there, and then writes `bytes` if there is room.
    pub(in crate::memory) fn put(mut self, bytes: &[u8], ttl: Duration) -> Result<(), StoreError> {
        self.remove();
        self.shard.sweep(self.now, SWEEP_PER_INSERT, self.usage);
        let admitted = self.usage.admit(self.id, bytes.len());
        admitted.map_err(|full| StoreError::new(StoreErrorKind::Full, full))?;
        let entry = Entry { revision: Revision(0), bytes, lifetime: Lifetime::Expires(ttl) };
        self.shard.insert(self.id, entry, self.now);
        Ok(())
    }

    /// Returns whether there was anything to remove.
    pub(in crate::memory) fn remove(&mut self) -> bool {
        self.slot.take().map(|slot| self.shard.remove(slot, self.usage)).is_some()
    }
}
