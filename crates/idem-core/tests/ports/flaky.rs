//! A lock or cache provider that fails as it is told to.

use std::{collections::VecDeque, future::pending, sync::Arc, time::Duration};

use idem_core::{
    Bytes, RecordId, async_trait,
    cache::CacheProvider,
    lock::{FencingToken, LockProvider, Owner},
    runtime::BoxFuture,
    store::{StoreError, StoreErrorKind},
};
use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub(crate) enum Trouble {
    Down,
    Hang,
    LoseReply,
    SendTwice,
}

#[derive(Clone)]
pub(crate) struct Flaky<P> {
    pub(crate) inner: P,
    script: Arc<Mutex<VecDeque<Trouble>>>,
    ids: Arc<Mutex<Vec<RecordId>>>,
}

impl<P> Flaky<P> {
    pub(crate) fn new(inner: P) -> Self {
        Self { inner, script: Arc::default(), ids: Arc::default() }
    }

    /// Makes the next `calls` calls meet `trouble`.
    pub(crate) fn next(&self, calls: usize, trouble: Trouble) {
        *self.script.lock() = vec![trouble; calls].into();
    }

    /// The id of each call so far.
    pub(crate) fn ids(&self) -> Vec<RecordId> {
        self.ids.lock().clone()
    }

    async fn call<'a, T>(
        &self,
        id: &RecordId,
        apply: impl Fn() -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.ids.lock().push(*id);
        let trouble = self.script.lock().pop_front();
        match trouble {
            None => apply().await,
            Some(Trouble::Down) => Err(StoreError::new(StoreErrorKind::Unavailable, "down")),
            Some(Trouble::Hang) => pending().await,
            Some(Trouble::LoseReply) => apply().await.and(Err(StoreError::interrupted("cut off"))),
            Some(Trouble::SendTwice) => {
                apply().await?;
                apply().await
            }
        }
    }
}

#[async_trait]
impl<P: LockProvider> LockProvider for Flaky<P> {
    async fn acquire(
        &self,
        id: &RecordId,
        owner: Owner,
        ttl: Duration,
    ) -> Result<Option<FencingToken>, StoreError> {
        self.call(id, || self.inner.acquire(id, owner, ttl)).await
    }

    async fn renew(&self, id: &RecordId, owner: Owner, ttl: Duration) -> Result<bool, StoreError> {
        self.call(id, || self.inner.renew(id, owner, ttl)).await
    }

    async fn release(&self, id: &RecordId, owner: Owner) -> Result<bool, StoreError> {
        self.call(id, || self.inner.release(id, owner)).await
    }
}

#[async_trait]
impl<P: CacheProvider> CacheProvider for Flaky<P> {
    async fn get(&self, id: &RecordId) -> Result<Option<Bytes>, StoreError> {
        self.call(id, || self.inner.get(id)).await
    }

    async fn upsert(&self, id: &RecordId, bytes: &[u8], ttl: Duration) -> Result<(), StoreError> {
        self.call(id, || self.inner.upsert(id, bytes, ttl)).await
    }

    async fn insert(
        &self,
        id: &RecordId,
        bytes: &[u8],
        ttl: Duration,
    ) -> Result<Option<Bytes>, StoreError> {
        self.call(id, || self.inner.insert(id, bytes, ttl)).await
    }

    async fn remove(&self, id: &RecordId) -> Result<bool, StoreError> {
        self.call(id, || self.inner.remove(id)).await
    }
}
