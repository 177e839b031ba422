//! Tests of the test tools.

mod clock;
mod faulty;
mod flawed;
mod planted;

use idem_core::{memory::MemoryStore, store::Namespace};

fn memory(namespace: Namespace) -> MemoryStore {
    MemoryStore::builder().namespace(namespace).build()
}

idem_testkit::store_conformance!(memory_store, async |namespace| memory(namespace));
