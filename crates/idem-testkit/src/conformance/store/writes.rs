//! Inserts, replaces and deletes, one at a time.

use idem_core::store::{Lifetime, Revision};

use super::{
    Backend,
    probe::{Answer, LASTING, LONG, Record, fresh_id},
};

/// An id that was never written is absent, and neither a replace nor a delete creates it.
pub async fn an_unknown_id_is_absent(backend: &Backend) {
    let (store, id) = (backend.fresh().await, fresh_id());
    store.assert_absent(id, "under a new id").await;
    for expected in [Revision(0), Revision(rand::random())] {
        let replaced = store.replace(id, expected, &Record::new(LONG)).await;
        assert_eq!(replaced, Answer::Lost(None), "a replace of nothing");
        assert_eq!(store.delete(id, expected).await, Answer::Lost(None), "a delete of nothing");
    }
    store.assert_absent(id, "after writes that lost").await;
}

/// An insert applies once. A second one changes nothing and returns the first.
pub async fn an_insert_never_overwrites(backend: &Backend) {
    let store = backend.fresh().await;
    for lifetime in LASTING {
        let (id, first) = store.create(lifetime).await;
        store.assert_holds(id, &first).await;
        for second in LASTING.map(Record::new) {
            store.insert(id, &second).await.assert_lost_to(&first, "a second insert");
            store.assert_holds(id, &first).await;
        }
    }
}

/// A replace at the current revision applies, also when it writes the same bytes again.
pub async fn a_replace_at_the_current_revision_applies(backend: &Backend) {
    let store = backend.fresh().await;
    for lifetime in LASTING {
        let (id, first) = store.create(lifetime).await;
        let renewed = Record::holding(first.bytes.clone(), lifetime);
        store.update(id, &first, &renewed).await;
        store.assert_holds(id, &renewed).await;

        let shorter = Record::holding(*b"short", lifetime);
        store.update(id, &renewed, &shorter).await;
        store.assert_holds(id, &shorter).await;
    }
}

/// A delete at the current revision applies, and frees the id.
pub async fn a_delete_frees_the_id(backend: &Backend) {
    let store = backend.fresh().await;
    for lifetime in LASTING {
        let (id, first) = store.create(lifetime).await;
        store.remove(id, &first).await;
        store.assert_absent(id, "after a delete").await;
        let revived = store.replace(id, first.revision, &Record::new(lifetime)).await;
        assert_eq!(revived, Answer::Lost(None), "a replace of a deleted record");

        let second = Record::new(lifetime);
        store.put(id, &second).await;
        store.assert_holds(id, &second).await;
    }
}

/// A write at an earlier revision changes nothing, and returns the current record.
pub async fn a_stale_revision_loses(backend: &Backend) {
    let store = backend.fresh().await;
    for lifetime in LASTING {
        let (id, stale) = store.create(Lifetime::Unresolved).await;
        // With equal bytes, only the revision tells the two apart.
        let current = Record::holding(stale.bytes.clone(), lifetime);
        store.update(id, &stale, &current).await;

        let replaced = store.replace(id, stale.revision, &Record::new(LONG)).await;
        replaced.assert_lost_to(&current, "a stale replace");
        store.delete(id, stale.revision).await.assert_lost_to(&current, "a stale delete");
        store.assert_holds(id, &current).await;
    }
}

/// A write that is repeated finds its first copy, and reports it like any other record.
pub async fn a_repeated_write_finds_its_first_copy(backend: &Backend) {
    let store = backend.fresh().await;
    for lifetime in LASTING {
        let (id, first) = store.create(lifetime).await;
        store.insert(id, &first).await.assert_lost_to(&first, "a repeated insert");

        let second = Record::new(lifetime);
        store.update(id, &first, &second).await;
        let repeated = store.replace(id, first.revision, &second).await;
        repeated.assert_lost_to(&second, "a repeated replace");
        store.insert(id, &first).await.assert_lost_to(&second, "an insert repeated late");

        store.remove(id, &second).await;
        let repeated = store.delete(id, second.revision).await;
        assert_eq!(repeated, Answer::Lost(None), "a repeated delete");
    }
}

/// All 64 bits of a revision are kept and compared. A double or a signed column loses some.
pub async fn every_bit_of_a_revision_counts(backend: &Backend) {
    let store = backend.fresh().await;
    let edges = [0, 1, 1 << 32, (1 << 53) + 1, (1 << 63) - 1, 1 << 63, u64::MAX - 1, u64::MAX];
    for bits in edges {
        let id = fresh_id();
        let first = Record { revision: Revision(bits), ..Record::new(Lifetime::Unresolved) };
        store.put(id, &first).await;
        for near in [0, 31, 32, 63].map(|bit| Revision(bits ^ (1 << bit))) {
            let replaced = store.replace(id, near, &Record::new(LONG)).await;
            replaced.assert_lost_to(&first, "a replace that is one bit off");
            store.delete(id, near).await.assert_lost_to(&first, "a delete that is one bit off");
        }
        // Revisions have no order: half of these go down.
        let second = Record { revision: Revision(!bits), ..Record::new(LONG) };
        store.update(id, &first, &second).await;
        store.assert_holds(id, &second).await;
        store.remove(id, &second).await;
    }
}
