//! Whose key it is.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::{
    Router,
    extract::{FromRequestParts, Path},
};
use http::{Response, StatusCode, request::Parts};
use idem_tower::{IdempotencyLayer, scope};

use crate::rig::{Draft, Rig, Wire, channel, post, soon};

fn account(parts: &Parts) -> Option<String> {
    Some(parts.headers.get("x-account")?.to_str().ok()?.to_owned())
}

fn from(account: &str, key: &str) -> Draft {
    post(key).header("x-account", account)
}

#[tokio::test]
async fn each_scope_has_its_own_keys() {
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let layer = IdempotencyLayer::new(&rig.guard, scope::from_fn(account));
        let client = rig.serve_receipts(wire, layer);
        let callers = [("a", "bc"), ("b", "bc"), ("ab", "c"), ("A", "bc")];
        let mut firsts = Vec::new();
        for (account, key) in callers {
            firsts.push(client.send(from(account, key)).await);
        }
        for ((account, key), first) in callers.iter().zip(&firsts) {
            client.send(from(account, key)).await.assert_replays(first);
        }
        assert_eq!(rig.runs(), callers.len());
    }
}

#[tokio::test]
async fn a_missing_scope_is_refused_and_never_falls_into_the_shared_one() {
    let rig = Rig::new();
    let layer = |scope| IdempotencyLayer::new(&rig.guard, scope);
    let shared = rig.serve_receipts(Wire::Direct, layer(scope::shared_by_all_callers()));
    let first = shared.send(from("a", "k")).await;
    shared.send(from("b", "k")).await.assert_replays(&first);

    let scoped = rig.serve_receipts(Wire::Direct, layer(scope::from_fn(account)));
    scoped.send(post("k")).await.assert_refused(403, "SCOPE_MISSING");
    scoped.send(from("", "k")).await.assert_refused(403, "SCOPE_MISSING");
    assert_eq!(rig.runs(), 1);
}

#[tokio::test]
async fn an_async_scope_rejects_with_its_own_response_and_binds_no_key() {
    let by_account = scope::from_async(|parts| {
        let account = account(parts);
        async move {
            tokio::task::yield_now().await;
            account.ok_or_else(|| Response::builder().status(401).body("who?".into()).unwrap())
        }
    });
    let rig = Rig::new();
    let layer = IdempotencyLayer::new(&rig.guard, by_account);
    let client = rig.serve_receipts(Wire::HyperHttp1, layer);
    let stranger = client.send(post("k")).await;
    assert_eq!((stranger.status, &stranger.body[..]), (401, &b"who?"[..]));
    assert_eq!(rig.store.total_calls(), 0);

    let first = client.send(from("a", "k")).await;
    client.send(from("a", "k")).await.assert_replays(&first);
}

#[tokio::test]
async fn revoked_access_never_replays() {
    struct Account;
    impl FromRequestParts<Arc<AtomicBool>> for Account {
        type Rejection = (StatusCode, [(&'static str, &'static str); 1], &'static str);

        fn from_request_parts(
            _: &mut Parts,
            is_revoked: &Arc<AtomicBool>,
        ) -> impl Future<Output = Result<Self, Self::Rejection>> {
            let rejection = (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")], "revoked");
            std::future::ready(if is_revoked.load(SeqCst) { Err(rejection) } else { Ok(Self) })
        }
    }

    let (rig, is_revoked) = (Rig::new(), Arc::new(AtomicBool::new(false)));
    let by_account = scope::extractor_with_state(is_revoked.clone(), |Account| "alice");
    let client = rig.serve_receipts(Wire::AxumHttp1, IdempotencyLayer::new(&rig.guard, by_account));
    let first = client.send(post("k")).await;

    is_revoked.store(true, SeqCst);
    let refused = client.send(post("k")).await;
    assert_eq!((refused.status, &refused.body[..]), (401, &b"revoked"[..]));
    assert_eq!(refused.header("www-authenticate"), Some("Bearer"));

    is_revoked.store(false, SeqCst);
    client.send(post("k")).await.assert_replays(&first);
}

#[tokio::test]
async fn a_path_parameter_can_be_the_scope() {
    let rig = Rig::new();
    let layer = IdempotencyLayer::new(&rig.guard, scope::extractor(|Path(id): Path<u32>| id));
    let client = Wire::Direct.serve(Router::new().route("/{id}", rig.route()).route_layer(layer));
    let first = client.send(post("k").uri("/1")).await;
    client.send(post("k").uri("/2")).await.assert_fresh(201);
    client.send(post("k").uri("/1")).await.assert_replays(&first);
}

#[tokio::test]
async fn a_hook_authorizes_each_replay_and_no_first_call() {
    let rig = Rig::new();
    let layer = rig.layer().authorize_replay(|parts, stored| {
        std::future::ready(parts.headers.contains_key("x-admin") && stored.status == 201)
    });
    let client = rig.serve_receipts(Wire::Direct, layer);
    let first = client.send(post("k")).await;
    first.assert_fresh(201);
    client.send(post("k")).await.assert_refused(403, "REPLAY_DENIED");
    client.send(post("k").header("x-admin", "1")).await.assert_replays(&first);
}

#[tokio::test]
async fn a_denied_caller_does_not_learn_the_location_of_a_response_that_was_not_kept() {
    let rig = Rig::with(idem_core::Settings::builder().max_result_bytes(1));
    let layer = rig.layer().authorize_replay(|_, _| async { false });
    let client = rig.serve(Wire::Direct, layer, |_| async { ([("location", "/secret")], "large") });
    client.send(post("k")).await;
    let problem = client.send(post("k")).await.assert_refused(403, "REPLAY_DENIED");
    assert!(!problem.to_string().contains("secret"));
}

#[tokio::test]
async fn a_missing_scope_is_refused_before_the_body_is_read() {
    let rig = Rig::new();
    let layer = IdempotencyLayer::new(&rig.guard, scope::from_fn(|_| None));
    let app = Router::new().route("/", rig.route().route_layer(layer));
    let (_writer, body) = channel();
    let reply = soon(Wire::Direct.serve(app).send(post("k").body(body))).await;
    reply.assert_refused(403, "SCOPE_MISSING");
}
