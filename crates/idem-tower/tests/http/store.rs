//! A store that fails, or holds what this release cannot read.

use std::time::Duration;

use http::StatusCode;
use idem_core::{
    Ending, Payload, Settings,
    store::{Entry, Lifetime, Revision, Store, StoreErrorKind},
};
use idem_testkit::{Fault, Method};
use idem_tower::{Mark, StoredResponse};

use crate::rig::{Draft, Rig, Wire, assert_waits, post, soon};

const DOWN: Fault = Fault::Fail(StoreErrorKind::Unavailable);

#[tokio::test]
async fn with_the_store_down_or_slow_nothing_runs_and_no_key_is_stranded() {
    for fault in [DOWN, Fault::LoseReply, Fault::ApplyThenHang] {
        let rig = Rig::with(Settings::builder().store_timeout(Duration::from_millis(20)));
        let client = rig.serve_receipts(Wire::AxumHttp1, rig.layer());
        client.send(post("the guard checks its secret once")).await;
        rig.store.outage(fault);
        client.send(post("k")).await.assert_refused(503, "STORE_ERROR");
        assert_eq!(rig.runs(), 1);
        client.send(Draft::keyless()).await.assert_fresh(201);

        rig.store.heal();
        rig.drain().await;
        client.send(post("k")).await.assert_fresh(201);
    }
}

#[tokio::test]
async fn a_response_waits_for_its_record() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        rig.store.inject(Method::Replace, Fault::Stall, 1);
        let mut first = client.spawn(post("k"));
        soon(rig.store.wait_for_calls(Method::Replace, 1)).await;
        assert_waits(&mut first).await;
        rig.store.heal();
        assert_eq!(first.await.unwrap().header("idempotent-recorded"), None);
    }
}

#[tokio::test]
async fn a_response_that_cannot_be_saved_yet_says_so_and_is_saved_later() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::AxumHttp1, rig.layer());
    rig.store.inject_until_healed(Method::Replace, DOWN);
    let first = client.send(post("k")).await;
    assert_eq!((first.status, first.header("idempotent-recorded")), (201, Some("false")));
    client.send(post("k")).await.assert_refused(409, "KEY_CONFLICT");

    rig.store.heal();
    rig.drain().await;
    let retry = client.send(post("k")).await;
    retry.assert_replays(&first);
    assert_eq!(retry.header("idempotent-recorded"), None);
}

#[tokio::test]
async fn a_corrupt_or_newer_record_is_refused_and_never_absent() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    let first = client.send(post("k")).await;
    let id = rig.record_id("k");
    let good = rig.store.get(&id).await.unwrap().unwrap().bytes.to_vec();
    let plant = async |bytes: &[u8]| {
        let found = rig.store.get(&id).await.unwrap().unwrap().revision;
        let entry = Entry { revision: Revision(!found.0), bytes, lifetime: Lifetime::Kept };
        _ = rig.store.replace(&id, found, entry).await.unwrap();
    };

    for at in 0..good.len() {
        // The first byte is the format, so this also makes a record from a newer release.
        let mut changed = good.clone();
        changed[at] = changed[at].wrapping_add(1);
        for bytes in [&changed, &good[..at]] {
            plant(bytes).await;
            client.send(post("k")).await.assert_refused(500, "RECORD_UNREADABLE");
        }
    }
    assert_eq!(rig.runs(), 1);
    client.send(post("other")).await.assert_fresh(201);
    plant(&good).await;
    client.send(post("k")).await.assert_replays(&first);
}

#[tokio::test]
async fn a_sound_record_that_holds_no_known_response_is_refused() {
    let response = StoredResponse::new(StatusCode::OK, "").to_payload().into_raw().unwrap();
    let payloads = [
        Payload::raw([&[2], &response[1..]].concat()),
        Payload::raw(response.slice(..response.len() - 1)),
        Payload::encode(&"a function's result").unwrap(),
    ];
    for payload in payloads {
        let rig = Rig::new();
        let client = rig.serve(Wire::Direct, rig.layer(), |_| async { (Mark::Unknown, "") });
        client.send(post("k")).await;
        let record = rig.guard.unresolved().next().await.unwrap().unwrap();
        rig.guard.resolve(&record, Ending::Succeeded(payload)).await.unwrap();
        client.send(post("k")).await.assert_refused(500, "RECORD_UNREADABLE");
        assert_eq!(rig.runs(), 1);
    }
}
