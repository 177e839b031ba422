//! The age of an unresolved record, by which every lease is judged.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use idem_core::store::{Lifetime, RecordId, Stored};

use super::{
    Backend,
    probe::{BRIEF, LASTING, Probe, Record, fresh_id},
};
use crate::conformance::SLACK;

/// Long enough that an age which missed it is out of bounds.
const PAUSE: Duration = Duration::from_millis(250);

/// The age is the time since the insert, wherever the record is returned. Reads and losing
/// writes don't restart it.
pub async fn age_grows_with_time(backend: &Backend) {
    let store = backend.fresh().await;
    let (id, record) = (fresh_id(), Record::new(Lifetime::Unresolved));
    let ((), written) = timed(store.put(id, &record)).await;
    for _ in 0..3 {
        assert_age_everywhere(&store, id, &record, &written).await;
        tokio::time::sleep(PAUSE).await;
    }
}

/// A replace restarts the age, also when it writes the same bytes, as a lease's renewal does.
pub async fn age_restarts_at_each_write(backend: &Backend) {
    let store = backend.fresh().await;
    for before in LASTING {
        let (id, first) = store.create(before).await;
        tokio::time::sleep(PAUSE).await;
        let second = Record::holding(first.bytes.clone(), Lifetime::Unresolved);
        let ((), written) = timed(store.update(id, &first, &second)).await;
        assert_age_everywhere(&store, id, &second, &written).await;
    }

    let (id, _) = store.create(Lifetime::Expires(BRIEF)).await;
    tokio::time::sleep(BRIEF + PAUSE).await;
    let successor = Record::new(Lifetime::Unresolved);
    let ((), written) = timed(store.put(id, &successor)).await;
    assert_age_everywhere(&store, id, &successor, &written).await;
}

async fn assert_age_everywhere(
    store: &Probe,
    id: RecordId,
    record: &Record,
    written: &Range<Instant>,
) {
    let check = |source: &str, seen: Option<Stored>, read: Range<Instant>| {
        record.assert_is(seen.as_ref(), source);
        // The store read its clock once during the write and once during the read.
        let least = (read.start - written.end).saturating_sub(SLACK);
        let most = read.end - written.start + SLACK;
        let age = seen.and_then(|seen| seen.age).unwrap_or_default();
        assert!(
            (least..=most).contains(&age),
            "{source} gave an age of {age:?}, which should be between {least:?} and {most:?}",
        );
    };
    let other = Record::new(Lifetime::Unresolved);

    let (seen, read) = timed(store.get(id)).await;
    check("get", seen, read);
    let (answer, read) = timed(store.insert(id, &other)).await;
    check("a second insert", answer.lost("a second insert"), read);
    let (answer, read) = timed(store.replace(id, other.revision, &other)).await;
    check("a stale replace", answer.lost("a stale replace"), read);
    let (answer, read) = timed(store.delete(id, other.revision)).await;
    check("a stale delete", answer.lost("a stale delete"), read);
    let (mut listed, read) = timed(store.list(100)).await;
    check("the listing", listed.remove(&id), read);
}

async fn timed<T>(call: impl Future<Output = T>) -> (T, Range<Instant>) {
    let start = Instant::now();
    (call.await, start..Instant::now())
}
