//! Lifetimes, and the purge of what has expired.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use idem_core::store::{Lifetime, RecordId, Revision};

use super::{
    Backend,
    probe::{Answer, BRIEF, LASTING, LONG, Probe, Record, outlive},
};
use crate::conformance::{SLACK, timing::watch_end};

/// Every method takes an expired record for absent, with no purge in between.
pub async fn an_expired_record_is_absent(backend: &Backend) {
    let store = backend.fresh().await;
    // Each call gets a record of its own, since the first to meet one may clear it away.
    let create = || store.create(Lifetime::Expires(BRIEF));
    let (read, _) = create().await;
    let (replaced, deleted) = (create().await, create().await);
    let ((stale_replaced, _), (stale_deleted, _)) = (create().await, create().await);
    let overwritten = store.create_many(LASTING.len(), Lifetime::Expires(BRIEF)).await;
    outlive(BRIEF).await;

    store.assert_absent(read, "once the lifetime is over").await;
    let stale = Revision(rand::random());
    for (id, expected) in [(replaced.0, replaced.1.revision), (stale_replaced, stale)] {
        let answer = store.replace(id, expected, &Record::new(LONG)).await;
        assert_eq!(answer, Answer::Lost(None), "a replace of an expired record");
        store.assert_absent(id, "after a replace of an expired record").await;
    }
    for (id, expected) in [(deleted.0, deleted.1.revision), (stale_deleted, stale)] {
        let answer = store.delete(id, expected).await;
        assert_eq!(answer, Answer::Lost(None), "a delete of an expired record");
    }
    let successors: BTreeMap<_, _> =
        overwritten.into_keys().zip(LASTING.map(Record::new)).collect();
    for (id, record) in &successors {
        assert_eq!(store.insert(*id, record).await, Answer::Applied, "an insert after expiry");
    }
    store.assert_holds_all(&successors).await;
    store.assert_lists(100, &successors).await;
}

/// A record lives as long as it was told to, and reading it adds nothing.
pub async fn a_record_lives_for_its_lifetime(backend: &Backend) {
    let store = backend.fresh().await;
    // The shortest, one that isn't whole milliseconds, and one that isn't whole seconds.
    let lifetimes = [1_000, 1_500, 1_400_000].map(Duration::from_micros);
    for lifetime in lifetimes {
        let sent = Instant::now();
        let (id, _) = store.create(Lifetime::Expires(lifetime)).await;
        watch_expire(&store, id, lifetime, sent).await;
    }
}

/// A replace gives a lasting record of any kind an end, counted from the replace.
pub async fn a_replace_can_shorten_the_lifetime(backend: &Backend) {
    let store = backend.fresh().await;
    let lifetime = BRIEF * 3;
    let shortened = LASTING.map(async |before| {
        let (id, first) = store.create(before).await;
        tokio::time::sleep(lifetime).await;
        let sent = Instant::now();
        store.update(id, &first, &Record::new(Lifetime::Expires(lifetime))).await;
        watch_expire(&store, id, lifetime, sent).await;
    });
    join_all(shortened).await;
}

/// A replace saves a record that was about to expire, from a purge too.
pub async fn a_replace_can_extend_the_lifetime(backend: &Backend) {
    let store = backend.fresh().await;
    for after in LASTING {
        let (second, mut lifetime) = (Record::new(after), BRIEF * 2);
        let id = loop {
            let sent = Instant::now();
            let (id, first) = store.create(Lifetime::Expires(lifetime)).await;
            let answer = store.replace(id, first.revision, &second).await;
            if answer == Answer::Applied {
                break id;
            }
            // A slow machine may let the record expire first. Then try with more time.
            let too_slow = answer == Answer::Lost(None) && sent.elapsed() + SLACK >= lifetime;
            assert!(too_slow, "a replace of a live record should apply: {answer:?}");
            lifetime *= 2;
        };
        outlive(lifetime).await;
        store.purge(100).await;
        store.assert_holds(id, &second).await;
    }
}

/// A replace moves a record between any two kinds of lifetime, and the listing follows.
pub async fn a_replace_can_change_the_kind_of_lifetime(backend: &Backend) {
    let store = backend.fresh().await;
    let mut records = BTreeMap::new();
    for before in LASTING {
        for after in LASTING.map(Record::new) {
            let (id, first) = store.create(before).await;
            store.update(id, &first, &after).await;
            records.insert(id, after);
        }
    }
    store.assert_holds_all(&records).await;
    store.assert_lists(100, &records).await;
}

/// A write that loses neither shortens nor extends the record's lifetime.
pub async fn a_losing_write_leaves_the_lifetime_alone(backend: &Backend) {
    let store = backend.fresh().await;
    let brief = Record::new(Lifetime::Expires(BRIEF));
    let mut lasting = BTreeMap::new();
    for lifetime in LASTING {
        let (id, record) = store.create(lifetime).await;
        store.insert(id, &brief).await.assert_lost_to(&record, "a second insert");
        store.replace(id, brief.revision, &brief).await.assert_lost_to(&record, "a stale replace");
        lasting.insert(id, record);
    }
    let (id, _) = store.create(Lifetime::Expires(BRIEF)).await;
    store.replace(id, brief.revision, &Record::new(Lifetime::Kept)).await.lost("a stale replace");
    outlive(BRIEF).await;
    store.assert_holds_all(&lasting).await;
    store.assert_absent(id, "once the lifetime is over").await;
}

/// Lifetimes up to [`Lifetime::MAX`] don't overflow, and don't pass for unresolved.
pub async fn the_longest_lifetime_is_accepted(backend: &Backend) {
    let store = backend.fresh().await;
    let mut records = BTreeMap::new();
    // The first two turn negative or zero in 32 bits.
    let lifetimes = [Duration::from_millis(1 << 31), Duration::from_millis(1 << 32), Lifetime::MAX];
    for lifetime in lifetimes.map(Lifetime::Expires) {
        records.extend([store.create(lifetime).await]);
        let ((id, first), second) =
            (store.create(Lifetime::Unresolved).await, Record::new(lifetime));
        store.update(id, &first, &second).await;
        records.insert(id, second);
    }
    outlive(BRIEF).await;
    store.purge(100).await;
    store.assert_holds_all(&records).await;
    store.assert_lists(100, &records).await;
}

/// A purge keeps to its limit, and counts no record twice. It may remove nothing.
pub async fn a_purge_keeps_to_its_limit(backend: &Backend) {
    let store = backend.fresh().await;
    assert_eq!(store.purge(10).await, 0, "a purge of an empty namespace");
    let expired = store.create_many(20, Lifetime::Expires(BRIEF)).await.len();
    outlive(BRIEF).await;
    let mut removed = 0;
    for limit in [1, 3, 7, usize::MAX, 100] {
        removed += store.purge(limit).await;
    }
    assert!(removed <= expired, "purges counted {removed} records, and only {expired} expired");
}

/// A purge removes no live, unresolved or kept record, also under an id that once expired.
pub async fn a_purge_removes_only_expired_records(backend: &Backend) {
    let store = backend.fresh().await;
    let expired = store.create_many(10, Lifetime::Expires(BRIEF)).await;
    let mut live = BTreeMap::new();
    for lifetime in LASTING {
        live.extend(store.create_many(3, lifetime).await);
    }
    outlive(BRIEF).await;
    for (id, record) in expired.into_keys().zip(LASTING.map(Record::new)) {
        store.put(id, &record).await;
        live.insert(id, record);
    }
    for _ in 0..3 {
        store.purge(100).await;
    }
    store.assert_holds_all(&live).await;
    store.assert_lists(100, &live).await;
}

/// Reads a record whose write was `sent` and has just been acknowledged, until it is gone.
async fn watch_expire(store: &Probe, id: RecordId, lifetime: Duration, sent: Instant) {
    watch_end(lifetime, sent, async || store.get(id).await.is_none()).await;
}
