//! Readiness, waiting and floods.

use std::time::Duration;

use axum::{extract::Request, response::Response};
use futures_util::future::join_all;
use idem_core::{BoxError, Guard, Settings, memory::MemoryStore};
use idem_tower::Mark;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};

use crate::rig::{Draft, Rig, Wire, assert_waits, post, receipt, soon, until};

const LONG: Duration = Duration::from_mins(5);

#[tokio::test]
async fn inner_capacity_is_reserved_used_and_given_back() {
    let rig = Rig::new();
    let handler = rig.clone();
    let mut service = ServiceBuilder::new().layer(rig.layer()).concurrency_limit(1).service_fn(
        move |request: Request<_>| {
            let (rig, headers) = (handler.clone(), request.headers().clone());
            async move {
                rig.run(&headers).await;
                Ok::<_, BoxError>(receipt())
            }
        },
    );
    let first = tokio::spawn(service.ready().await.unwrap().call(post("k").held().0));
    rig.until_runs(1).await;
    first.abort();
    assert_waits(ServiceExt::<Request>::ready(&mut service)).await;

    rig.release();
    let requests = [post("k"), post("k").body("other"), post(""), Draft::keyless(), post("new")];
    for (request, status) in requests.into_iter().zip([201, 422, 400, 201, 201]) {
        let ready = soon(service.ready()).await.unwrap();
        assert_eq!(ready.call(request.0).await.unwrap().status(), status);
    }
    assert_eq!(rig.runs(), 3);
}

#[tokio::test]
async fn a_readiness_error_is_passed_on_and_claims_no_key() {
    use std::task::{Context, Poll};

    #[derive(Clone)]
    struct Closed;
    impl<R> Service<R> for Closed {
        type Response = Response;
        type Error = &'static str;
        type Future = std::future::Pending<Result<Response, Self::Error>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
            Poll::Ready(Err("closed"))
        }
        fn call(&mut self, _: R) -> Self::Future {
            unreachable!("it is never ready")
        }
    }

    let rig = Rig::new();
    assert_eq!(rig.layer().layer(Closed).oneshot(post("k").0).await.unwrap_err(), "closed");
    assert_eq!(rig.store.total_calls(), 0);
}

#[tokio::test]
async fn waiting_duplicates_get_the_first_response() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer().wait(LONG));
        let first = client.spawn(post("k").held());
        rig.until_runs(1).await;
        let waiters: Vec<_> = (0..20).map(|_| client.spawn(post("k"))).collect();
        rig.until_callers(21).await;
        rig.release();

        let first = first.await.unwrap();
        for waiter in waiters {
            waiter.await.unwrap().assert_replays(&first);
        }
        assert_eq!(rig.runs(), 1);
    }
}

#[tokio::test]
async fn a_wait_that_runs_out_gives_409() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer().wait(Duration::from_millis(20)));
    let _first = client.spawn(post("k").held());
    rig.until_runs(1).await;
    client.send(post("k")).await.assert_refused(409, "KEY_CONFLICT");
}

#[tokio::test]
async fn one_waiter_runs_if_the_first_request_did_not() {
    let rig = Rig::new();
    let client = rig.serve(Wire::Direct, rig.layer().wait(LONG), |request: Request| async move {
        (request.headers().contains_key("x-busy").then_some(Mark::NotExecuted), receipt())
    });
    let _first = client.spawn(post("k").header("x-busy", "1").held());
    rig.until_runs(1).await;
    let waiters: Vec<_> = (0..20).map(|_| client.spawn(post("k"))).collect();
    rig.until_callers(21).await;
    rig.release();

    let replays =
        join_all(waiters).await.into_iter().flatten().filter(crate::rig::Reply::is_replay);
    assert_eq!((replays.count(), rig.runs()), (19, 2));
}

#[tokio::test]
async fn a_flood_of_waiters_is_bounded_while_other_keys_go_on() {
    let rig = Rig::with(Settings::builder().wait(LONG).max_waiters(100));
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    let _first = client.spawn(post("k").held());
    rig.until_runs(1).await;
    let flood: Vec<_> = (0..2000).map(|_| client.spawn(post("k"))).collect();
    until(|| flood.iter().filter(|task| task.is_finished()).count() == 1900).await;
    client.send(post("other")).await.assert_fresh(201);

    rig.release();
    let replies: Vec<_> = join_all(flood).await.into_iter().flatten().collect();
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(201), count(409), rig.runs()), (100, 1900, 2));
}

#[tokio::test]
async fn a_waiter_that_leaves_gives_up_its_place() {
    for wire in Wire::sockets() {
        let rig = Rig::with(Settings::builder().wait(LONG).max_waiters(1));
        let client = rig.serve_receipts(wire, rig.layer());
        let _first = client.spawn(post("k").held());
        rig.until_runs(1).await;
        for _ in 0..2 {
            let mut waiter = client.spawn(post("k"));
            rig.until_callers(2).await;
            assert_waits(&mut waiter).await;
            waiter.abort();
            rig.until_callers(1).await;
        }
    }
}

#[tokio::test]
async fn a_flood_of_keys_fills_the_store_and_evicts_nothing() {
    let rig = Rig::build(MemoryStore::builder().max_records(100).build(), Guard::builder);
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    let first = client.send(post("k")).await;
    for key in 0..2000 {
        let reply = client.send(post(&key.to_string())).await;
        if key >= 100 {
            reply.assert_refused(503, "STORE_ERROR");
        }
    }
    assert!(rig.runs() <= 100);
    client.send(post("k")).await.assert_replays(&first);
    client.send(Draft::keyless()).await.assert_fresh(201);
}
