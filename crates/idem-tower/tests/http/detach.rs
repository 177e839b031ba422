//! A handler finishes whatever becomes of its caller.

use std::time::Duration;

use axum::extract::Request;
use idem_core::{Guard, Settings, memory::MemoryStore};
use idem_testkit::{FakeClock, Fault, Method};

use crate::rig::{Rig, Wire, assert_waits, post, soon, until};

#[tokio::test]
async fn a_handler_finishes_and_is_recorded_after_its_client_left() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer(), |request: Request| async { request.into_body() });
        let first = client.spawn(post("k").body("read after the client left").held());
        rig.until_runs(1).await;
        first.abort();
        rig.until_callers(0).await;

        let retry = || client.send(post("k").body("read after the client left"));
        retry().await.assert_refused(409, "KEY_CONFLICT");
        assert_waits(rig.drain()).await;
        rig.release();
        rig.drain().await;

        let retry = retry().await;
        assert_eq!((retry.is_replay(), rig.runs()), (true, 1));
        assert_eq!(retry.body, "read after the client left");
    }
}

#[tokio::test]
async fn a_client_that_leaves_during_the_claim_strands_no_key() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        client.send(post("the guard checks its secret once")).await;
        rig.store.reset_calls();
        rig.store.inject(Method::Insert, Fault::ApplyThenHang, 1);
        let first = client.spawn(post("k"));
        soon(rig.store.wait_for_calls(Method::Insert, 1)).await;
        first.abort();
        rig.until_callers(0).await;
        rig.drain().await;

        client.send(post("k")).await.assert_fresh(201);
        assert_eq!(rig.runs(), 2);
    }
}

#[tokio::test]
async fn a_client_that_leaves_during_the_save_loses_no_response() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        rig.store.inject(Method::Replace, Fault::Stall, 1);
        let first = client.spawn(post("k"));
        soon(rig.store.wait_for_calls(Method::Replace, 1)).await;
        first.abort();
        rig.until_callers(0).await;
        rig.store.heal();
        rig.drain().await;

        assert!(client.send(post("k")).await.is_replay());
        assert_eq!(rig.runs(), 1);
    }
}

#[tokio::test]
async fn a_detached_handler_keeps_its_lease() {
    let clock = FakeClock::new();
    let store = MemoryStore::builder_on(clock.clone()).build();
    let rig = Rig::build(store, |store| Guard::builder_on(store, clock.clone()));
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    let first = client.spawn(post("k").held());
    rig.until_runs(1).await;
    first.abort();
    rig.until_callers(0).await;

    for renewals in 1..=9 {
        clock.advance(Duration::from_secs(10));
        until(|| rig.store.calls(Method::Replace) == renewals).await;
    }
    client.send(post("k")).await.assert_refused(409, "KEY_CONFLICT");
}

#[tokio::test]
async fn detached_work_is_bounded_while_replays_go_on() {
    for wire in Wire::sockets() {
        let rig = Rig::with(Settings::builder().max_in_flight(3));
        let client = rig.serve_receipts(wire, rig.layer());
        let done = client.send(post("done")).await;
        let held = ["a", "b", "c"].map(|key| client.spawn(post(key).held()));
        rig.until_runs(4).await;
        for task in held {
            task.abort();
        }
        rig.until_callers(0).await;

        client.send(post("new")).await.assert_refused(503, "OVERLOADED");
        client.send(post("done")).await.assert_replays(&done);
        rig.release();
        rig.drain().await;
        client.send(post("new")).await.assert_fresh(201);
    }
}
