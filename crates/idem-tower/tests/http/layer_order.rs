//! What `docs/layer-order.md` says of other layers, inside this one and outside it.

use std::time::Duration;

use axum::{
    Extension, Router,
    extract::{DefaultBodyLimit, Request},
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
    routing,
};
use bytes::Bytes;
use http::{Method, StatusCode};
use idem_tower::{IdempotencyLayer, scope};
use tower::ServiceBuilder;
use tower_http::{
    catch_panic::CatchPanicLayer,
    compression::CompressionLayer,
    limit::RequestBodyLimitLayer,
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer},
    timeout::TimeoutLayer,
    trace::TraceLayer,
};

use crate::rig::{Rig, Wire, channel, post};

fn app(rig: &Rig) -> Router {
    Router::new().route("/", rig.route())
}

/// Stands in for authentication or a rate limit: it refuses with the status in `x-refuse`.
async fn gate(mut request: Request, next: Next) -> Response {
    if let Some(status) = request.headers().get("x-refuse") {
        return StatusCode::from_bytes(status.as_bytes()).unwrap().into_response();
    }
    request.extensions_mut().insert(String::from("alice"));
    next.run(request).await
}

fn timeout(limit: Duration) -> TimeoutLayer {
    TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, limit)
}

#[tokio::test]
async fn the_whole_stack_builds_and_replays_with_a_fresh_request_id() {
    for wire in [Wire::AxumHttp1, Wire::AxumHttp2] {
        let rig = Rig::new();
        let by_account = scope::extractor(|Extension(account): Extension<String>| account);
        let stack = ServiceBuilder::new()
            .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
            .layer(PropagateRequestIdLayer::x_request_id())
            .layer(TraceLayer::new_for_http())
            .layer(CatchPanicLayer::new())
            .layer(CompressionLayer::new())
            .layer(from_fn(gate))
            .layer(timeout(Duration::from_mins(1)))
            .layer(RequestBodyLimitLayer::new(1000))
            .layer(IdempotencyLayer::new(&rig.guard, by_account));
        let client = wire.serve(Router::new().nest("/v1", app(&rig).route_layer(stack)));
        let first = client.send(post("k").uri("/v1")).await;
        let retry = client.send(post("k").uri("/v1")).await;
        retry.assert_replays(&first);
        assert_ne!(retry.headers["x-request-id"], first.headers["x-request-id"]);
    }
}

#[tokio::test]
async fn a_refusal_outside_binds_no_key_and_also_guards_replays() {
    let rig = Rig::new();
    let client = Wire::Direct.serve(app(&rig).route_layer(rig.layer()).route_layer(from_fn(gate)));
    client.send(post("k").header("x-refuse", "429")).await.assert_fresh(429);
    client.send(post("k")).await.assert_fresh(201);
    client.send(post("k").header("x-refuse", "401")).await.assert_fresh(401);
}

#[tokio::test]
async fn a_refusal_inside_is_recorded_and_a_replay_skips_the_check() {
    let rig = Rig::new();
    let client = Wire::Direct.serve(app(&rig).route_layer(from_fn(gate)).route_layer(rig.layer()));
    let limited = client.send(post("a").header("x-refuse", "429")).await;
    client.send(post("a")).await.assert_replays(&limited);
    let paid = client.send(post("b")).await;
    client.send(post("b").header("x-refuse", "401")).await.assert_replays(&paid);
}

#[tokio::test]
async fn a_timeout_outside_lets_the_handler_finish() {
    for wire in [Wire::AxumHttp1, Wire::AxumHttp2] {
        let rig = Rig::new();
        let guarded = app(&rig).route_layer(rig.layer());
        let hasty = wire.serve(guarded.clone().layer(timeout(Duration::from_millis(20))));
        hasty.send(post("k").held()).await.assert_fresh(504);
        rig.release();
        rig.drain().await;
        let retry = wire.serve(guarded).send(post("k")).await;
        assert_eq!((retry.status, retry.is_replay(), rig.runs()), (201, true, 1));
    }
}

#[tokio::test]
async fn a_timeout_inside_is_recorded_as_the_outcome() {
    let rig = Rig::new();
    let stack = ServiceBuilder::new().layer(rig.layer()).layer(timeout(Duration::from_millis(5)));
    let client = Wire::Direct.serve(app(&rig).route_layer(stack));
    let first = client.send(post("k").held()).await;
    first.assert_fresh(504);
    client.send(post("k")).await.assert_replays(&first);
}

#[tokio::test]
async fn compression_outside_suits_each_caller_and_inside_only_the_first() {
    let (rig, gzip) = (Rig::new(), CompressionLayer::new());
    let outside = app(&rig).route_layer(rig.layer()).layer(gzip.clone());
    let inside = app(&rig).route_layer(ServiceBuilder::new().layer(rig.layer()).layer(gzip));
    for (key, app, encoding) in [("outside", outside, None), ("inside", inside, Some("gzip"))] {
        let client = Wire::AxumHttp1.serve(app);
        let first = client.send(post(key).header("accept-encoding", "gzip")).await;
        assert_eq!(first.header("content-encoding"), Some("gzip"));
        let retry = client.send(post(key)).await;
        assert_eq!((retry.is_replay(), retry.header("content-encoding")), (true, encoding));
        assert_eq!(retry.body == first.body, encoding.is_some());
    }
}

#[tokio::test]
async fn a_body_limit_outside_binds_no_key_and_an_extractors_limit_is_recorded() {
    let rig = Rig::new();
    let outside = app(&rig).route_layer(rig.layer()).layer(RequestBodyLimitLayer::new(3));
    let client = Wire::AxumHttp1.serve(outside);
    client.send(post("a").body("large")).await.assert_fresh(413);
    client.send(post("a").body("ok")).await.assert_fresh(201);

    let reads = Router::new().route("/", routing::post(|_: Bytes| async {}));
    let client = Wire::Direct.serve(reads.route_layer(rig.layer()).layer(DefaultBodyLimit::max(3)));
    client.send(post("b").body("large")).await.assert_fresh(413);
    client.send(post("b").body("ok")).await.assert_refused(422, "RESPONSE_MISMATCH");
}

#[tokio::test]
async fn a_panic_catcher_inside_records_its_500_and_outside_leaves_it_unknown() {
    async fn panics() {
        panic!("after charging");
    }
    let (rig, app) = (Rig::new(), Router::new().route("/", routing::post(panics)));
    let outside = app.clone().route_layer(rig.layer()).layer(CatchPanicLayer::new());
    Wire::Direct.serve(outside).send(post("a")).await.assert_refused(500, "OUTCOME_UNKNOWN");

    let client = Wire::Direct.serve(app.layer(CatchPanicLayer::new()).route_layer(rig.layer()));
    let first = client.send(post("b")).await;
    client.send(post("b")).await.assert_replays(&first);
}

#[tokio::test]
async fn only_a_layer_on_the_method_keeps_both_404_and_405_from_binding_a_key() {
    let rig = Rig::new();
    let apps = [
        (app(&rig).layer(rig.layer()), [true, true]),
        (app(&rig).route_layer(rig.layer()), [false, true]),
        (Router::new().route("/", rig.route().route_layer(rig.layer())), [false, false]),
    ];
    for (index, (app, expected)) in apps.into_iter().enumerate() {
        let client = Wire::Direct.serve(app);
        let keys = [format!("404-{index}"), format!("405-{index}")];
        client.send(post(&keys[0]).uri("/typo")).await.assert_fresh(404);
        client.send(post(&keys[1]).method(Method::PATCH)).await.assert_fresh(405);
        for (key, is_bound) in keys.iter().zip(expected) {
            assert_eq!(client.send(post(key)).await.status, if is_bound { 422 } else { 201 });
        }
    }
}

#[tokio::test]
async fn a_second_layer_on_a_route_is_refused_since_the_first_would_override_it() {
    let rig = Rig::new();
    for inner in [rig.layer().retention(Duration::from_hours(72)), rig.layer().operation("pay")] {
        let client = Wire::Direct.serve(app(&rig).route_layer(inner).route_layer(rig.layer()));
        let reply = client.send(post(&idem_core::keys::random())).await;
        reply.assert_refused(500, "GUARDED_TWICE");
    }
    assert_eq!(rig.runs(), 0);
}

#[tokio::test]
async fn a_handler_that_outlives_its_caller_loses_outer_task_locals() {
    tokio::task_local!(static USER: u8);
    let rig = Rig::new();
    let handler = rig.clone();
    let route = routing::post(move |headers| async move {
        handler.run(&headers).await;
        format!("{:?}", USER.try_get().ok())
    });
    let set = from_fn(|request: Request, next: Next| USER.scope(7, next.run(request)));
    let app = Router::new().route("/", route).route_layer(rig.layer()).layer(set);
    let client = Wire::Direct.serve(app);
    assert_eq!(client.send(post("stays")).await.body, "Some(7)");

    let leaves = client.spawn(post("leaves").held());
    rig.until_runs(2).await;
    leaves.abort();
    assert!(leaves.await.is_err());
    rig.release();
    rig.drain().await;
    assert_eq!(client.send(post("leaves")).await.body, "None");
}

#[tokio::test]
async fn an_outer_body_limit_gives_413_for_chunks_too() {
    let rig = Rig::new();
    let app = Router::new().route("/", rig.route().route_layer(rig.layer()));
    let client = Wire::AxumHttp1.serve(app.layer(RequestBodyLimitLayer::new(3)));
    let (mut writer, body) = channel();
    writer.send_data("large".into()).await.unwrap();
    client.send(post("k").body(body)).await.assert_refused(413, "BODY_TOO_LARGE");
}
