//! Responses that take time, or are too large to keep.

use std::time::Duration;

use axum::{body::Body, response::Response};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, HeaderValue};
use http_body_util::BodyExt;
use idem_core::{BoxError, Settings};
use idem_testkit::{Fault, Method};

use crate::rig::{Reply, Rig, Wire, assert_waits, next_chunk, post, soon};

const MIB: usize = 1 << 20;

fn created(headers: &[(&str, &str)]) -> Response<()> {
    let head = Response::builder().status(201).header("location", "/made/1");
    headers.iter().fold(head, |head, (name, value)| head.header(*name, *value)).body(()).unwrap()
}

#[tokio::test]
async fn the_first_caller_sees_each_chunk_as_it_is_produced() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let (client, mut writer) = rig.serve_stream(wire, created(&[("trailer", "x-sum")]));
        let mut first = client.open(post("k")).await.unwrap();
        for chunk in ["one", "two", "three"] {
            writer.send_data(chunk.into()).await.unwrap();
            assert_eq!(next_chunk(&mut first).await, chunk);
            client.send(post("k")).await.assert_refused(409, "KEY_CONFLICT");
        }
        let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), HeaderValue::from(3))]);
        writer.send_trailers(trailers.clone()).await.unwrap();
        drop(writer);

        let mut first = Reply::read(first).await.unwrap();
        assert_eq!(first.trailers, trailers);
        first.body = "onetwothree".into();
        client.send(post("k")).await.assert_replays(&first);
    }
}

#[tokio::test]
async fn a_stream_is_recorded_before_its_caller_can_tell_that_it_is_whole() {
    for wire in Wire::sockets() {
        for headers in [&[][..], &[("content-length", "6")]] {
            let rig = Rig::new();
            let (client, mut writer) = rig.serve_stream(wire, created(headers));
            rig.store.inject(Method::Replace, Fault::Stall, 1);
            let mut first = client.spawn(post("k"));
            rig.until_runs(1).await;
            writer.send_data("one".into()).await.unwrap();
            writer.send_data("two".into()).await.unwrap();
            drop(writer);

            soon(rig.store.wait_for_calls(Method::Replace, 1)).await;
            assert_waits(&mut first).await;
            rig.store.heal();
            let first = first.await.unwrap();
            assert_eq!(first.body, "onetwo");
            client.send(post("k")).await.assert_replays(&first);
        }
    }
}

#[tokio::test]
async fn a_head_that_is_the_whole_response_waits_for_the_record() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let (client, writer) = rig.serve_stream(wire, created(&[("content-length", "0")]));
        let mut first = client.spawn(post("k"));
        rig.until_runs(1).await;
        assert_waits(&mut first).await;
        drop(writer);
        let first = first.await.unwrap();
        client.send(post("k")).await.assert_replays(&first);
    }
}

#[tokio::test]
async fn a_stream_is_recorded_after_its_caller_left() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let (client, mut writer) = rig.serve_stream(wire, created(&[]));
        drop(client.open(post("k")).await.unwrap());
        for _ in 0..10 {
            tokio::time::sleep(Duration::from_millis(2)).await;
            soon(writer.send_data("ab".into())).await.unwrap();
        }
        drop(writer);
        rig.drain().await;
        let retry = client.send(post("k")).await;
        assert_eq!((retry.is_replay(), retry.body), (true, "ab".repeat(10).into()));
    }
}

#[tokio::test]
async fn a_caller_that_does_not_read_does_not_hold_up_the_record() {
    for wire in Wire::sockets().chain([Wire::Direct]) {
        let rig = Rig::new();
        let (client, mut writer) = rig.serve_stream(wire, created(&[]));
        let first = client.open(post("k")).await.unwrap();
        for byte in 0..=u8::MAX {
            soon(writer.send_data(vec![byte; MIB / 256].into())).await.unwrap();
        }
        drop(writer);
        rig.drain().await;

        let retry = client.send(post("k")).await;
        assert_eq!(retry.body.len(), MIB);
        retry.assert_replays(&Reply::read(first).await.unwrap());
    }
}

#[tokio::test]
async fn past_the_limit_a_slow_caller_slows_the_stream_down() {
    let rig = Rig::new();
    let (client, mut writer) = rig.serve_stream(Wire::Direct, created(&[]));
    let first = client.open(post("k")).await.unwrap();
    let mut write = tokio::spawn(async move {
        for _ in 0..128 {
            writer.send_data(vec![7; MIB / 16].into()).await.unwrap();
        }
    });
    assert_waits(&mut write).await;
    assert_eq!(Reply::read(first).await.unwrap().body.len(), 8 * MIB);
}

#[tokio::test]
async fn a_response_over_the_limit_reaches_its_caller_whole_and_never_runs_again() {
    let data: Bytes = (0..=250).cycle().take(MIB + 1).collect();
    for wire in Wire::sockets() {
        for chunk_size in [MIB + 1, MIB / 7] {
            let (rig, sent) = (Rig::new(), data.clone());
            let client = rig.serve(wire, rig.layer(), move |_| {
                let chunks: Vec<_> = sent.chunks(chunk_size).map(|c| sent.slice_ref(c)).collect();
                let body = match &chunks[..] {
                    [whole] => Body::from(whole.clone()),
                    _ => Body::from_stream(stream::iter(chunks).map(Ok::<_, BoxError>)),
                };
                async { created(&[]).map(|()| body) }
            });
            assert!(client.send(post("k")).await.body == data);

            let problem = client.send(post("k")).await.assert_refused(500, "RESPONSE_NOT_KEPT");
            assert_eq!(problem["original_status"], 201);
            assert_eq!(problem["original_location"], "/made/1");
            assert_eq!(rig.runs(), 1);
        }
    }
}

#[tokio::test]
async fn a_stream_that_fails_is_cut_short_and_unknown() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let (client, mut writer) = rig.serve_stream(wire, created(&[]));
        let mut first = client.open(post("k")).await.unwrap();
        writer.send_data("half".into()).await.unwrap();
        next_chunk(&mut first).await;
        writer.abort("broke".into());

        assert!(Reply::read(first).await.is_err());
        client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
    }
}

#[tokio::test]
async fn a_stream_that_panics_is_cut_short_and_unknown() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve(wire, rig.layer(), |_| async {
            let panics = tokio::task::yield_now().map(|()| -> Result<Bytes, BoxError> { panic!() });
            Body::from_stream(stream::iter([Ok("half".into())]).chain(panics.into_stream()))
        });
        assert!(client.try_send(post("k")).await.is_err());
        rig.drain().await;
        client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
        assert_eq!(rig.runs(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_stream_is_dropped_once_its_caller_and_its_lease_are_gone() {
    let second = Duration::from_secs(1);
    let rig = Rig::with(Settings::builder().lease(second).renew_for(3 * second));
    let (client, mut writer) = rig.serve_stream(Wire::Direct, created(&[]));
    let mut first = client.open(post("k")).await.unwrap();

    // A caller that stays is served past the lease.
    tokio::time::sleep(10 * second).await;
    writer.send_data("late".into()).await.unwrap();
    assert!(first.body_mut().frame().await.unwrap().is_ok());

    drop(first);
    rig.drain().await;
    assert!(writer.send_data("for nobody".into()).await.is_err());
    client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn a_response_shorter_than_it_declared_is_not_replayed_as_whole() {
    let rig = Rig::new();
    let head = Response::builder().header("content-length", 100).body(()).unwrap();
    let (client, mut writer) = rig.serve_stream(Wire::HyperHttp1, head);
    let first = client.open(post("k")).await.unwrap();
    writer.send_data("half".into()).await.unwrap();
    drop(writer);
    assert!(Reply::read(first).await.is_err());
    client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn a_caller_that_does_not_read_small_chunks_does_not_hold_up_the_record() {
    let rig = Rig::new();
    let (client, mut writer) = rig.serve_stream(Wire::Direct, Response::new(()));
    let _first = client.open(post("k")).await.unwrap();
    // 400 KB in all, which is well within the limit.
    tokio::spawn(async move {
        for _ in 0..20_000 {
            _ = writer.send_data(Bytes::from_static(&[b'x'; 20])).await;
        }
    });
    rig.guard.drain(Duration::from_secs(5)).await.unwrap();
}

#[tokio::test]
async fn a_body_that_panics_at_once_is_answered_like_a_handler_that_does() {
    let rig = Rig::new();
    let client = rig.serve(Wire::AxumHttp1, rig.layer(), |_| async {
        Body::from_stream(stream::repeat_with(|| -> Result<Bytes, BoxError> { panic!() }))
    });
    client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn a_ready_response_shorter_than_it_declared_is_unknown() {
    let rig = Rig::new();
    let client =
        rig.serve(Wire::Direct, rig.layer(), |_| async { ([("content-length", "9")], "half") });
    client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
    client.send(post("k")).await.assert_refused(500, "OUTCOME_UNKNOWN");
}
