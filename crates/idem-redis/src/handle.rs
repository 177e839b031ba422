//! The connection that the adapters share.

use std::{fmt, sync::Arc};

use idem_core::store::{Namespace, StoreError};

use crate::{
    RedisBuilder, RedisCache, RedisLocks, RedisStore, Source,
    keys::{KeySpace, Kind},
    programs::Programs,
    transport::Transport,
};

/// A checked connection to a Redis deployment, for one application.
///
/// Its clones and the adapters that it hands out share it. It runs on the Tokio runtime that
/// connected it, and closes when the last of them is dropped.
#[derive(Clone)]
pub struct Redis {
    pub(crate) transport: Arc<Transport>,
    pub(crate) space: KeySpace,
}

impl Redis {
    /// Connects with the options that `source` states, and the defaults for the rest.
    ///
    /// It fails as [`RedisBuilder::connect`] does.
    pub async fn connect(
        source: impl Into<Source>,
        namespace: Namespace,
    ) -> Result<Self, StoreError> {
        Self::builder(source, namespace).connect().await
    }

    /// Starts on a connection with options. `namespace` names the application.
    pub fn builder(source: impl Into<Source>, namespace: Namespace) -> RedisBuilder {
        RedisBuilder::new(source.into(), namespace)
    }

    /// The store for a [`Guard`](idem_core::Guard).
    pub fn store(&self) -> RedisStore {
        RedisStore { redis: self.clone(), keys: self.space.keys(Kind::Record) }
    }

    /// The provider for [locks](idem_core::lock).
    pub fn locks(&self) -> RedisLocks {
        let (locks, fences) = (self.space.keys(Kind::Lock), self.space.keys(Kind::Fence));
        RedisLocks { redis: self.clone(), locks, fences }
    }

    /// The provider for [cache](idem_core::cache) regions.
    pub fn cache(&self) -> RedisCache {
        RedisCache { redis: self.clone(), keys: self.space.keys(Kind::Cache) }
    }

    pub(crate) fn programs(&self) -> Programs<'_> {
        Programs(&self.transport)
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("space", &self.space).finish_non_exhaustive()
    }
}
