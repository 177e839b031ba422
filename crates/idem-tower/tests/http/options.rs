//! The options that no other module covers.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, response::Response};
use http::{HeaderName, Method};
use idem_core::{Guard, Settings, memory::MemoryStore, observe::Event};
use idem_testkit::FakeClock;
use serde_json::json;

use crate::rig::{Draft, Rig, Wire, channel, post};

#[tokio::test]
async fn a_route_can_require_a_key_of_guarded_methods() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer().require_key());
        let problem = client.send(Draft::keyless()).await.assert_refused(400, "KEY_MISSING");
        let expected = json!({
            "type": "about:blank",
            "title": "Bad Request",
            "status": 400,
            "detail": "This operation needs a key in the idempotency-key header.",
            "code": "IDEMPOTENCY.KEY_MISSING",
        });
        assert_eq!((problem, rig.runs()), (expected, 0));
        client.send(Draft::keyless().method(Method::GET)).await.assert_fresh(201);
    }
}

#[tokio::test]
async fn the_methods_and_the_header_can_be_replaced() {
    let rig = Rig::new();
    let layer = rig.layer().methods([Method::DELETE]).header(HeaderName::from_static("x-key"));
    let client = rig.serve_receipts(Wire::Direct, layer);
    let delete = || Draft::keyless().method(Method::DELETE).header("x-key", "k");
    let first = client.send(delete()).await;
    client.send(delete()).await.assert_replays(&first);
    client.send(delete().method(Method::POST)).await.assert_fresh(201);
    client.send(post("k").method(Method::DELETE)).await.assert_fresh(201);
}

#[tokio::test]
async fn routes_share_keys_unless_their_operations_differ() {
    let rig = Rig::new();
    let app = Router::new()
        .route("/a", rig.route().route_layer(rig.layer()))
        .route("/b", rig.route().route_layer(rig.layer()))
        .route("/c", rig.route().route_layer(rig.layer().operation("refund")));
    let client = Wire::Direct.serve(app);
    client.send(post("k").uri("/a")).await.assert_fresh(201);
    client.send(post("k").uri("/b")).await.assert_refused(422, "RESPONSE_MISMATCH");
    client.send(post("k").uri("/c")).await.assert_fresh(201);
}

#[tokio::test]
async fn each_route_has_its_own_retention() {
    let clock = FakeClock::new();
    let store = MemoryStore::builder_on(clock.clone()).build();
    let rig = Rig::build(store, |store| Guard::builder_on(store, clock.clone()));
    let day = rig.serve_receipts(Wire::Direct, rig.layer());
    let layer = rig.layer().retention(Duration::from_hours(72)).operation("named afterwards");
    let three_days = rig.serve_receipts(Wire::Direct, layer);

    for (hours, expected) in
        [(0, [false; 2]), (23, [true; 2]), (2, [false, true]), (48, [false; 2])]
    {
        clock.advance(Duration::from_hours(hours));
        let replies = [day.send(post("k")).await, three_days.send(post("k")).await];
        assert_eq!(replies.map(|reply| reply.is_replay()), expected, "{:?}", clock.elapsed());
    }
}

#[tokio::test]
async fn a_response_of_just_the_limit_is_kept() {
    let rig = Rig::new();
    for (limit, status) in [(5, 200), (4, 500)] {
        let settings = Settings::builder().max_result_bytes(limit).build().unwrap();
        let client = rig.serve(Wire::Direct, rig.layer().settings(settings), |_| async { "12345" });
        assert_eq!(client.send(post(&limit.to_string())).await.body, "12345");
        assert_eq!(client.send(post(&limit.to_string())).await.status, status);
    }
}

#[tokio::test]
async fn a_transform_and_an_omitted_header_change_only_the_replay() {
    for wire in Wire::sockets() {
        for is_streamed in [false, true] {
            let rig = Rig::new();
            let layer = rig.layer().omit_header(HeaderName::from_static("x-token"));
            let layer = layer.transform(|stored| {
                stored.body = stored.body.slice(..4);
                stored.headers.remove("x-pan");
            });
            let client = rig.serve(wire, layer, move |_| async move {
                let (mut writer, stream) = channel();
                tokio::spawn(async move { writer.send_data("card 4242".into()).await });
                let head = Response::builder().header("x-token", "t").header("x-pan", "4242");
                let body = if is_streamed { stream } else { "card 4242".into() };
                head.header("content-length", 9).body(body).unwrap()
            });
            let (first, retry) = (client.send(post("k")).await, client.send(post("k")).await);
            assert_eq!((first.header("x-token"), first.header("x-pan")), (Some("t"), Some("4242")));
            assert_eq!((retry.header("x-token"), retry.header("x-pan")), (None, None));
            assert_eq!((first.body, retry.body), ("card 4242".into(), "card".into()));
        }
    }
}

#[tokio::test]
async fn a_transform_also_redacts_a_response_that_is_not_kept() {
    let rig = Rig::with(Settings::builder().max_result_bytes(1));
    let layer = rig.layer().transform(|stored| _ = stored.headers.remove("location"));
    let client = rig.serve(Wire::Direct, layer, |_| async { ([("location", "/secret")], "large") });
    client.send(post("k")).await;
    let problem = client.send(post("k")).await.assert_refused(500, "RESPONSE_NOT_KEPT");
    assert!(!problem.to_string().contains("secret"));
}

#[tokio::test]
async fn a_restyled_refusal_keeps_its_retry_after() {
    let rig = Rig::new();
    let layer = rig.layer().restyle(|problem| {
        Response::builder().status(418).body(problem.code.as_str().into()).unwrap()
    });
    let client = rig.serve_receipts(Wire::Direct, layer);
    let _first = client.spawn(post("k").held());
    rig.until_runs(1).await;
    let conflict = client.send(post("k")).await;
    assert_eq!((conflict.status, conflict.header("retry-after")), (418, Some("1")));
    assert_eq!(conflict.body, "IDEMPOTENCY.KEY_CONFLICT");
    assert_eq!(client.send(post("\"")).await.body, "IDEMPOTENCY.KEY_INVALID");
}

#[tokio::test]
async fn a_note_over_the_limit_is_refused() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer().note(|_, _| "n".repeat(257)));
    client.send(post("k")).await.assert_refused(400, "REQUEST_INVALID");
    assert_eq!(rig.runs(), 0);
}

#[tokio::test]
async fn observers_hear_of_each_guarded_request_once() {
    let outcomes = Arc::new(Mutex::new(Vec::new()));
    let heard = outcomes.clone();
    let rig = Rig::build(MemoryStore::new(), |store| {
        Guard::builder(store).observer(move |event: &Event<'_>| {
            if let Event::Called { outcome, .. } = event {
                heard.lock().unwrap().push(outcome.as_str());
            }
        })
    });
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    for request in [post("k"), post("k"), post("k").body("x"), post("\""), Draft::keyless()] {
        client.send(request).await;
    }
    assert_eq!(*outcomes.lock().unwrap(), ["miss", "hit", "mismatch", "error"]);
}
