//! Record bytes, read by a guard. The checksum is made valid, so the fuzzer gets past it.
#![no_main]

use std::future::ready;

use idem_core::{
    Ending, Fingerprint, Guard,
    memory::MemoryStore,
    reconcile::{Snapshot, Unresolved},
    store::{Entry, Lifetime, Revision, Store},
};
use serde_json::Value;
use twox_hash::XxHash3_64;

const RELEASED: u8 = 4;

libfuzzer_sys::fuzz_target!(|body: &[u8]| idem_fuzz::block_on(check(body)));

async fn check(body: &[u8]) {
    let store = MemoryStore::new();
    let guard = Guard::builder(store.clone())
        .reconciler("a", |_: Unresolved| ready(Ok(Ending::Unknown)))
        .build();
    let operation = guard.operation("a");
    let id = operation.record_id("scope", "key").unwrap();
    let bytes = [&[1], &XxHash3_64::oneshot(body).to_be_bytes()[4..], body].concat();
    let entry = Entry { revision: Revision(1), bytes: &bytes, lifetime: Lifetime::Unresolved };
    _ = store.insert(&id, entry).await.unwrap();

    let mut has_run = false;
    let call = operation.call_fingerprinted("scope", "key", Fingerprint::from_digest([0; 32]));
    _ = call
        .run(|_| {
            has_run = true;
            ready(Ok(Value::Null))
        })
        .await;
    assert!(!has_run || body[0] == RELEASED);

    match guard.inspect(&id).await {
        Ok(Some(Snapshot::Finished(replay))) => _ = replay.decode::<Value, Value>(),
        Ok(Some(Snapshot::Unresolved(record))) => {
            _ = guard.resolve(&record, Ending::NotExecuted).await;
        }
        Ok(None) => panic!("the record is gone"),
        Ok(Some(Snapshot::Released(_))) | Err(_) => {}
    }
}
