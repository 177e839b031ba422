//! idem's store, locks and cache on Redis 7.0+ and Valkey: standalone, Sentinel and Cluster.
//!
//! Calls share one connection to each primary, and those that are ready together share a round
//! trip. A lost connection, a restart, a failover and a moved slot heal by themselves.
//!
//! A server that forgets a record runs its work again. So connecting refuses a server that may
//! evict keys or has no append-only file, unless you state another [`Durability`].
//!
//! ```no_run
//! use idem_core::Guard;
//! use idem_redis::RedisStore;
//!
//! # async fn example() -> Result<(), idem_core::BoxError> {
//! let store = RedisStore::connect("redis://127.0.0.1:6379", "payments".parse()?).await?;
//! let charge = Guard::new(store).operation("charge");
//! # Ok(()) }
//! ```
//!
//! Behind Sentinel, with each claim and each result on a replica before it counts:
//!
//! ```no_run
//! use std::num::NonZeroU8;
//! use idem_core::Guard;
//! use idem_redis::{Durability, Redis};
//!
//! # async fn example() -> Result<(), idem_core::BoxError> {
//! let url = "redis+sentinel://app:secret@s1:26379,s2:26379,s3:26379/main";
//! let redis = Redis::builder(url, "payments".parse()?)
//!     .environment("production".parse()?)
//!     .durability(Durability::Wait(NonZeroU8::MIN))
//!     .connect()
//!     .await?;
//! let guard = Guard::new(redis.store());
//! # Ok(()) }
//! ```
//!
//! [`Source`] describes the URLs. A URL can state every option of the [`RedisBuilder`].
#![cfg_attr(docsrs, feature(doc_cfg))]

mod cache;
mod config;
mod durability;
mod fault;
mod handle;
mod keys;
mod locks;
mod programs;
mod store;
mod transport;

pub use self::{
    cache::RedisCache,
    config::{RedisBuilder, Source},
    durability::Durability,
    handle::Redis,
    locks::RedisLocks,
    store::RedisStore,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
