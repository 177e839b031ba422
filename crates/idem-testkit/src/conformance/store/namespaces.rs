//! Stores that share a backend keep to their own namespaces.

use std::collections::BTreeMap;

use idem_core::store::{Lifetime, Namespace};

use super::{
    Backend,
    probe::{Answer, BRIEF, LONG, Probe, Record, fresh_id, outlive},
};
use crate::conformance::fresh_namespace;

/// A store reports the namespace that it was made for.
pub async fn a_store_knows_its_namespace(backend: &Backend) {
    let namespace = fresh_namespace();
    assert_eq!(backend.open(namespace.clone()).await.raw.namespace(), &namespace);
}

/// One id names a separate record in each namespace, even when the revisions are equal.
pub async fn namespaces_share_no_records(backend: &Backend) {
    let (id, shared) = (fresh_id(), Record::new(LONG));
    let mut written = Vec::new();
    for store in neighbours(backend).await {
        store.assert_absent(id, "that another namespace wrote").await;
        let own = Record::new(LONG);
        let replaced = store.replace(id, shared.revision, &own).await;
        assert_eq!(replaced, Answer::Lost(None), "a replace of another namespace's record");
        let deleted = store.delete(id, shared.revision).await;
        assert_eq!(deleted, Answer::Lost(None), "a delete of another namespace's record");

        store.put(id, &shared).await;
        store.update(id, &shared, &own).await;
        store.remove(id, &own).await;
        let own = Record { revision: shared.revision, ..own };
        store.put(id, &own).await;
        written.push((store, own));
    }
    for (store, own) in written {
        store.assert_holds(id, &own).await;
    }
}

/// A listing has only its own namespace's records.
pub async fn a_listing_keeps_to_its_namespace(backend: &Backend) {
    let mut written = Vec::new();
    for store in neighbours(backend).await {
        written.push((store.create_many(2, Lifetime::Unresolved).await, store));
    }
    for (own, store) in written {
        store.assert_lists(100, &own).await;
    }
}

/// A purge removes nothing from another namespace, whether it is expired or live.
pub async fn a_purge_keeps_to_its_namespace(backend: &Backend) {
    let mut stores = neighbours(backend).await;
    let other = stores.pop().expect("there are several neighbours");
    let expired = other.create_many(3, Lifetime::Expires(BRIEF)).await;
    let namesakes: BTreeMap<_, _> = expired.into_keys().map(|id| (id, Record::new(LONG))).collect();
    for store in &stores {
        for (id, record) in &namesakes {
            store.put(*id, record).await;
        }
    }
    outlive(BRIEF).await;
    for store in &stores {
        assert_eq!(store.purge(100).await, 0, "a purge where only another namespace has expired");
    }
    other.purge(100).await;
    for store in &stores {
        store.assert_holds_all(&namesakes).await;
    }
}

/// Stores whose names a careless match confuses: by a cut, a prefix, or `_` or `.` as a wildcard.
async fn neighbours(backend: &Backend) -> Vec<Probe> {
    let base = fresh_namespace();
    let almost_longest = format!("{base:x<width$}", width = Namespace::MAX_LEN - 1);
    let longest = ["a", "b"].map(|last| format!("{almost_longest}{last}"));
    let similar = ["", "_a", ".a", "-a"].map(|suffix| format!("{base}{suffix}"));
    let mut stores = Vec::new();
    for name in longest.iter().chain(&similar) {
        stores.push(backend.open(name.parse().expect("the name is valid")).await);
    }
    stores
}
