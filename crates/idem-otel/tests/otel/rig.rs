//! A guard whose metrics, spans and logs can be read back.

use std::{collections::BTreeMap, fs, num::NonZeroUsize, time::Duration};

use idem_core::{
    Ending, Error, Failure, Guard, Operation, Outcome, Settings,
    memory::{MemoryLocks, MemoryStore},
    reconcile::Unresolved,
    runtime::Backoff,
    store::StoreErrorKind,
    versions::Status,
};
use idem_otel::OtelObserver;
use idem_testkit::{Fault, FaultyStore, Method};
use opentelemetry::{KeyValue, metrics::MeterProvider, trace::TracerProvider};
use opentelemetry_sdk::{
    metrics::{
        InMemoryMetricExporter, SdkMeterProvider,
        data::{AggregatedMetrics, MetricData, ResourceMetrics, ScopeMetrics},
    },
    trace::{InMemorySpanExporter, SdkTracerProvider, SpanData},
};
use tempfile::NamedTempFile;
use tokio::time::sleep;
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::prelude::*;

/// It is in every scope, key, note, request, result and resource.
pub(crate) const PRIVATE: &str = "s3cret";

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) struct Rig {
    pub(crate) store: FaultyStore<MemoryStore>,
    pub(crate) guard: Guard,
    pub(crate) charge: Operation,
    meters: SdkMeterProvider,
    metrics: InMemoryMetricExporter,
    spans: InMemorySpanExporter,
    log: NamedTempFile,
    _subscriber: DefaultGuard,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::observed_by(|meters| OtelObserver::new(&meters.meter("idem")))
    }

    pub(crate) fn observed_by(observer: impl FnOnce(&SdkMeterProvider) -> OtelObserver) -> Self {
        let (metrics, spans) = (InMemoryMetricExporter::default(), InMemorySpanExporter::default());
        let meters = SdkMeterProvider::builder().with_periodic_exporter(metrics.clone()).build();
        let tracers = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
        let log = NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::registry()
            .with(tracing_opentelemetry::layer().with_tracer(tracers.tracer("test")))
            .with(tracing_subscriber::fmt::layer().with_writer(log.reopen().unwrap()));

        let store = FaultyStore::new(MemoryStore::new());
        let settings = Settings::builder().renew_for(secs(0)).max_result_bytes(64).build().unwrap();
        let guard = Guard::builder(store.clone())
            .settings(settings)
            .observer(observer(&meters))
            .reconciler("refund", |_: Unresolved| async { Ok(Ending::NotExecuted) })
            .build();
        let (charge, subscriber) = (guard.operation("charge"), subscriber.set_default());
        Self { store, guard, charge, meters, metrics, spans, log, _subscriber: subscriber }
    }

    /// Every series as `name{labels}`. A histogram gives its `.count` and its `.sum`.
    pub(crate) fn series(&self) -> BTreeMap<String, i64> {
        self.meters.force_flush().unwrap();
        let exports = self.metrics.get_finished_metrics().unwrap();
        let scopes = exports.last().into_iter().flat_map(ResourceMetrics::scope_metrics);
        let mut series = BTreeMap::new();
        for metric in scopes.flat_map(ScopeMetrics::metrics) {
            let mut add = |suffix, labels: Vec<&KeyValue>, value: String| {
                let labels = labels.iter().map(|label| format!("{}={}", label.key, label.value));
                let mut labels: Vec<_> = labels.collect();
                labels.sort();
                let name = format!("{}{suffix}{{{}}}", metric.name(), labels.join(","));
                series.insert(name, value.parse().unwrap());
            };
            match metric.data() {
                AggregatedMetrics::U64(MetricData::Sum(sum)) => sum.data_points().for_each(|p| {
                    add("", p.attributes().collect(), p.value().to_string());
                }),
                AggregatedMetrics::I64(MetricData::Sum(sum)) => sum.data_points().for_each(|p| {
                    add("", p.attributes().collect(), p.value().to_string());
                }),
                AggregatedMetrics::F64(MetricData::Histogram(h)) => h.data_points().for_each(|p| {
                    add(".count", p.attributes().collect(), p.count().to_string());
                    add(".sum", p.attributes().collect(), format!("{:.0}", p.sum()));
                }),
                other => panic!("{other:?}"),
            }
        }
        series
    }

    pub(crate) fn spans(&self) -> Vec<SpanData> {
        self.spans.get_finished_spans().unwrap()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    /// Brings about every event that a guard has.
    pub(crate) async fn do_everything(&self) {
        let (charge, refund) = (&self.charge, &self.guard.operation("refund"));
        // A miss and a conflict, a hit, a mismatch, an invalid key, and a result that is not kept.
        _ = tokio::join!(pay(charge, "a", 2), pay(charge, "a", 2));
        _ = (pay(charge, "a", 2).await, pay(charge, "a", 1).await);
        _ = pay(charge, &"k".repeat(255), 0).await;
        _ = charge.call(PRIVATE, PRIVATE, &0).run(async |_| Ok(PRIVATE.repeat(64))).await;

        // An unknown ending, and its retry.
        let timed_out = async |_| Err::<(), Failure>(PRIVATE.into());
        for _ in 0..2 {
            _ = charge.call(PRIVATE, "b", PRIVATE).run(timed_out).await;
        }
        // A lease is lost, the record is reconciled and taken over, and the late save is refused.
        _ = tokio::join!(pay(refund, "c", 40), async {
            sleep(secs(35)).await;
            pay(refund, "c", 40).await
        });
        // A save is deferred, and lands.
        self.store.inject(Method::Replace, Fault::Fail(StoreErrorKind::Unavailable), 3);
        _ = pay(charge, "d", 0).await;
        self.guard.drain(secs(10)).await.unwrap();

        // One holder keeps a lock until it is lost, and another gives up on it.
        let locks = self.guard.locks(MemoryLocks::new());
        let locks = locks.with_retries(2, Backoff::new(Duration::ZERO, Duration::ZERO));
        let hold = || locks.hold(PRIVATE, |_| sleep(secs(31)));
        _ = tokio::join!(hold(), hold());

        let versions = charge.versions();
        let history = versions.key(PRIVATE, PRIVATE).unwrap();
        let fingerprint = idem_core::Fingerprint::of_bytes(b"");
        history.record(fingerprint, PRIVATE, Status::Succeeded).await.unwrap();
        history.clear().await.unwrap();
        self.guard.purge(NonZeroUsize::MIN).await.unwrap();
    }
}

/// Work that takes `seconds`.
pub(crate) async fn pay(
    operation: &Operation,
    key: &str,
    seconds: u64,
) -> Result<Outcome<String>, Error> {
    let call = operation.call(PRIVATE, format!("{PRIVATE}-{key}"), &(PRIVATE, seconds));
    let work = async |_| {
        sleep(secs(seconds)).await;
        Ok(PRIVATE.to_owned())
    };
    call.note(PRIVATE).run(work).await
}
