//! Handlers that leave no response to record: marks, errors and panics.

use axum::{body::Body, extract::Request, response::Response};
use http::StatusCode;
use idem_core::{Attempt, Guard, memory::MemoryStore, reconcile::Unresolved};
use idem_tower::{DEFAULT_OPERATION, Mark, StoredResponse};
use tower::{ServiceBuilder, ServiceExt};

use crate::rig::{Rig, Wire, channel, post};

#[tokio::test]
async fn not_executed_frees_the_key_and_each_retry_has_a_higher_fence() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer(), |request: Request| async move {
            let attempt = request.extensions().get::<Attempt>().unwrap();
            let body = format!("{} {}", attempt.fence(), attempt.derived_key("provider"));
            (StatusCode::SERVICE_UNAVAILABLE, Mark::NotExecuted, body)
        });
        let derived = rig.record_id("k").derived_key("provider");
        for (fence, body) in [(1, "same"), (2, "same"), (3, "other")] {
            let reply = client.send(post("k").body(body)).await;
            reply.assert_fresh(503);
            assert_eq!(reply.body, format!("{fence} {derived}"));
        }
    }
}

#[tokio::test]
async fn an_unknown_mark_reaches_its_caller_and_refuses_retries() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig
            .serve(wire, rig.layer(), |_| async { (StatusCode::BAD_GATEWAY, Mark::Unknown, "") });
        client.send(post("k")).await.assert_fresh(502);
        client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
        client.send(post("k").body("other")).await.assert_refused(422, "RESPONSE_MISMATCH");
        assert_eq!(rig.runs(), 1);
    }
}

#[tokio::test]
async fn a_classifier_marks_only_what_the_handler_did_not() {
    let rig = Rig::new();
    let layer = rig.layer().classify(|head| (head.status == 429).then_some(Mark::NotExecuted));
    let client = rig.serve(Wire::Direct, layer, |request: Request| async move {
        match request.uri().path() {
            "/plain" => (StatusCode::TOO_MANY_REQUESTS, None, ""),
            "/marked" => (StatusCode::TOO_MANY_REQUESTS, Some(Mark::Unknown), ""),
            _ => (StatusCode::OK, None, ""),
        }
    });
    let retry = async |path| {
        client.send(post(path).uri(path)).await;
        client.send(post(path).uri(path)).await
    };
    retry("/plain").await.assert_fresh(429);
    retry("/marked").await.assert_refused(500, "OUTCOME_UNKNOWN");
    assert!(retry("/ok").await.is_replay());
}

async fn panics(_: Request) {
    panic!("after charging");
}

#[tokio::test]
async fn a_panic_is_unknown_at_once() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer(), panics);
        for _ in 0..2 {
            let problem = client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
            assert_eq!(problem["record_id"], rig.record_id("k").to_string());
            assert!(!problem.to_string().contains("after charging"));
        }
        assert_eq!(rig.runs(), 1);
    }
}

#[tokio::test]
async fn an_inner_error_keeps_its_type_and_is_unknown() {
    #[derive(Debug, PartialEq)]
    struct Broke(u8);

    let service = ServiceBuilder::new()
        .layer(Rig::new().layer())
        .service_fn(|_| async { Err::<Response, _>(Broke(7)) });
    assert_eq!(service.clone().oneshot(post("k").0).await.unwrap_err(), Broke(7));
    let retry = service.oneshot(post("k").0).await.unwrap().map(Body::new);
    crate::rig::Reply::read(retry).await.unwrap().assert_refused(500, "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn a_body_that_fails_at_once_is_unknown() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer(), |_| async {
            let (writer, body) = channel();
            writer.abort("broke".into());
            body
        });
        client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
        client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
        assert_eq!(rig.runs(), 1);
    }
}

#[tokio::test]
async fn a_reconciler_sees_the_note_and_its_response_is_replayed() {
    let rig = Rig::build(MemoryStore::new(), |store| {
        Guard::builder(store).reconciler(DEFAULT_OPERATION, |record: Unresolved| async move {
            Ok(StoredResponse::new(StatusCode::CREATED, record.note).to_ending())
        })
    });
    let layer = rig.layer().note(|parts, body| format!("{} {}", parts.uri, body.len()));
    let client = rig.serve(Wire::Direct, layer, panics);
    let request = || post("k").uri("/orders/7").body("abc");
    client.send(request()).await.assert_refused(500, "OUTCOME_UNKNOWN");

    let retry = client.send(request()).await;
    assert_eq!((retry.status, retry.is_replay(), rig.runs()), (201, true, 1));
    assert_eq!(retry.body, "/orders/7 3");
}
