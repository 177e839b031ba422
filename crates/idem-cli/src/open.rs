//! From a URL's scheme to a store.

use std::sync::Arc;

use idem_core::{
    memory::MemoryStore,
    store::{Namespace, Store, StoreError},
};
use idem_sql::{MySqlStore, PgStore, SqliteStore};

/// Why a store could not be opened. No message holds the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The URL names no store.
    #[error(
        "the store's URL must be `memory` or start with `sqlite://`, `redis://`, `postgres://` or `mysql://`"
    )]
    UnknownScheme,
    /// The store could not be reached, or is not safe to use.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Opens the store at `url`, ready for a guard.
pub async fn open(url: &str, namespace: Namespace) -> Result<Arc<dyn Store>, OpenError> {
    let url = url.trim();
    let scheme = url.split_once(':').map_or(url, |(scheme, _)| scheme);
    match scheme.to_ascii_lowercase().as_str() {
        "memory" => Ok(Arc::new(MemoryStore::builder().namespace(namespace).build())),
        // The adapter reads the rest of the scheme: `rediss`, `redis+sentinel`, `redis+cluster`.
        scheme if scheme.starts_with("redis") || scheme.starts_with("valkey") => {
            Ok(Arc::new(idem_redis::RedisStore::connect(url, namespace).await?))
        }
        "sqlite" => Ok(Arc::new(SqliteStore::connect(url, namespace).await?)),
        "postgres" | "postgresql" => Ok(Arc::new(PgStore::connect(url, namespace).await?)),
        "mysql" | "mariadb" => Ok(Arc::new(MySqlStore::connect(url, namespace).await?)),
        _ => Err(OpenError::UnknownScheme),
    }
}
