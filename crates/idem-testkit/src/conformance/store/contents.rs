//! Ids and values are opaque bytes.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use idem_core::store::{Inserted, Lifetime, RecordId, StoreErrorKind};

use super::{
    Backend,
    probe::{LASTING, LONG, Probe, Record, fresh_id},
};

/// Ids that a text column would fold together, or a C string would cut short, stay apart.
pub async fn ids_are_compared_as_bytes(backend: &Backend) {
    let store = backend.fresh().await;
    let padded = |start: &[u8], padding: u8| {
        RecordId::from_bytes(std::array::from_fn(|at| start.get(at).copied().unwrap_or(padding)))
    };
    let mut ids = vec![padded(b"ID", b'x'), padded(b"id\0a", 0), padded(b"id\0b", 0)];
    for byte in [0, b' ', b'x', b'X', 0xfe, 0xff] {
        ids.extend([padded(b"", byte), padded(b"id", byte), padded(&[b'a'; 31], byte)]);
    }
    let records: BTreeMap<_, _> =
        ids.into_iter().map(|id| (id, Record::new(Lifetime::Unresolved))).collect();
    for (id, record) in &records {
        store.put(*id, record).await;
    }
    store.assert_holds_all(&records).await;
    store.assert_lists(4, &records).await;
    for (id, record) in &records {
        store.remove(*id, record).await;
    }
}

/// An empty value is a record, and not the lack of one.
pub async fn an_empty_value_is_a_record(backend: &Backend) {
    let store = backend.fresh().await;
    for lifetime in LASTING {
        round_trip(&store, &[], lifetime).await;
    }
}

/// Every byte comes back as it was written, at the start and end of a value too.
pub async fn binary_values_come_back_intact(backend: &Backend) {
    let store = backend.fresh().await;
    let every_byte: Vec<_> = (0..=u8::MAX).collect();
    let values: [&[u8]; 7] =
        [&every_byte, b"\0", b"\0a\0\0", b" a  ", b"\r\n\xff\xc3", b"007", br#"'"\x00%_"#];
    for value in values {
        for lifetime in LASTING {
            round_trip(&store, value, lifetime).await;
        }
    }
}

/// A value of 2 MiB comes back whole.
pub async fn large_values_come_back_intact(backend: &Backend) {
    let store = backend.fresh().await;
    // The period is prime, so a chunk that is lost or moved changes the value.
    let value: Vec<_> = (0..251).cycle().take(2 << 20).collect();
    for lifetime in [Lifetime::Unresolved, LONG] {
        round_trip(&store, &value, lifetime).await;
    }
}

/// Of a thousand inserts, each is either refused as `Full` or kept.
pub async fn no_record_is_dropped_to_make_room(backend: &Backend) {
    let store = backend.fresh().await;
    let mut accepted = Vec::new();
    for lifetime in LASTING.into_iter().cycle().take(50) {
        let batch = (0..20).map(|_| async {
            let (id, record) = (fresh_id(), Record::new(lifetime));
            match store.raw.insert(&id, record.entry()).await {
                Ok(Inserted::Applied) => Some((id, record)),
                Err(error) if error.kind() == StoreErrorKind::Full => None,
                other => panic!("an insert under a free id should apply or be Full: {other:?}"),
            }
        });
        accepted.extend(join_all(batch).await.into_iter().flatten());
    }
    assert!(!accepted.is_empty(), "the store refused every insert");
    for batch in accepted.chunks(20) {
        join_all(batch.iter().map(|(id, record)| store.assert_holds(*id, record))).await;
    }
}

/// Sends `value` in by both writes, and reads it back by every way out.
async fn round_trip(store: &Probe, value: &[u8], lifetime: Lifetime) {
    let (id, inserted) = (fresh_id(), Record::holding(value, lifetime));
    store.put(id, &inserted).await;
    store.assert_holds(id, &inserted).await;
    let other = Record::new(LONG);
    store.insert(id, &other).await.assert_lost_to(&inserted, "a second insert");
    store.update(id, &inserted, &other).await;

    let replaced = Record::holding(value, lifetime);
    store.update(id, &other, &replaced).await;
    store.replace(id, other.revision, &other).await.assert_lost_to(&replaced, "a stale replace");
    store.delete(id, other.revision).await.assert_lost_to(&replaced, "a stale delete");
    store.assert_lists(100, &BTreeMap::from([(id, replaced.clone())])).await;
    store.remove(id, &replaced).await;
}
