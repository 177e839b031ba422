//! What `Debug` puts into a log.

use bytes::Bytes;
use http::{Request, Response, header::AUTHORIZATION};
use http_body_util::Full;
use idem_core::{Guard, memory::MemoryStore};
use idem_tower::{IDEMPOTENCY_KEY, IdempotencyLayer, StoredResponse, scope};
use tower::{Layer, Service, service_fn};

const PRIVATE: &str = "s3cret";

#[tokio::test]
async fn it_names_each_type_and_shows_no_key_scope_or_body() {
    let scope = scope::from_fn(|_| Some(PRIVATE.to_owned()));
    let mut shown = vec![format!("{scope:?}")];
    let layer = IdempotencyLayer::new(&Guard::new(MemoryStore::new()), scope);
    let mut service = layer
        .layer(service_fn(async |request| Ok::<_, !>(Response::new(Request::into_body(request)))));
    let request = Request::post("/").header(IDEMPOTENCY_KEY, PRIVATE);
    let future = service.call(request.body(Full::new(Bytes::from(PRIVATE))).unwrap());
    shown.push(format!("{layer:?} {service:?} {future:?}"));
    let body = future.await.unwrap().into_body();
    let response = Response::builder().status(201).header(AUTHORIZATION, PRIVATE);
    let stored = StoredResponse::from(response.body(Bytes::from(PRIVATE)).unwrap());
    assert_eq!((&stored.body[..], stored.headers.len()), (PRIVATE.as_bytes(), 1));
    let shown = format!("{} {body:?} {stored:?}", shown.concat());

    for word in ["ScopeResolver", "IdempotencyLayer", "\"http\"", "ResponseFuture", "Body", "201"] {
        assert!(shown.contains(word), "{word} is not in {shown}");
    }
    assert!(!shown.contains(PRIVATE), "{shown}");
}
