//! What is guarded, and what a retry gets.

use axum::{
    body::Body,
    extract::Request,
    response::{AppendHeaders, Response},
};
use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Full};
use idem_testkit::Method as StoreMethod;

use crate::rig::{Draft, Rig, Wire, channel, post, until};

#[tokio::test]
async fn post_and_patch_run_once_for_each_key() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        for method in [Method::POST, Method::PATCH] {
            let request = || post(method.as_str()).method(method.clone()).json("{}");
            let first = client.send(request()).await;
            first.assert_fresh(201);
            assert_eq!(first.header("idempotent-recorded"), None);
            client.send(request()).await.assert_replays(&first);
        }
        assert_eq!(rig.runs(), 2);
    }
}

#[tokio::test]
async fn other_methods_and_keyless_requests_never_touch_the_store() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        for _ in 0..2 {
            client.send(Draft::keyless()).await.assert_fresh(201);
            for method in [Method::GET, Method::OPTIONS, Method::PUT, Method::DELETE] {
                client.send(post("\"not even valid").method(method)).await.assert_fresh(201);
            }
        }
        assert_eq!((rig.runs(), rig.store.total_calls()), (10, 0));
    }
}

#[tokio::test]
async fn a_keyless_request_is_neither_buffered_nor_limited() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer().max_request_bytes(1), echo);
        let (mut writer, body) = channel();
        let reply = client.spawn(Draft::keyless().body(body));
        rig.until_runs(1).await;
        writer.send_data("sent after the handler began".into()).await.unwrap();
        drop(writer);
        assert_eq!(reply.await.unwrap().body, "sent after the handler began");
    }
}

#[tokio::test]
async fn every_status_is_recorded() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer(), |request: Request| async move {
            request.uri().path()[1..].parse::<StatusCode>().unwrap()
        });
        let statuses = [200, 204, 303, 304, 400, 401, 404, 408, 409, 429, 500, 502, 503, 599];
        for status in statuses {
            let request = || post(&status.to_string()).uri(&format!("/{status}"));
            let first = client.send(request()).await;
            first.assert_fresh(status);
            client.send(request()).await.assert_replays(&first);
        }
        assert_eq!(rig.runs(), statuses.len());
    }
}

#[tokio::test]
async fn a_replay_has_the_same_headers_and_bytes() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer(), |_| async {
            let head = Response::builder().header("link", "<b>").header("link", "<a>");
            let head = head.header("x-empty", "").header("x-latin", &b"caf\xe9"[..]);
            head.body(Body::from((0..=u8::MAX).collect::<Vec<_>>())).unwrap()
        });
        let (mut first, mut retry) = (client.send(post("k")).await, client.send(post("k")).await);
        retry.assert_replays(&first);
        first.headers.remove("date");
        retry.headers.remove("date");
        retry.headers.remove("idempotent-replayed");
        assert_eq!(retry.headers, first.headers);
    }
}

#[tokio::test]
async fn headers_of_one_exchange_reach_the_first_caller_and_not_the_store() {
    const HEADERS: [(&str, &str); 9] = [
        ("set-cookie", "session=secret"),
        ("date", "secret"),
        ("connection", "close, X-Hop"),
        ("x-hop", "secret"),
        ("keep-alive", "secret"),
        ("proxy-authenticate", "secret"),
        ("upgrade", "secret"),
        ("x-request-id", "secret"),
        ("traceparent", "secret"),
    ];
    let rig = Rig::new();
    let client = rig.serve(Wire::Direct, rig.layer(), |_| async { AppendHeaders(HEADERS) });
    let (first, retry) = (client.send(post("k")).await, client.send(post("k")).await);
    retry.assert_replays(&first);
    for (name, value) in HEADERS {
        assert_eq!((first.header(name), retry.header(name)), (Some(value), None), "{name}");
    }
    assert!(!stored_text(&rig, "k").await.contains("secret"));
}

#[tokio::test]
async fn neither_the_request_nor_its_key_nor_its_scope_is_stored() {
    let rig = Rig::new();
    let client = rig.serve(Wire::Direct, rig.layer(), |_| async { "the response" });
    client.send(post("secret-key").uri("/secret?secret").json(r#""secret""#)).await;
    let stored = stored_text(&rig, "secret-key").await;
    assert!(stored.contains("the response"));
    assert!(!stored.contains("secret") && !stored.contains("alice"));
}

#[tokio::test]
async fn trailers_reach_the_handler_the_first_caller_and_a_retry() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer(), echo);
        for data in ["", "data"] {
            let trailers =
                HeaderMap::from_iter([("x-sum".parse().unwrap(), HeaderValue::from(42))]);
            let request = || {
                let (mut writer, body) = channel();
                let trailers = trailers.clone();
                tokio::spawn(async move {
                    writer.send_data(data.into()).await?;
                    writer.send_trailers(trailers).await
                });
                post(&format!("k{data}")).header("trailer", "x-sum").body(body)
            };
            let first = client.send(request()).await;
            assert_eq!((&first.body[..], &first.trailers), (data.as_bytes(), &trailers));
            client.send(request()).await.assert_replays(&first);
        }
    }
}

#[tokio::test]
async fn a_duplicate_in_progress_gets_409_and_another_request_422() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        let first = client.spawn(post("k").held());
        rig.until_runs(1).await;

        let problem = client.send(post("k")).await.assert_refused(409, "KEY_CONFLICT");
        assert_eq!(problem["record_id"], rig.record_id("k").to_string());
        client.send(post("k").body("other")).await.assert_refused(422, "RESPONSE_MISMATCH");

        rig.release();
        let first = first.await.unwrap();
        client.send(post("k").body("other")).await.assert_refused(422, "RESPONSE_MISMATCH");
        client.send(post("k")).await.assert_replays(&first);
        assert_eq!(rig.runs(), 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_duplicates_run_once() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        let tasks: Vec<_> = (0..50).map(|_| client.spawn(post("k").held())).collect();
        until(|| tasks.iter().filter(|task| task.is_finished()).count() == 49).await;
        rig.release();
        let replies = join_all(tasks).await;
        let conflicts = replies.iter().flatten().filter(|reply| reply.status == 409);
        assert_eq!((conflicts.count(), rig.runs()), (49, 1));
    }
}

#[tokio::test]
async fn a_first_call_costs_two_round_trips_and_a_replay_one() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    client.send(post("the guard checks its secret once")).await;
    rig.store.reset_calls();
    client.send(post("k")).await;
    assert_eq!((rig.store.calls(StoreMethod::Replace), rig.store.total_calls()), (1, 2));
    client.send(post("k")).await;
    assert_eq!(rig.store.total_calls(), 3);
}

/// Answers with the request's data and trailers.
async fn echo(request: Request) -> Response {
    let body = request.into_body().collect().await.unwrap();
    let Some(trailers) = body.trailers().cloned() else {
        return Response::new(body.to_bytes().into());
    };
    let body = Full::<Bytes>::new(body.to_bytes()).with_trailers(async { Some(Ok(trailers)) });
    Response::builder().header("trailer", "x-sum").body(Body::new(body)).unwrap()
}

async fn stored_text(rig: &Rig, key: &str) -> String {
    let stored = idem_core::store::Store::get(&rig.store, &rig.record_id(key)).await;
    String::from_utf8_lossy(&stored.unwrap().unwrap().bytes).into_owned()
}
