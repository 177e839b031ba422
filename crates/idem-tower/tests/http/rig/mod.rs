//! A guard, a handler that counts its runs, and a server for them.

mod client;
mod server;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::channel::{Channel, Sender};
use idem_core::{
    BoxError, CancellationToken, Guard, GuardBuilder, RecordId, Settings, memory::MemoryStore,
    settings::SettingsBuilder,
};
use idem_testkit::FaultyStore;
use idem_tower::{DEFAULT_OPERATION, IdempotencyLayer, scope};
use tokio::time::{sleep, timeout};

pub(crate) use self::{
    client::{Client, Draft, Reply, next_chunk, post},
    server::Wire,
};

/// Far longer than anything here takes, so that a hang fails its test.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) guard: Guard,
    pub(crate) store: FaultyStore<MemoryStore>,
    runs: Arc<AtomicUsize>,
    callers: Arc<AtomicUsize>,
    released: CancellationToken,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Settings::builder())
    }

    pub(crate) fn with(settings: SettingsBuilder) -> Self {
        let settings = settings.build().unwrap();
        Self::build(MemoryStore::new(), |store| Guard::builder(store).settings(settings))
    }

    pub(crate) fn build(
        store: MemoryStore,
        guard: impl FnOnce(FaultyStore<MemoryStore>) -> GuardBuilder,
    ) -> Self {
        let store = FaultyStore::new(store);
        Self {
            guard: guard(store.clone()).build(),
            store,
            runs: Arc::default(),
            callers: Arc::default(),
            released: CancellationToken::new(),
        }
    }

    /// The default layer, with one account.
    pub(crate) fn layer(&self) -> IdempotencyLayer {
        IdempotencyLayer::new(&self.guard, scope::from_fn(|_| Some("alice".into())))
    }

    /// The record of `key` under [`layer`](Self::layer).
    pub(crate) fn record_id(&self, key: &str) -> RecordId {
        self.guard.operation(DEFAULT_OPERATION).record_id("alice", key).unwrap()
    }

    /// Serves `handler` behind `layer`. A [held](Draft::held) request waits for `release` first.
    pub(crate) fn serve<F: Future<Output: IntoResponse> + Send>(
        &self,
        wire: Wire,
        layer: IdempotencyLayer,
        handler: impl Fn(Request) -> F + Clone + Send + Sync + 'static,
    ) -> Client {
        let rig = self.clone();
        server::start(wire, layer, self.callers.clone(), move |request| {
            let (rig, handler) = (rig.clone(), handler.clone());
            Box::pin(async move {
                rig.run(request.headers()).await;
                handler(request).await.into_response()
            })
        })
    }

    /// Serves a handler that answers 201 with a body that no other run has.
    pub(crate) fn serve_receipts(&self, wire: Wire, layer: IdempotencyLayer) -> Client {
        self.serve(wire, layer, |_| async { receipt() })
    }

    /// Serves one response, whose body the test writes.
    pub(crate) fn serve_stream(&self, wire: Wire, head: Response<()>) -> (Client, Writer) {
        let (writer, body) = channel();
        let response = Arc::new(Mutex::new(Some(head.map(|()| body))));
        let handler = move |_| std::future::ready(response.lock().unwrap().take().unwrap());
        (self.serve(wire, self.layer(), handler), writer)
    }

    /// The handler of [`serve_receipts`](Self::serve_receipts), for a router of the test's own.
    pub(crate) fn route(&self) -> axum::routing::MethodRouter {
        let rig = self.clone();
        axum::routing::post(move |headers: HeaderMap| async move {
            rig.run(&headers).await;
            receipt()
        })
    }

    pub(crate) async fn run(&self, headers: &HeaderMap) {
        self.runs.fetch_add(1, SeqCst);
        if headers.contains_key(client::HOLD) {
            self.released.cancelled().await;
        }
    }

    pub(crate) fn release(&self) {
        self.released.cancel();
    }

    /// How often the handler has begun.
    pub(crate) fn runs(&self) -> usize {
        self.runs.load(SeqCst)
    }

    pub(crate) async fn until_runs(&self, count: usize) {
        until(|| self.runs() == count).await;
    }

    /// Waits until the server awaits the responses of just `count` requests.
    pub(crate) async fn until_callers(&self, count: usize) {
        until(|| self.callers.load(SeqCst) == count).await;
    }

    pub(crate) async fn drain(&self) {
        self.guard.drain(PATIENCE).await.unwrap();
    }
}

pub(crate) fn receipt() -> Response {
    (StatusCode::CREATED, idem_core::keys::random()).into_response()
}

pub(crate) type Writer = Sender<Bytes, BoxError>;

/// A body of unknown length, which ends when its writer is dropped.
pub(crate) fn channel() -> (Writer, Body) {
    let (writer, body) = Channel::new(1);
    (writer, Body::new(body))
}

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("it hangs")
}

pub(crate) async fn until(holds: impl Fn() -> bool) {
    soon(async {
        while !holds() {
            sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

/// Asserts that `future` stays pending for a while. A slow machine cannot make this fail.
pub(crate) async fn assert_waits(future: impl Future) {
    assert!(timeout(Duration::from_millis(50), future).await.is_err(), "it did not wait");
}
