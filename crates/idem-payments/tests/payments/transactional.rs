//! The layer in transaction mode, in process, on a SQLite file.

use std::time::Duration;

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::Path,
    http::{Request, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use idem_core::{Guard, Settings, store::Namespace};
use idem_sql::{SqliteStore, sqlx};
use idem_tower::{IdempotencyLayer, Mark, StoredResponse, Tx, scope};
use tempfile::TempDir;
use tokio::{sync::Notify, time::sleep};
use tower::ServiceExt;

static AT_GATE: Notify = Notify::const_new();
static GATE: Notify = Notify::const_new();

/// Writes an order, and then ends as the path says.
async fn handler(Path(end): Path<String>, mut tx: Tx<SqliteStore>) -> Response {
    let parent = if end == "dangling" { 2 } else { 1 };
    sqlx::query("INSERT INTO orders VALUES (?)").bind(parent).execute(&mut *tx).await.unwrap();
    let chunks = |count, size| {
        stream::repeat(Bytes::from(vec![b'x'; size])).take(count).then(async |chunk| {
            sleep(Duration::from_millis(20)).await;
            Ok::<_, !>(chunk)
        })
    };
    match &*end {
        "panic" => panic!("the handler is broken"),
        "marked" => (StatusCode::OK, Mark::NotExecuted, "marked").into_response(),
        "stream" => Body::from_stream(chunks(5, 2)).into_response(),
        "large" => Body::from_stream(chunks(4, 1 << 19)).into_response(),
        "broken" => Body::from_stream(stream::iter([Ok("x"), Err("torn")])).into_response(),
        "leaked" => {
            let mut response = "leaked".into_response();
            response.extensions_mut().insert(std::sync::Arc::new(std::sync::Mutex::new(tx)));
            response
        }
        "gated" => {
            AT_GATE.notify_one();
            GATE.notified().await;
            "placed".into_response()
        }
        "stuck" => std::future::pending().await,
        "dangling" => "placed".into_response(),
        status => {
            (status.parse::<StatusCode>().unwrap(), idem_core::keys::random()).into_response()
        }
    }
}

struct Shop {
    app: Router,
    store: SqliteStore,
    guard: Guard,
    _dir: TempDir,
}

impl Shop {
    async fn open() -> Self {
        Self::open_with(|layer| layer).await
    }

    async fn open_with(adapt: impl FnOnce(IdempotencyLayer) -> IdempotencyLayer) -> Self {
        let dir = TempDir::new().unwrap();
        let url = format!("sqlite://{}/shop.db", dir.path().display());
        let store = SqliteStore::connect(&url, Namespace::default()).await.unwrap();
        let tables = "CREATE TABLE shops (id INTEGER PRIMARY KEY); INSERT INTO shops VALUES (1); \
                      CREATE TABLE orders (shop REFERENCES shops DEFERRABLE INITIALLY DEFERRED)";
        sqlx::raw_sql(tables).execute(store.pool()).await.unwrap();
        let guard = Guard::new(store.clone());
        let layer = IdempotencyLayer::new(&guard, scope::shared_by_all_callers());
        let layer = adapt(layer.transactional(store.clone()));
        let app =
            Router::new().route("/{end}", post(handler).merge(get(handler))).route_layer(layer);
        Self { app, store, guard, _dir: dir }
    }

    async fn send(&self, request: axum::http::request::Builder) -> Response {
        self.app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()
    }

    async fn head(&self, end: &str) -> Response {
        self.send(Request::post(format!("/{end}")).header("idempotency-key", "cart-7")).await
    }

    /// The status, whether it is a replay, and the body.
    async fn post(&self, end: &str) -> (u16, bool, Bytes) {
        let (head, body) = self.head(end).await.into_parts();
        let is_replay = head.headers.contains_key("idempotent-replayed");
        (head.status.as_u16(), is_replay, to_bytes(body, usize::MAX).await.unwrap())
    }

    async fn orders(&self) -> i64 {
        sqlx::query_scalar("SELECT count(*) FROM orders")
            .fetch_one(self.store.pool())
            .await
            .unwrap()
    }
}

#[tokio::test]
async fn below_400_commits_and_a_4xx_is_recorded_with_the_writes_undone() {
    for (status, orders) in [(201, 1), (303, 1), (400, 0), (499, 0)] {
        let (shop, end) = (Shop::open().await, status.to_string());
        let first = shop.post(&end).await;
        assert_eq!((first.0, first.1), (status, false));
        assert_eq!(shop.post(&end).await, (status, true, first.2));
        assert_eq!(shop.orders().await, orders);
        assert_eq!(shop.post("200").await.0, 422);
    }
}

#[tokio::test]
async fn every_other_end_rolls_back_and_frees_the_key() {
    let ends = [
        ("500", 500),
        ("marked", 200),
        ("panic", 503),
        ("broken", 503),
        ("dangling", 503),
        ("leaked", 503),
    ];
    for (end, status) in ends {
        let shop = Shop::open().await;
        let (found, _, body) = shop.post(end).await;
        assert_eq!(found, status, "{end}");
        assert_eq!(String::from_utf8_lossy(&body).contains("NOT_EXECUTED"), status == 503, "{end}");
        assert_eq!(shop.orders().await, 0, "{end}");
        assert_eq!((shop.post("201").await.0, shop.orders().await), (201, 1), "{end}");
    }
}

#[tokio::test]
async fn the_head_of_a_stream_leaves_only_after_the_commit() {
    let shop = Shop::open().await;
    let first = shop.head("stream").await;
    assert_eq!(shop.orders().await, 1);
    assert_eq!(to_bytes(first.into_body(), 100).await.unwrap(), "xxxxxxxxxx");
    assert_eq!(shop.post("stream").await, (200, true, "xxxxxxxxxx".into()));
}

#[tokio::test]
async fn a_response_too_large_to_keep_commits_and_arrives_whole() {
    let shop = Shop::open().await;
    assert_eq!(shop.post("large").await.2.len(), 2 << 20);
    assert!(String::from_utf8_lossy(&shop.post("large").await.2).contains("RESPONSE_NOT_KEPT"));
    assert_eq!(shop.orders().await, 1);
}

#[tokio::test]
async fn a_handler_commits_after_its_client_has_left() {
    let shop = Shop::open().await;
    tokio::select! {
        _ = shop.head("gated") => panic!("the handler should wait at its gate"),
        () = AT_GATE.notified() => {}
    }
    GATE.notify_one();
    shop.guard.drain(Duration::from_mins(1)).await.unwrap();
    assert_eq!(shop.orders().await, 1);
    assert_eq!(shop.post("gated").await, (200, true, "placed".into()));
}

#[tokio::test]
async fn a_transform_does_not_change_what_commits() {
    let gone = |stored: &mut StoredResponse| stored.status = StatusCode::GONE;
    let shop = Shop::open_with(|layer| layer.transform(gone)).await;
    assert_eq!((shop.post("201").await.0, shop.post("201").await.0), (201, 410));
    assert_eq!(shop.orders().await, 1);
}

#[tokio::test]
async fn a_request_that_has_no_transaction_is_refused() {
    let shop = Shop::open().await;
    assert_eq!(shop.send(Request::post("/201")).await.status(), 400);
    let unguarded = shop.send(Request::get("/201")).await;
    assert_eq!(unguarded.status(), 500);
    let reason = to_bytes(unguarded.into_body(), 1000).await.unwrap();
    assert!(reason.starts_with(b"the request has no transaction"));
    assert_eq!(shop.orders().await, 0);
}

#[tokio::test]
async fn a_handler_past_its_time_limit_is_rolled_back() {
    let settings = Settings::builder().lease(Duration::from_secs(2)).renew_for(Duration::ZERO);
    let shop = Shop::open_with(|layer| layer.settings(settings.build().unwrap())).await;
    assert_eq!(shop.post("stuck").await.0, 503);
    assert_eq!(shop.post("201").await.0, 201);
    assert_eq!(shop.orders().await, 1);
}
