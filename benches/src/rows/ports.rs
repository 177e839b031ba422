//! What surrounds the guard, on the memory adapters, at the usual size and at ten times it.

use std::{hint::black_box, num::NonZeroU16, sync::Arc, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, future::try_join_all, stream};
use idem_core::{
    Fingerprint, Guard, Operation,
    cache::{Lookup, Put, Region},
    lock::{LockProvider, Locks, Owner},
    memory::{MemoryCache, MemoryLocks, MemoryStore},
    metrics::Metrics,
    middleware::{Extractors, Middleware},
    observe::Observer,
    versions::{Status, Strategy},
};
use idem_otel::OtelObserver;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};

use super::memory::{Idem, work};
use crate::{
    contest::{self, Contender, Pair, Plan, Subject},
    report::Report,
    timing::micros,
    workload::{REQUEST, RESPONSE, RETENTION, SCOPE},
};

pub fn run(report: &mut Report) -> Result<()> {
    let runtime = contest::runtime(1)?;
    for scale in [1, 10] {
        if report.wants("ports-calls") {
            calls(report, 1, scale * 20_000)?;
        }
        if report.wants("ports-locks") {
            runtime.block_on(locks(report, scale * 1000))?;
            runtime.block_on(turns(report, scale * 8));
        }
        if report.wants("ports-versions") {
            runtime.block_on(versions(report, scale * 10))?;
        }
        if report.wants("ports-cache") {
            runtime.block_on(cache(report, scale * 10_000, RESPONSE.len()));
        }
    }
    if report.wants("ports-cache") {
        runtime.block_on(cache(report, 10_000, 10 * RESPONSE.len()));
    }
    if report.wants("ports-calls") {
        calls(report, 64, 40_000)?;
    }
    Ok(())
}

/// The base workload with each addition, in turns with the plain guard.
fn calls(report: &mut Report, callers: usize, keys: usize) -> Result<()> {
    let meters = SdkMeterProvider::builder();
    let meters = meters.with_periodic_exporter(InMemoryMetricExporter::default()).build();
    let contenders = [
        Contender::new("plain guard", async || Ok(Idem::new(MemoryStore::new()))),
        Contender::new("in-process metrics", async || Ok(observed(Metrics::new()))),
        Contender::new("OpenTelemetry", async || {
            Ok(observed(OtelObserver::new(&meters.meter("idem"))))
        }),
        Contender::new("middleware", async || Ok(Through::new())),
        Contender::new("distributed guard", async || Ok(Locked::new())),
    ];
    let target = Pair { first: 0.0, replay: 0.0 };
    let plan = Plan { name: "ports-calls", target, callers, keys, rounds: 7 };
    for (name, rate) in contest::runtime(callers)?.block_on(contest::run(plan, &contenders))?.rates
    {
        for (call, rate) in [("first call", rate.first), ("replay", rate.replay)] {
            let name = format!("{name}, {call} ({keys} keys, {callers} at a time)");
            report.figure(name, 1e6 / rate, "µs");
        }
    }
    Ok(())
}

fn observed(observer: impl Observer) -> Idem {
    Idem(Guard::builder(MemoryStore::new()).observer(observer).build().operation("charge"))
}

/// The request is its key, in an array so that making it costs nothing.
#[derive(Clone)]
struct Through(Arc<Middleware<[u8; 36], Bytes>>);

impl Through {
    fn new() -> Self {
        let extractors = Extractors {
            key: |key: &[u8; 36]| Some(key),
            scope: |_| SCOPE.into(),
            operation: |_| "charge",
            fingerprint: |_| Ok(Fingerprint::of_bytes(REQUEST)),
        };
        Self(Arc::new(Middleware::new(&Guard::new(MemoryStore::new()), extractors)))
    }
}

impl Subject for Through {
    async fn call(&mut self, key: &str) {
        let handled =
            self.0.handle(key.as_bytes().try_into().unwrap(), async |_, _| Ok(work().into()));
        assert_eq!(handled.await.unwrap().into_response().unwrap().len(), RESPONSE.len());
    }
}

#[derive(Clone)]
struct Locked(Operation, Locks);

impl Locked {
    fn new() -> Self {
        let guard = Guard::new(MemoryStore::new());
        Self(guard.operation("charge"), guard.locks(MemoryLocks::new()))
    }
}

impl Subject for Locked {
    async fn call(&mut self, key: &str) {
        let call = self.0.call_fingerprinted(SCOPE, key, Fingerprint::of_bytes(REQUEST));
        let locked = call.locked(&self.1).run(async |_, _| Ok(Bytes::from(work()))).await;
        assert_eq!(locked.unwrap().outcome.value.len(), RESPONSE.len());
    }
}

async fn locks(report: &mut Report, others: usize) -> Result<()> {
    let provider = MemoryLocks::new();
    let locks = Guard::new(MemoryStore::new()).locks(provider.clone());
    for other in 0..others {
        provider.acquire(&locks.resource_id(other.to_string()), Owner(1), RETENTION).await?;
    }
    let hold = micros(async |n| _ = locks.hold(n.to_le_bytes(), async |_| ()).await.unwrap());
    report.figure(format!("take and release a lock, {others} others held"), hold.await, "µs");
    Ok(())
}

/// Callers that want one lock at once, against the same work done one after another.
async fn turns(report: &mut Report, callers: usize) {
    let locks = Guard::new(MemoryStore::new()).locks(MemoryLocks::new());
    let work = || tokio::time::sleep(Duration::from_millis(1));
    let in_line = micros(async |_| stream::iter(0..callers).for_each(|_| work()).await).await;
    let crowd = micros(async |_| {
        try_join_all((0..callers).map(|_| locks.hold(SCOPE, |_| work()))).await.unwrap();
    });
    report.figure(format!("{callers} callers take turns at a lock"), crowd.await / 1e3, "ms");
    report.figure(format!("their work alone, {callers} times"), in_line / 1e3, "ms");
}

async fn versions(report: &mut Report, kept: usize) -> Result<()> {
    let versions = Guard::new(MemoryStore::new()).operation("quote").versions();
    let limit = NonZeroU16::try_from(u16::try_from(kept)?)?;
    let versions = versions.with_strategy(Strategy::Append).with_max_versions(limit);
    let (key, response) = (versions.key(SCOPE, "cart")?, Bytes::from_static(RESPONSE));

    let record = micros(async |n| {
        let fingerprint = Fingerprint::of_bytes(&n.to_le_bytes());
        key.record(fingerprint, &response, Status::Succeeded).await.unwrap();
    });
    report.figure(format!("record a version, {kept} kept"), record.await, "µs");
    assert_eq!(key.list().await?.len(), kept);
    let latest = micros(async |_| _ = black_box(key.latest().await.unwrap().unwrap()));
    report.figure(format!("read the latest version, {kept} kept"), latest.await, "µs");
    Ok(())
}

async fn cache(report: &mut Report, entries: usize, size: usize) {
    // An entry's metadata takes less than 40 bytes.
    let region = Region::new("pages", MemoryCache::new(entries * (size + 40)));
    let (value, count) = (Bytes::from(vec![b'x'; size]), entries as u64);
    let put = async |n: u64| {
        assert!(region.put(n.to_le_bytes(), &value, Put::upsert(RETENTION)).await.is_applied());
    };
    for n in 0..count {
        put(n).await;
    }
    let mut figure = |what, time| {
        report.figure(format!("cache {what}, {entries} entries of {size} bytes"), time, "µs");
    };
    let hit = async |n: u64| {
        assert!(matches!(region.get((n % count).to_le_bytes()).await, Lookup::Hit(_)));
    };
    figure("hit", micros(hit).await);
    figure("upsert", micros(async |n| put(n % count).await).await);
    figure("write that evicts", micros(async |n| put(count + n).await).await);
}
