//! A caller may drop a call at any point.

use std::{collections::BTreeMap, num::NonZeroUsize};

use idem_core::store::Lifetime;

use super::{
    Backend,
    probe::{Answer, BRIEF, LONG, Record, fresh_id, outlive},
};
use crate::conformance::timing::{WAITS, drop_after};

/// A dropped write applies wholly or not at all, blocks no later write, and never undoes one.
pub async fn a_dropped_write_is_all_or_nothing(backend: &Backend) {
    let store = backend.fresh().await;
    let mut settled = BTreeMap::new();
    for waits in 1..=WAITS {
        let (dropped, rival) = (Record::new(Lifetime::Unresolved), Record::new(LONG));
        // The dropped write may still be on its way, so only a rival write can settle the id.
        let winner = |answer: Answer| {
            if answer == Answer::Applied {
                return rival.clone();
            }
            answer.assert_lost_to(&dropped, "a write after a dropped one");
            dropped.clone()
        };

        let id = fresh_id();
        drop_after(waits, store.raw.insert(&id, dropped.entry())).await;
        settled.insert(id, winner(store.insert(id, &rival).await));

        let (id, first) = store.create(Lifetime::Unresolved).await;
        drop_after(waits, store.raw.replace(&id, first.revision, dropped.entry())).await;
        settled.insert(id, winner(store.replace(id, first.revision, &rival).await));

        let (id, first) = store.create(Lifetime::Unresolved).await;
        drop_after(waits, store.raw.delete(&id, first.revision)).await;
        if let Answer::Lost(found) = store.replace(id, first.revision, &rival).await {
            assert_eq!(found, None, "a replace can lose only to the dropped delete");
            store.put(id, &rival).await;
        }
        settled.insert(id, rival);
    }
    // Time for what is still on its way to arrive.
    outlive(BRIEF).await;
    store.assert_holds_all(&settled).await;
    store.assert_lists(100, &settled).await;
}

/// The reply to a dropped read or purge never reaches the next caller.
pub async fn a_dropped_read_leaves_the_store_usable(backend: &Backend) {
    let store = backend.fresh().await;
    let (other, _) = store.create(Lifetime::Unresolved).await;
    let limit = NonZeroUsize::MIN.saturating_add(9);
    for waits in 1..=WAITS {
        let (id, record) = store.create(LONG).await;
        drop_after(waits, store.raw.get(&other)).await;
        store.assert_holds(id, &record).await;
        drop_after(waits, store.raw.unresolved(None, limit)).await;
        store.assert_holds(id, &record).await;
        drop_after(waits, store.raw.purge(limit)).await;
        store.remove(id, &record).await;
    }
}
