//! Adapters that keep everything in this process.
//!
//! They need no server, which suits tests and single-process tools. A restart forgets every
//! record, and a retry that arrives afterwards runs again: use a durable store for money.
//!
//! ```
//! use idem_core::{Guard, memory::MemoryStore};
//!
//! let guard = Guard::new(MemoryStore::new());
//! ```
//!
//! Set limits, and keep a clone to watch the store:
//!
//! ```
//! use idem_core::{Guard, memory::MemoryStore};
//!
//! let store = MemoryStore::builder().max_records(100_000).max_bytes(64 << 20).build();
//! let guard = Guard::new(store.clone());
//!
//! assert_eq!(store.cleanup(), 0);
//! assert!(store.is_empty());
//! ```

mod cache;
mod locks;
mod store;

pub use self::{
    cache::MemoryCache,
    locks::MemoryLocks,
    store::{MemoryStore, MemoryStoreBuilder},
};
