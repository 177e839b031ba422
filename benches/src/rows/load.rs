//! The guard in a running service: no key, work that awaits, a hot key, and records that expire.

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderValue, Request};
use http_body_util::Full;
use idem_core::{CancellationToken, Guard, memory::MemoryStore};
use tokio::task::{JoinSet, yield_now};
use tower::{Layer, service_fn};

use super::{
    layer::{Client, handler, layer, request, send},
    memory::Idem,
};
use crate::{
    contest::{self, Subject},
    report::Report,
    timing::{median, micros},
    workload::{REQUEST, SCOPE, fresh_keys},
};

pub fn run(report: &mut Report) -> Result<()> {
    if !report.wants("load") {
        return Ok(());
    }
    contest::runtime(1)?.block_on(async {
        without_key(report).await;
        awaiting(report).await?;
        for (live, keys) in [(10_000, 200_000), (100_000, 1_000_000)] {
            let name =
                format!("p99 of first calls while about {live} records expire and are purged");
            report.figure(name, p99_while_expiring(live, keys).await?, "µs");
        }
        anyhow::Ok(())
    })?;
    for waiters in [100, 1000] {
        let runtime = contest::runtime(waiters)?;
        let times =
            (0..15).map(|_| runtime.block_on(hot_key(waiters))).collect::<Result<Vec<_>>>()?;
        let name = format!("from the end of the work until {waiters} waiters have its result");
        report.figure(name, median(times), "µs");
    }
    Ok(())
}

async fn without_key(report: &mut Report) {
    let plain =
        || request(None, HeaderValue::from_static("application/json"), Full::from(&REQUEST[..]));
    let mut bare = service_fn(handler);
    let mut layered = layer(&Guard::new(MemoryStore::new())).layer(service_fn(handler));
    let time = micros(async |_| _ = send(&mut bare, plain()).await).await;
    report.figure("request without the layer", time * 1e3, "ns");
    let time = micros(async |_| _ = send(&mut layered, plain()).await).await;
    report.figure("request without a key, through the layer", time * 1e3, "ns");
}

async fn awaiting(report: &mut Report) -> Result<()> {
    async fn yielding<B>(request: Request<B>) -> Result<http::Response<Full<Bytes>>, !> {
        yield_now().await;
        handler(request).await
    }

    let mut times = Vec::new();
    for _ in 0..9 {
        let client = Client(layer(&Guard::new(MemoryStore::new())).layer(service_fn(yielding)));
        times.push(1e6 / contest::pass(&client, &fresh_keys(20_000), 64).await?);
    }
    report.figure("first call, handler that yields once", median(times), "µs");
    Ok(())
}

/// Retention is set so that about `live` records are live at a million calls a second.
async fn p99_while_expiring(live: u64, keys: usize) -> Result<f64> {
    let guard = Guard::new(MemoryStore::new());
    let mut idem = Idem(guard.operation("charge").with_retention(Duration::from_micros(live)));
    let stop = CancellationToken::new();
    let purges = std::thread::spawn({
        let (stop, runtime) = (stop.clone(), contest::runtime(1)?);
        move || {
            while !stop.is_cancelled() {
                runtime.block_on(guard.purge(NonZeroUsize::MAX))?;
                std::thread::sleep(Duration::from_millis(5));
            }
            anyhow::Ok(())
        }
    });

    let mut times = Vec::with_capacity(keys);
    for key in fresh_keys(keys).iter() {
        let started = Instant::now();
        idem.call(key).await;
        times.push(started.elapsed());
    }
    stop.cancel();
    purges.join().expect("the purging thread does not panic")?;
    Ok(times.select_nth_unstable(keys * 99 / 100).1.as_secs_f64() * 1e6)
}

async fn hot_key(waiters: usize) -> Result<f64> {
    let charge =
        Guard::new(MemoryStore::new()).operation("charge").with_wait(Duration::from_secs(10));
    let mut calls = JoinSet::new();
    for _ in 0..=waiters {
        let charge = charge.clone();
        calls.spawn(async move {
            let mut ended = None;
            let work = async |_| {
                tokio::time::sleep(Duration::from_millis(50)).await;
                ended = Some(Instant::now());
                Ok(())
            };
            charge
                .call(SCOPE, "hot", &())
                .run(work)
                .await
                .map(drop)
                .map(|()| (ended, Instant::now()))
        });
    }
    let calls = calls.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let [ended] = calls.iter().filter_map(|(ended, _)| *ended).collect::<Vec<_>>()[..] else {
        anyhow::bail!("the hot key did not run exactly once");
    };
    let last = calls.iter().map(|(_, answered)| *answered).max().unwrap_or(ended);
    Ok((last - ended).as_secs_f64() * 1e6)
}
