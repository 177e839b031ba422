//! Locks that expire.

mod provider;

pub use self::provider::{FencingToken, LockProvider, Owner};
