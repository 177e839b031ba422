//! Tests of the test tools.

mod clock;
mod faulty;
mod flawed;
mod planted;
mod providers;

use idem_core::{
    memory::{MemoryCache, MemoryLocks, MemoryStore},
    store::Namespace,
};

fn memory(namespace: Namespace) -> MemoryStore {
    MemoryStore::builder().namespace(namespace).build()
}

idem_testkit::store_conformance!(memory_store, async |namespace| memory(namespace));
idem_testkit::lock_conformance!(memory_locks, async |_| MemoryLocks::new());
idem_testkit::cache_conformance!(memory_cache, async |_| MemoryCache::new(16 << 20));
