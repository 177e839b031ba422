//! What the fuzz targets share: a runtime, and a guarded HTTP service that counts its runs.

use std::{
    future::ready,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use idem_core::{Guard, memory::MemoryStore};
use idem_tower::{IDEMPOTENCY_KEY, IdempotencyLayer, scope};
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, ServiceExt, service_fn};

/// Runs `future` on a runtime that outlives each input.
pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(future)
}

/// A handler that answers 200, behind the layer.
pub struct Server {
    /// The layer's guard.
    pub guard: Guard,
    runs: Arc<AtomicUsize>,
}

impl Default for Server {
    fn default() -> Self {
        Self { guard: Guard::new(MemoryStore::new()), runs: Arc::default() }
    }
}

impl Server {
    /// How often the handler has run.
    pub fn runs(&self) -> usize {
        self.runs.load(Relaxed)
    }

    /// Sends a body under the key `k`.
    pub fn post(&self, media_type: &str, body: &[u8]) -> StatusCode {
        self.send(&[HeaderValue::from_static("k")], media_type, body)
    }

    /// Sends a body with one key header for each of `keys`, and reads the whole response.
    pub fn send(&self, keys: &[HeaderValue], media_type: &str, body: &[u8]) -> StatusCode {
        let head = Request::post("/").header(CONTENT_TYPE, media_type);
        let head = keys.iter().fold(head, |head, key| head.header(IDEMPOTENCY_KEY, key));
        let request = head.body(Full::new(Bytes::copy_from_slice(body))).unwrap();

        let runs = self.runs.clone();
        let handler = service_fn(move |_| {
            runs.fetch_add(1, Relaxed);
            ready(Ok::<_, !>(Response::new(Full::new(Bytes::from_static(b"done")))))
        });
        let layer = IdempotencyLayer::new(&self.guard, scope::shared_by_all_callers());
        block_on(async {
            let (head, body) = layer.layer(handler).oneshot(request).await.unwrap().into_parts();
            body.collect().await.unwrap();
            head.status
        })
    }
}
