//! Values of one type, under one name.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    CacheError, CacheProvider, Cached, Invalidated, Lookup, Metadata, Put, Written, codec::Entry,
};
use crate::{
    BoxError, Guard, Payload, PayloadError, RecordId, Settings, format,
    identity::{Digester, Secret},
    runtime::Runtime,
    store::{Lifetime, Revision, StoreError, within},
};

const DOMAIN: &str = "idem.cache.v1";

/// Cached values of type `T`. Regions with different names share no entries. Clone it freely.
///
/// Keys are compared as bytes, and the provider sees only their digests. There is no scope: put
/// the account in the key of anything that belongs to one.
pub struct Region<T> {
    name: Arc<str>,
    keys: Digester,
    provider: Arc<dyn CacheProvider>,
    runtime: Arc<dyn Runtime>,
    settings: Settings,
    value: PhantomData<fn(T) -> T>,
}

impl Guard {
    /// A cache region with this guard's clock, secret and settings.
    pub fn cache_region<T>(&self, name: &str, provider: impl CacheProvider) -> Region<T> {
        let region = Region::with_runtime(name, provider, self.0.runtime.clone());
        let keys = self.digester(DOMAIN, &[name.as_bytes()]);
        Region { keys, settings: *self.settings(), ..region }
    }
}

impl<T> Region<T> {
    /// The region called `name`, on Tokio, with the default settings.
    #[cfg(feature = "tokio")]
    pub fn new(name: &str, provider: impl CacheProvider) -> Self {
        Self::on(name, provider, crate::runtime::Tokio)
    }

    /// The region called `name`, with the clock and timers of `runtime`.
    pub fn on(name: &str, provider: impl CacheProvider, runtime: impl Runtime) -> Self {
        Self::with_runtime(name, provider, Arc::new(runtime))
    }

    /// Keys the digests, for keys that can be guessed. Values are stored as they are.
    ///
    /// A region with another secret has other entries, and does not see this one's invalidations.
    #[must_use]
    pub fn with_secret(self, secret: &Secret) -> Self {
        Self { keys: Digester::new(DOMAIN, Some(secret), &[self.name.as_bytes()]), ..self }
    }

    /// Takes each call's deadline from `store_timeout`, and the largest entry from `max_result_bytes`.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Looks `key` up.
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Lookup<T>
    where
        T: DeserializeOwned,
    {
        match self.in_time(self.provider.get(&self.id(key))).await {
            Ok(Some(bytes)) => open(bytes)
                .unwrap_or_else(|error| Lookup::Unavailable(CacheError::Unreadable(error))),
            Ok(None) => Lookup::Miss,
            Err(error) => Lookup::Unavailable(CacheError::Provider(error)),
        }
    }

    /// Writes `value` under `key`.
    pub async fn put(&self, key: impl AsRef<[u8]>, value: &T, put: Put<'_>) -> Written
    where
        T: Serialize,
    {
        self.write(self.id(key), self.entry(false, Payload::encode(value), put), put).await
    }

    /// Writes that the source has nothing under `key`, and why.
    pub async fn put_negative(&self, key: impl AsRef<[u8]>, reason: &str, put: Put<'_>) -> Written {
        self.write(self.id(key), self.entry(true, Payload::encode(reason), put), put).await
    }

    /// Removes the entry under `key`, negative or not.
    pub async fn invalidate(&self, key: impl AsRef<[u8]>) -> Invalidated {
        match self.in_time(self.provider.remove(&self.id(key))).await {
            Ok(true) => Invalidated::Removed,
            Ok(false) => Invalidated::Absent,
            Err(error) if error.may_have_applied() => {
                Invalidated::Unknown(CacheError::Provider(error))
            }
            Err(error) => Invalidated::NotApplied(CacheError::Provider(error)),
        }
    }

    fn with_runtime(name: &str, provider: impl CacheProvider, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            name: name.into(),
            keys: Digester::new(DOMAIN, None, &[name.as_bytes()]),
            provider: Arc::new(provider),
            runtime,
            settings: Settings::default(),
            value: PhantomData,
        }
    }

    fn id(&self, key: impl AsRef<[u8]>) -> RecordId {
        RecordId::from_bytes(self.keys.digest(&[key.as_ref()]))
    }

    fn entry(
        &self,
        is_negative: bool,
        payload: Result<Payload, PayloadError>,
        Put { ttl, revision, .. }: Put<'_>,
    ) -> Result<Entry, CacheError> {
        if !(Duration::from_millis(1)..=Lifetime::MAX).contains(&ttl) {
            return Err(CacheError::InvalidTtl(ttl));
        }
        let (payload, limit) = (payload?, self.settings.max_result_bytes());
        let size = payload.size() + revision.map_or(0, str::len);
        if size > limit {
            return Err(CacheError::TooLarge { size, limit });
        }
        let stored_at = format::as_stored(self.runtime.system_time());
        let expires_at = format::as_stored(stored_at + ttl);
        let metadata = Metadata { stored_at, expires_at, revision: revision.map(Box::from) };
        Ok(Entry { is_negative, metadata, payload })
    }

    async fn write(&self, id: RecordId, entry: Result<Entry, CacheError>, put: Put<'_>) -> Written {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => return Written::NotApplied(error),
        };
        let bytes = entry.encode(Revision::draw(&*self.runtime).0);
        let found = if put.overwrites {
            self.in_time(self.provider.upsert(&id, &bytes, put.ttl)).await.map(|()| None)
        } else {
            self.in_time(self.provider.insert(&id, &bytes, put.ttl)).await
        };
        match found {
            // An insert that was sent twice finds its own first copy.
            Ok(Some(found)) if found != bytes => Written::Exists,
            Ok(_) => Written::Applied(entry.metadata),
            Err(error) if error.may_have_applied() => Written::Unknown(CacheError::Provider(error)),
            Err(error) => Written::NotApplied(CacheError::Provider(error)),
        }
    }

    async fn in_time<R>(
        &self,
        reply: impl Future<Output = Result<R, StoreError>>,
    ) -> Result<R, StoreError> {
        within(&*self.runtime, self.settings.store_timeout(), reply).await
    }
}

fn open<T: DeserializeOwned>(bytes: Bytes) -> Result<Lookup<T>, BoxError> {
    let Entry { is_negative, metadata, payload } = Entry::decode(bytes)?;
    Ok(if is_negative {
        Lookup::Negative(Cached { value: payload.decode()?, metadata })
    } else {
        Lookup::Hit(Cached { value: payload.decode()?, metadata })
    })
}

impl<T> Clone for Region<T> {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            keys: self.keys.clone(),
            provider: self.provider.clone(),
            runtime: self.runtime.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Region<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").field("name", &self.name).finish_non_exhaustive()
    }
}
