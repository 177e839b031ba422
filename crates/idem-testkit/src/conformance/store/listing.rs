//! Paging through unresolved records.

use std::collections::BTreeMap;

use idem_core::store::{Lifetime, Page};

use super::{
    Backend,
    probe::{BRIEF, LONG, Record, outlive},
};

/// The listing has no record that is expiring, expired, kept or deleted.
pub async fn only_unresolved_records_are_listed(backend: &Backend) {
    let store = backend.fresh().await;
    store.assert_lists(100, &BTreeMap::new()).await;

    let mut records = BTreeMap::new();
    for lifetime in [Lifetime::Unresolved, LONG, Lifetime::Expires(BRIEF), Lifetime::Kept] {
        records.extend(store.create_many(3, lifetime).await);
    }
    let (id, deleted) = store.create(Lifetime::Unresolved).await;
    store.remove(id, &deleted).await;
    outlive(BRIEF).await;
    store.assert_lists(100, &records).await;
}

/// Paging ends, and finds every unresolved record, at any page size.
pub async fn paging_finds_every_unresolved_record(backend: &Backend) {
    let store = backend.fresh().await;
    let mut records = store.create_many(30, Lifetime::Unresolved).await;
    records.extend(store.create_many(30, LONG).await);
    for limit in [1, 7, 29, 30, 31, usize::MAX] {
        store.assert_lists(limit, &records).await;
    }
}

/// Paging skips nothing while records that it has passed are resolved or deleted, others are
/// renewed, and new ones arrive. A cursor that counts rows fails this.
pub async fn paging_skips_nothing_while_records_change(backend: &Backend) {
    let store = backend.fresh().await;
    let mut unseen = store.create_many(60, Lifetime::Unresolved).await;
    let sweep = async |page: &Page| {
        let seen: Vec<_> =
            page.records.iter().filter_map(|(id, _)| unseen.remove_entry(id)).collect();
        for (index, (id, record)) in seen.iter().enumerate() {
            if index.is_multiple_of(2) {
                store.update(*id, record, &Record::new(LONG)).await;
            } else {
                store.remove(*id, record).await;
            }
        }
        // Changes follow progress, so that they end however many pages there are.
        if !seen.is_empty() {
            store.create(Lifetime::Unresolved).await;
            for (id, record) in unseen.iter_mut().take(2) {
                let renewed = Record::new(Lifetime::Unresolved);
                store.update(*id, record, &renewed).await;
                *record = renewed;
            }
        }
    };
    store.list_with(7, sweep).await;
    assert!(unseen.is_empty(), "paging skipped {} records that stayed unresolved", unseen.len());
}
