use std::{assert_matches, num::NonZeroUsize};

use futures_util::FutureExt;
use idem_core::{
    memory::MemoryStore,
    store::{Entry, Inserted, Lifetime, RecordId, Replaced, Revision, Store, StoreErrorKind},
};
use idem_testkit::{Fault, FaultyStore, Method};

const ID: RecordId = RecordId::from_bytes([7; 32]);

type Faulty = FaultyStore<MemoryStore>;

fn entry(revision: u64) -> Entry<'static> {
    Entry { revision: Revision(revision), bytes: b"record", lifetime: Lifetime::Unresolved }
}

fn with_next_insert(fault: Fault) -> Faulty {
    let store = FaultyStore::new(MemoryStore::new());
    store.inject(Method::Insert, fault, 1);
    store
}

async fn stored_revision(store: &Faulty) -> Option<u64> {
    store.inner().get(&ID).await.unwrap().map(|stored| stored.revision.0)
}

/// Calls `method` once, and returns the kind of its error.
async fn call(store: &Faulty, method: Method) -> Option<StoreErrorKind> {
    let error = match method {
        Method::Insert => store.insert(&ID, entry(1)).await.err(),
        Method::Replace => store.replace(&ID, Revision(1), entry(2)).await.err(),
        Method::Get => store.get(&ID).await.err(),
        Method::Delete => store.delete(&ID, Revision(2)).await.err(),
        Method::Unresolved => store.unresolved(None, NonZeroUsize::MIN).await.err(),
        Method::Purge => store.purge(NonZeroUsize::MIN).await.err(),
    };
    error.map(|error| error.kind())
}

#[tokio::test]
async fn a_failed_call_has_the_chosen_kind_and_does_not_apply() {
    let store = with_next_insert(Fault::Fail(StoreErrorKind::Full));
    assert_eq!(call(&store, Method::Insert).await, Some(StoreErrorKind::Full));
    assert_eq!(stored_revision(&store).await, None);
}

#[tokio::test]
async fn a_call_whose_reply_is_lost_applies() {
    let store = with_next_insert(Fault::LoseReply);
    assert_eq!(call(&store, Method::Insert).await, Some(StoreErrorKind::Interrupted));
    assert_eq!(stored_revision(&store).await, Some(1));
}

#[tokio::test]
async fn a_hung_call_outlasts_healing_and_applies_only_if_told_to() {
    for (fault, stored) in [(Fault::Hang, None), (Fault::ApplyThenHang, Some(1))] {
        let store = with_next_insert(fault);
        let mut insert = store.insert(&ID, entry(1));
        assert!((&mut insert).now_or_never().is_none());
        store.heal();
        assert!(insert.now_or_never().is_none());
        assert_eq!(stored_revision(&store).await, stored);
    }
}

#[tokio::test]
async fn a_stalled_call_goes_on_after_healing() {
    let store = with_next_insert(Fault::Stall);
    let theirs = store.clone();
    let insert = tokio::spawn(async move { theirs.insert(&ID, entry(1)).await });
    store.wait_for_calls(Method::Insert, 1).await;
    assert_eq!(stored_revision(&store).await, None);

    store.heal();
    assert_eq!(insert.await.unwrap().unwrap(), Inserted::Applied);
}

#[tokio::test]
async fn a_call_applied_twice_finds_its_first_copy() {
    let store = FaultyStore::new(MemoryStore::new());
    store.outage(Fault::ApplyTwice);
    let inserted = store.insert(&ID, entry(1)).await.unwrap();
    assert_matches!(inserted, Inserted::Exists(found) if found.revision == Revision(1));
    let replaced = store.replace(&ID, Revision(1), entry(2)).await.unwrap();
    assert_matches!(replaced, Replaced::Changed(found) if found.revision == Revision(2));
    assert_eq!(store.delete(&ID, Revision(2)).await.unwrap(), Replaced::Absent);
    assert_eq!(store.total_calls(), 3);
}

#[tokio::test]
async fn held_writes_arrive_on_demand_and_in_order() {
    let store = FaultyStore::new(MemoryStore::new());
    store.outage(Fault::HoldBack);
    for method in [Method::Insert, Method::Get, Method::Replace, Method::Insert] {
        assert_eq!(call(&store, method).await, Some(StoreErrorKind::Interrupted));
    }
    store.heal();
    assert_eq!(stored_revision(&store).await, None);

    assert_eq!(store.deliver_held().await.unwrap(), 2);
    let stored = store.get(&ID).await.unwrap().unwrap();
    assert_eq!((stored.revision, &stored.bytes[..]), (Revision(2), &b"record"[..]));
    assert!(stored.age.is_some());
    assert!(store.take_held().is_empty());
}

#[tokio::test]
async fn taken_writes_arrive_in_any_order_and_more_than_once() {
    let store = FaultyStore::new(MemoryStore::new());
    store.outage(Fault::HoldBack);
    for method in [Method::Insert, Method::Replace, Method::Delete] {
        call(&store, method).await;
    }
    let held = store.take_held();
    let steps = [(2, false, None), (0, true, Some(1)), (1, true, Some(2)), (2, true, None)];
    for (index, applies, revision) in steps {
        assert_eq!(held[index].deliver().await.unwrap(), applies);
        assert_eq!(stored_revision(&store).await, revision);
    }
}

#[tokio::test]
async fn queued_faults_come_first_and_the_standing_one_lasts_until_healed() {
    use StoreErrorKind::{Corrupt, Full, Unavailable};
    let store = FaultyStore::new(MemoryStore::new());
    store.inject_until_healed(Method::Get, Fault::Fail(Unavailable));
    store.inject(Method::Get, Fault::Pass, 1);
    store.inject(Method::Get, Fault::Fail(Corrupt), 0);
    store.clone().inject(Method::Get, Fault::Fail(Full), 2);
    for expected in [None, Some(Full), Some(Full), Some(Unavailable), Some(Unavailable)] {
        assert_eq!(call(&store, Method::Get).await, expected);
    }

    store.inject(Method::Get, Fault::Fail(Full), 1);
    store.heal();
    assert_eq!(call(&store, Method::Get).await, None);
    assert_eq!(store.calls(Method::Get), 6);
}

#[tokio::test]
async fn each_method_has_its_own_faults_and_its_own_count() {
    let store = FaultyStore::new(MemoryStore::new());
    for faulted in Method::ALL {
        store.inject_until_healed(faulted, Fault::LoseReply);
        for (earlier, method) in Method::ALL.into_iter().enumerate() {
            assert_eq!((store.calls(method), store.total_calls()), (0, earlier));
            assert_eq!(call(&store, method).await.is_some(), method == faulted);
            assert_eq!(store.calls(method), 1);
        }
        store.heal();
        store.reset_calls();
    }
}
