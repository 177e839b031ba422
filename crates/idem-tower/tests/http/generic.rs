//! The layer for services that are not HTTP.

use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use idem_core::{
    BoxError, Error, ErrorCode, Fingerprint, Guard,
    memory::MemoryStore,
    middleware::{Extractors, Handled, Middleware},
};
use idem_tower::generic::MiddlewareLayer;
use tokio::time::{sleep, timeout};
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneService};

const SECOND: Duration = Duration::from_secs(1);

struct Job {
    key: Option<&'static str>,
    error: Option<&'static str>,
    fence: u64,
}

/// A service that takes a second, has room for one job at a time, and answers with its fence.
struct Rig {
    service: BoxCloneService<Job, Handled<u64>, BoxError>,
    runs: Arc<AtomicU64>,
}

impl Rig {
    fn new() -> Self {
        let extractors = Extractors {
            key: |job: &Job| job.key.map(str::as_bytes),
            scope: |_| "worker".into(),
            operation: |_| "job",
            fingerprint: |_| Fingerprint::of(&()),
        };
        let layer =
            MiddlewareLayer::new(Middleware::new(&Guard::new(MemoryStore::new()), extractors))
                .on_attempt(|job, attempt| job.fence = attempt.fence().get())
                .not_executed_if(|error| error.to_string() == "busy");
        let runs = Arc::new(AtomicU64::new(0));
        let counter = runs.clone();
        let work = move |job: Job| {
            let counter = counter.clone();
            async move {
                sleep(SECOND).await;
                counter.fetch_add(1, Relaxed);
                job.error.map_or(Ok(job.fence), Err)
            }
        };
        // The limit panics if it is called without having been polled.
        let service = ServiceBuilder::new().layer(layer).concurrency_limit(1).service_fn(work);
        Self { service: BoxCloneService::new(service), runs }
    }

    fn send(
        &self,
        key: Option<&'static str>,
        error: Option<&'static str>,
    ) -> impl Future<Output = Result<Handled<u64>, BoxError>> {
        self.service.clone().oneshot(Job { key, error, fence: 0 })
    }
}

fn code(error: &BoxError) -> Option<ErrorCode> {
    error.downcast_ref().map(Error::code)
}

#[tokio::test(start_paused = true)]
async fn the_inner_service_finishes_and_is_recorded_after_its_caller_leaves() {
    let rig = Rig::new();
    timeout(SECOND / 2, rig.send(Some("key"), None)).await.unwrap_err();
    sleep(SECOND).await;

    assert_matches!(rig.send(Some("key"), None).await, Ok(Handled::Hit(hit)) if hit.value == 1);
    assert_eq!(rig.runs.load(Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn an_inner_error_is_unknown_unless_it_is_picked_as_not_executed() {
    let rig = Rig::new();
    for error in [Some("timeout"), None] {
        let error = rig.send(Some("a"), error).await.unwrap_err();
        assert_eq!(code(&error), Some(ErrorCode::OutcomeUnknown));
    }
    let error = rig.send(Some("b"), Some("busy")).await.unwrap_err();
    assert_eq!(code(&error), Some(ErrorCode::NotExecuted));
    assert_matches!(rig.send(Some("b"), None).await, Ok(Handled::Miss(miss)) if miss.value == 2);
}

#[tokio::test(start_paused = true)]
async fn a_request_with_no_key_is_untouched() {
    let rig = Rig::new();
    assert_eq!(rig.send(None, None).await.unwrap(), Handled::Passthrough(0));
    assert_eq!(rig.send(None, Some("busy")).await.unwrap_err().to_string(), "busy");
    timeout(SECOND / 2, rig.send(None, None)).await.unwrap_err();
    sleep(SECOND).await;
    assert_eq!(rig.runs.load(Relaxed), 2, "dropping it should stop it");
}
