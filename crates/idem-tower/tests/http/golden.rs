//! What is stored must open in every later release. A change here breaks users' records.

use axum::{body::Body, response::Response};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use idem_core::{Claimed, Error, Fingerprint, Payload, Settings};
use idem_tower::{DEFAULT_OPERATION, IdempotencyLayer, StoredResponse};

use crate::{
    fingerprint::{FORM, multipart},
    rig::{Draft, Rig, Wire, post},
};

const RESPONSE: &[u8] = b"\x01\x00\xc9\
    \x00\x08location\x00\x00\x00\x02/1\
    \x00\x04link\x00\x00\x00\x01b\
    \x00\x04link\x00\x00\x00\x01a\
    \x00\x00\
    \x00\x05x-sum\x00\x00\x00\x0242\
    \x00\x00\
    paid";

const NOT_KEPT: &[u8] = b"\x01\x00\xc9\x00\x08location\x00\x00\x00\x02/1\x00\x00\x00\x00";

fn trailers() -> HeaderMap {
    HeaderMap::from_iter([(HeaderName::from_static("x-sum"), HeaderValue::from(42))])
}

fn response() -> Response {
    let body = Body::from("paid").with_trailers(async { Some(Ok(trailers())) });
    let head = Response::builder().status(201).header("location", "/1");
    head.header("link", "b").header("link", "a").body(Body::new(body)).unwrap()
}

/// Sends `request`, and returns the fingerprint that it left.
async fn fingerprint(rig: &Rig, layer: IdempotencyLayer, request: Draft) -> Fingerprint {
    rig.serve(Wire::HyperHttp1, layer, |_| async { response() }).send(request).await;
    match rig.guard.operation(DEFAULT_OPERATION).call("alice", "k", &()).claim().await {
        Err(Error::Mismatch { stored, .. }) => stored,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn responses_are_written_as_before() {
    for (limit, expected) in [(4, RESPONSE), (3, NOT_KEPT)] {
        let rig = Rig::with(Settings::builder().max_result_bytes(limit));
        let fingerprint = fingerprint(&rig, rig.layer(), post("k")).await;
        let operation = rig.guard.operation(DEFAULT_OPERATION);
        let payload = match operation.call_fingerprinted("alice", "k", fingerprint).claim().await {
            Ok(Claimed::Replay(replay)) => replay.payload,
            Err(Error::ResultNotKept { summary, .. }) => summary,
            other => panic!("{other:?}"),
        };
        assert_eq!(payload.into_raw().unwrap(), expected);
    }
}

#[test]
fn responses_are_read_as_before() {
    let mut expected = StoredResponse::new(StatusCode::CREATED, "paid");
    (expected.headers, expected.trailers) = (response().headers().clone(), trailers());
    assert_eq!(StoredResponse::from_payload(Payload::raw(RESPONSE)).unwrap(), expected);
    assert_eq!(expected.to_payload(), Payload::raw(RESPONSE));
    for len in 0..RESPONSE.len() - "paid".len() {
        assert!(StoredResponse::from_payload(Payload::raw(&RESPONSE[..len])).is_err());
    }
}

#[tokio::test]
async fn fingerprints_are_made_as_before() {
    let file = ("name=\"f\"; filename=\"x\"\r\nContent-Type: text/plain", "text");
    let vectors = [
        (post("k"), "v1:da20b8494d7133e359344806555ceba60b8f941d9fd0ff5927ee3a4d24faf2f4"),
        (
            post("k").uri("/a%2fb/%7e?b=2&a=x+y"),
            "v1:919d7700ae4d5a22de8c4d33e9ec3b01bf142680c4b8557cd368f09f59ed3925",
        ),
        (
            post("k").json(r#"{"b": [true, null, "x"], "a": 1200}"#),
            "v1:4e74bbda0b3dac2c868332463727a75a09bea6d0d44eb193a2dfc5d5ac801799",
        ),
        (
            post("k").json("{"),
            "v1:a8f62c626a73a32804f0feac93c04100a9e6852b1698fce685b4529964304cd6",
        ),
        (
            post("k").typed("application/x+json; v=2", "[ ]"),
            "v1:c5f0c275ce1445328612ac5f87a469b7a536a146deca47b30b5b701152884f48",
        ),
        (
            post("k").typed(FORM, "b=2&a=1"),
            "v1:cd045327b181716395ad6c6a60c3a530a2e7ea8998731937779cd7248fde0d19",
        ),
        (
            multipart("b", &[file, ("name=a", "1")]),
            "v1:1fb1bc4691e66e4a6798d94555af79322f8f6c7ffd6b2a245ccf5e8abf758198",
        ),
        (
            post("k").typed("multipart/form-data; boundary=b", "cut"),
            "v1:2694166a12b0792239419d6f9da7581ae67413369c2e2f0d9fbe2780c4916e34",
        ),
        (
            post("k").typed("text/plain", "text"),
            "v1:dda29db7c905c06e66d3069061d9dccb1eaaf2fed49e0592c6b0adc694ee9b8d",
        ),
    ];
    for (request, expected) in vectors {
        let rig = Rig::new();
        assert_eq!(fingerprint(&rig, rig.layer(), request).await.to_string(), expected);
    }
}

#[tokio::test]
async fn fingerprints_with_options_are_made_as_before() {
    let rig = Rig::new();
    let layer = rig.layer().fingerprint_header(HeaderName::from_static("x-version"));
    let layer = layer.fingerprint(|_, _| Fingerprint::from_digest([7; 32]));
    let made = fingerprint(&rig, layer, post("k").header("x-version", "2")).await;
    assert_eq!(
        made.to_string(),
        "v1:830e584554b7203e5d3f9611bcb14bc8c49318c551dd350a6b2bd068106d9d2f"
    );
}
