//! The store port on a sharded map.

mod place;
mod shard;
mod usage;

use std::{fmt, num::NonZeroUsize, sync::Arc, time::Instant};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};

use self::{
    shard::{Nanos, Shard},
    usage::Usage,
};
use crate::{
    runtime::Runtime,
    store::{
        Cursor, Entry, Inserted, Namespace, Page, RecordId, Replaced, Revision, Store, StoreError,
        StoreErrorKind, Stored,
    },
};

const SHARDS: usize = 64;

/// Each new record removes this many expired ones, so the backlog shrinks under any load.
const SWEEP_PER_INSERT: usize = 2;

/// A [`Store`] in this process's memory. Clones share their records.
///
/// New records clear expired ones away as they arrive, so it needs no background task. When it
/// is full it refuses new keys; it never evicts.
#[derive(Clone)]
pub struct MemoryStore(Arc<Shared>);

struct Shared {
    shards: [Padded; SHARDS],
    usage: Usage,
    namespace: Namespace,
    runtime: Arc<dyn Runtime>,
    started: Instant,
}

/// Keeps neighbouring locks off one another's cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Padded(Mutex<Shard>);

/// The options of a [`MemoryStore`].
#[must_use]
pub struct MemoryStoreBuilder {
    namespace: Namespace,
    runtime: Arc<dyn Runtime>,
    max_records: usize,
    max_bytes: usize,
}

impl MemoryStore {
    /// An empty store with the default limits.
    #[cfg(feature = "tokio")]
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts on a store that uses Tokio's clock.
    #[cfg(feature = "tokio")]
    pub fn builder() -> MemoryStoreBuilder {
        Self::builder_on(crate::runtime::Tokio)
    }

    /// Starts on a store that uses the clock of `runtime`.
    pub fn builder_on(runtime: impl Runtime) -> MemoryStoreBuilder {
        MemoryStoreBuilder {
            namespace: Namespace::default(),
            runtime: Arc::new(runtime),
            max_records: 5_000_000,
            max_bytes: 1 << 30,
        }
    }

    /// The number of records, with the expired ones that are not yet removed.
    pub fn len(&self) -> usize {
        self.0.usage.records()
    }

    /// Whether it holds no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes every expired record, and returns how many there were.
    pub fn cleanup(&self) -> usize {
        self.sweep(usize::MAX)
    }

    fn sweep(&self, limit: usize) -> usize {
        let now = self.now();
        self.0.shards.iter().fold(0, |removed, shard| {
            removed + shard.0.lock().sweep(now, limit - removed, &self.0.usage)
        })
    }

    fn now(&self) -> Nanos {
        Nanos::from(self.0.runtime.now().saturating_duration_since(self.0.started))
    }

    /// Locks the shard of `id`. The clock is read under the lock, so that a record which one
    /// caller saw expire cannot be live for the next.
    fn lock(&self, id: &RecordId) -> (MutexGuard<'_, Shard>, Nanos) {
        let shard = self.0.shards[usize::from(id.as_bytes()[0]) % SHARDS].0.lock();
        (shard, self.now())
    }

    /// Runs `write` on the record's slot if the record is still at revision `expected`.
    fn if_unchanged(
        &self,
        id: &RecordId,
        expected: Revision,
        write: impl FnOnce(&mut Shard, u32, Nanos),
    ) -> Replaced {
        let (mut shard, now) = self.lock(id);
        match shard.find(id, now, &self.0.usage) {
            None => Replaced::Absent,
            Some(slot) if shard.revision(slot) == expected => {
                write(&mut shard, slot, now);
                Replaced::Applied
            }
            Some(slot) => Replaced::Changed(shard.read(slot, now)),
        }
    }
}

impl MemoryStoreBuilder {
    /// The namespace, which enters record ids and derived keys. The default is `default`.
    pub fn namespace(mut self, namespace: Namespace) -> Self {
        self.namespace = namespace;
        self
    }

    /// Refuses new keys past this many records. The default is 5,000,000.
    pub fn max_records(mut self, max_records: usize) -> Self {
        self.max_records = max_records;
        self
    }

    /// Refuses new keys once the records' bytes add up to this. The default is 1 GiB.
    ///
    /// Work that has begun can always save its result, so the total may pass the limit by the
    /// results in flight. Each record takes about 100 bytes more than is counted here.
    pub fn max_bytes(mut self, max_bytes: usize) -> Self {
        self.max_bytes = max_bytes;
        self
    }

    /// The empty store.
    pub fn build(self) -> MemoryStore {
        MemoryStore(Arc::new(Shared {
            shards: std::array::from_fn(|_| Padded::default()),
            usage: Usage::new(self.max_records, self.max_bytes),
            namespace: self.namespace,
            started: self.runtime.now(),
            runtime: self.runtime,
        }))
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn namespace(&self) -> &Namespace {
        &self.0.namespace
    }

    async fn insert(&self, id: &RecordId, entry: Entry<'_>) -> Result<Inserted, StoreError> {
        let usage = &self.0.usage;
        loop {
            let (mut shard, now) = self.lock(id);
            if let Some(slot) = shard.find(id, now, usage) {
                return Ok(Inserted::Exists(shard.read(slot, now)));
            }
            shard.sweep(now, SWEEP_PER_INSERT, usage);
            let Err(full) = usage.admit(id, entry.bytes.len()) else {
                shard.insert(id, entry, now);
                return Ok(Inserted::Applied);
            };
            drop(shard);
            // Other shards may hold expired records.
            if self.sweep(SHARDS) == 0 {
                return Err(StoreError::new(StoreErrorKind::Full, full));
            }
        }
    }

    async fn replace(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError> {
        Ok(self.if_unchanged(id, expected, |shard, slot, now| {
            shard.replace(slot, entry, now, &self.0.usage);
        }))
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        let (mut shard, now) = self.lock(id);
        Ok(shard.find(id, now, &self.0.usage).map(|slot| shard.read(slot, now)))
    }

    async fn delete(&self, id: &RecordId, expected: Revision) -> Result<Replaced, StoreError> {
        Ok(self.if_unchanged(id, expected, |shard, slot, _| shard.remove(slot, &self.0.usage)))
    }

    async fn unresolved(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError> {
        let start = after.map_or(Ok(0), |cursor| cursor.0[..].try_into().map(u64::from_be_bytes));
        let start = start.map_err(|error| StoreError::new(StoreErrorKind::Corrupt, error))?;

        // A position is a shard's number above a slot's. Records never change slots.
        let mut page = Page::default();
        for (number, shard) in (0u64..).zip(&self.0.shards) {
            let Ok(first_slot) = u32::try_from(start.saturating_sub(number << 32)) else {
                continue;
            };
            let shard = shard.0.lock();
            let now = self.now();
            for (slot, id) in shard.unresolved(first_slot) {
                if page.records.len() == limit.get() {
                    let position = number << 32 | u64::from(slot);
                    page.next = Some(Cursor(position.to_be_bytes().into()));
                    return Ok(page);
                }
                page.records.push((id, shard.read(slot, now)));
            }
        }
        Ok(page)
    }

    async fn purge(&self, limit: NonZeroUsize) -> Result<usize, StoreError> {
        Ok(self.sweep(limit.get()))
    }
}

#[cfg(feature = "tokio")]
impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("namespace", &self.0.namespace)
            .field("usage", &self.0.usage)
            .finish()
    }
}

impl fmt::Debug for MemoryStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStoreBuilder").finish_non_exhaustive()
    }
}
