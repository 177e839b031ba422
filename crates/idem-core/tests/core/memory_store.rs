//! What the memory store adds to the port: counts, cleanup and limits.

use std::future::ready;

use idem_core::{
    Error, Guard, Operation, Outcome,
    memory::{MemoryStore, MemoryStoreBuilder},
    store::StoreErrorKind,
};
use idem_testkit::FakeClock;

use crate::rig::*;

fn open(
    limits: impl FnOnce(MemoryStoreBuilder) -> MemoryStoreBuilder,
) -> (FakeClock, MemoryStore, Operation) {
    let clock = FakeClock::with_seed(1);
    let store = limits(MemoryStore::builder_on(clock.clone())).build();
    let operation = Guard::builder_on(store.clone(), clock.clone()).build().operation("put");
    (clock, store, operation)
}

async fn put(operation: &Operation, key: u32, len: usize) -> Result<Outcome<String>, Error> {
    operation.call(SCOPE, key.to_be_bytes(), &()).run(|_| ready(Ok("x".repeat(len)))).await
}

fn is_full(answer: &Result<Outcome<String>, Error>) -> bool {
    matches!(answer, Err(Error::Store(error)) if error.kind() == StoreErrorKind::Full)
}

#[tokio::test]
async fn cleanup_removes_what_has_expired_and_nothing_else() {
    let (clock, store, operation) = open(|store| store);
    assert!(store.is_empty());
    for key in 0..10 {
        executed(put(&operation, key, 1).await);
    }
    let _open = operation.call(SCOPE, KEY, &()).claim().await.unwrap();
    assert_eq!((store.cleanup(), store.len()), (0, 11));

    clock.advance(RETENTION);
    assert_eq!((store.cleanup(), store.len()), (10, 1));
}

#[tokio::test]
async fn new_records_clear_expired_ones_away() {
    let (clock, store, operation) = open(|store| store);
    for key in 0..5000 {
        executed(put(&operation, key, 1).await);
        clock.advance(RETENTION / 100);
    }
    assert!((99..300).contains(&store.len()), "{}", store.len());
}

#[tokio::test]
async fn a_full_store_refuses_new_keys_and_evicts_nothing() {
    let (clock, store, operation) = open(|store| store.max_records(2));
    executed(put(&operation, 1, 1).await);
    executed(put(&operation, 2, 1).await);
    assert!(is_full(&put(&operation, 3, 1).await));
    replayed(put(&operation, 1, 1).await);
    replayed(put(&operation, 2, 1).await);
    assert_eq!(store.len(), 2);

    clock.advance(RETENTION);
    executed(put(&operation, 3, 1).await);
    executed(put(&operation, 4, 1).await);
}

#[tokio::test]
async fn work_that_began_saves_its_result_past_the_byte_limit() {
    let (clock, _, operation) = open(|store| store.max_bytes(1000));
    assert!(put(&operation, 1, 5000).await.unwrap().is_recorded());
    assert!(is_full(&put(&operation, 2, 1).await));
    assert_eq!(replayed(put(&operation, 1, 0).await).len(), 5000);

    clock.advance(RETENTION);
    executed(put(&operation, 2, 1).await);
}
