//! Request bodies that are too large, too slow or cut short.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{future::poll_immediate, stream};
use h2::Reason;
use http_body::{Frame, SizeHint};
use idem_core::BoxError;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::{Rig, Wire, channel, post, soon};

const LIMIT: usize = 2 << 20;

fn chunked(size: usize) -> Body {
    let chunks = vec![b'x'; size];
    let chunks = chunks.chunks(100).map(|chunk| Ok::<_, BoxError>(chunk.to_vec()));
    Body::from_stream(stream::iter(chunks.collect::<Vec<_>>()))
}

#[tokio::test]
async fn the_default_limit_is_two_mebibytes_and_the_refusal_names_it() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    let over = client.send(post("k").body(vec![0; LIMIT + 1])).await;
    let problem = over.assert_refused(413, "BODY_TOO_LARGE");
    assert!(problem["detail"].as_str().unwrap().contains("2097152 bytes"));
    client.send(post("k").body(vec![0; LIMIT])).await.assert_fresh(201);
}

#[tokio::test]
async fn the_limit_holds_for_chunks_and_framing_does_not_count() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer().max_request_bytes(1000));
        for body in [chunked(1001), vec![b'x'; 1001].into()] {
            client.send(post("k").body(body)).await.assert_refused(413, "BODY_TOO_LARGE");
        }
        assert_eq!(rig.store.total_calls(), 0);
        let first = client.send(post("k").body(chunked(1000))).await;
        client.send(post("k").body(vec![b'x'; 1000])).await.assert_replays(&first);
    }
}

#[tokio::test]
async fn a_body_that_has_not_ended_is_refused_as_soon_as_it_passes_the_limit() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer().max_request_bytes(10));
        let (mut writer, body) = channel();
        writer.send_data("eleven byte".into()).await.unwrap();
        client.send(post("k").body(body)).await.assert_refused(413, "BODY_TOO_LARGE");
    }
}

#[tokio::test]
async fn an_endless_body_is_refused() {
    let rig = Rig::new();
    let endless = stream::repeat_with(|| Ok::<_, BoxError>(Bytes::from_static(&[0; 4096])));
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    let reply = client.send(post("k").body(Body::from_stream(endless))).await;
    reply.assert_refused(413, "BODY_TOO_LARGE");
}

#[tokio::test]
async fn a_declared_excess_is_refused_before_the_body_is_asked_for() {
    for wire in [Wire::AxumHttp1, Wire::HyperHttp1] {
        let rig = Rig::new();
        let mut socket = rig.serve_receipts(wire, rig.layer()).connect().await;
        let head = "POST / HTTP/1.1\r\nidempotency-key: k\r\nexpect: 100-continue\r\n\
                    content-length: 999999999999\r\n\r\n";
        socket.write_all(head.as_bytes()).await.unwrap();
        let mut status_line = [0; 12];
        soon(socket.read_exact(&mut status_line)).await.unwrap();
        assert_eq!(&status_line, b"HTTP/1.1 413");
    }
}

#[tokio::test(start_paused = true)]
async fn a_trickling_body_has_thirty_seconds_in_all() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    let (mut writer, body) = channel();
    tokio::spawn(async move {
        while writer.send_data("x".into()).await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    let crate::rig::Client::Direct(app) = client else { unreachable!() };
    let started = tokio::time::Instant::now();
    let response = tower::ServiceExt::oneshot(app, post("k").body(body).0).await.unwrap();
    assert_eq!((response.status().as_u16(), started.elapsed().as_secs()), (408, 30));
}

#[tokio::test]
async fn a_stalled_body_times_out_and_claims_no_key() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer().body_timeout(Duration::from_millis(20)));
        let (mut writer, body) = channel();
        writer.send_data("half".into()).await.unwrap();
        client.send(post("k").body(body)).await.assert_refused(408, "BODY_INCOMPLETE");
        assert_eq!((rig.runs(), rig.store.total_calls()), (0, 0));
    }
}

#[tokio::test]
async fn a_request_that_is_still_arriving_does_not_block_its_retry() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        let (mut writer, body) = channel();
        writer.send_data("who".into()).await.unwrap();
        let slow = client.spawn(post("k").body(body));
        rig.until_callers(1).await;

        let retry = client.send(post("k").body("whole")).await;
        writer.send_data("le".into()).await.unwrap();
        drop(writer);
        slow.await.unwrap().assert_replays(&retry);
    }
}

#[tokio::test]
async fn half_an_http1_request_claims_no_key() {
    let halves = [
        "content-length: 5\r\n\r\nwho",
        "transfer-encoding: chunked\r\n\r\n3\r\nwho\r\n",
        "transfer-encoding: chunked\r\n\r\n3\r\nwho\r\nnot a size\r\n",
    ];
    for wire in [Wire::AxumHttp1, Wire::HyperHttp1] {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        for half in halves {
            let (mut socket, mut response) = (client.connect().await, String::new());
            let request = format!("POST / HTTP/1.1\r\nidempotency-key: k\r\n{half}");
            socket.write_all(request.as_bytes()).await.unwrap();
            socket.shutdown().await.unwrap();
            soon(socket.read_to_string(&mut response)).await.unwrap();
            assert!(response.starts_with("HTTP/1.1 400"), "{response}");
            assert!(response.contains("IDEMPOTENCY.BODY_INCOMPLETE"), "{response}");
        }
        assert_eq!(rig.store.total_calls(), 0);
        client.send(post("k").body("whole")).await.assert_fresh(201);
    }
}

#[tokio::test]
async fn an_http2_request_that_is_reset_claims_no_key() {
    for wire in [Wire::AxumHttp2, Wire::HyperHttp2] {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        let (mut sender, connection) = h2::client::handshake(client.connect().await).await.unwrap();
        tokio::spawn(connection);
        for reason in [Reason::CANCEL, Reason::NO_ERROR, Reason::INTERNAL_ERROR] {
            let head = post("k").uri("http://localhost/").0.map(|_| ());
            let (_response, mut body) = sender.send_request(head, false).unwrap();
            body.send_data("who".into(), false).unwrap();
            rig.until_callers(1).await;
            body.send_reset(reason);
            rig.until_callers(0).await;
        }
        assert_eq!(rig.store.total_calls(), 0);
        client.send(post("k").body("whole")).await.assert_fresh(201);
    }
}

/// Promises five bytes, and ends with no error.
struct Cut;

impl http_body::Body for Cut {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        None.into()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(5)
    }
}

#[tokio::test]
async fn a_request_shorter_than_it_declared_claims_no_key() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    client.send(post("k").body(Body::new(Cut))).await.assert_refused(400, "BODY_INCOMPLETE");
    client.send(post("k")).await.assert_fresh(201);
}

#[tokio::test]
async fn large_bodies_share_a_budget_that_small_ones_do_not_need() {
    let rig = Rig::new();
    let layer = rig.layer().max_request_bytes(100_000).max_buffered_bytes(150_000);
    let client = rig.serve_receipts(Wire::Direct, layer);
    let (mut writer, body) = channel();
    writer.send_data(vec![b'x'; 90_000].into()).await.unwrap();
    let mut stalled = Box::pin(client.send(post("stalled").body(body)));
    assert!(poll_immediate(&mut stalled).await.is_none());

    client.send(post("large").body(chunked(90_000))).await.assert_refused(503, "OVERLOADED");
    client.send(post("small").body(chunked(16 << 10))).await.assert_fresh(201);

    drop(writer);
    stalled.await.assert_fresh(201);
    client.send(post("large").body(chunked(90_000))).await.assert_fresh(201);
}

#[tokio::test]
async fn a_form_of_too_many_fields_is_compared_as_bytes() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    for (fields, status) in [(100_000, 201), (100_001, 422)] {
        let form = |body: String| {
            let media_type = "application/x-www-form-urlencoded";
            post(&fields.to_string()).header("content-type", media_type).body(Body::from(body))
        };
        let rest = "a&".repeat(fields - 1);
        client.send(form(format!("b&{rest}"))).await.assert_fresh(201);
        assert_eq!(client.send(form(format!("{rest}b"))).await.status, status);
    }
}
