//! Makes a retried operation take effect once.
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod identity;
pub mod memory;
pub mod runtime;
pub mod store;

pub use async_trait::async_trait;
pub use bytes::Bytes;

/// Any error, with its type erased and its sources kept.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
