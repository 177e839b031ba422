//! Steady load with a short retention, under which nothing may grow.
//!
//! The layer is served from this process, since only there can Tokio's tasks be counted.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use axum::{Router, http::StatusCode, routing::post};
use humantime::parse_duration;
use idem_core::{Ending, Guard, Settings, keys, sweep::Sweeper};
use idem_tower::{DEFAULT_OPERATION, IdempotencyLayer, scope};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{
    backend::{Backend, Kind},
    client::{Client, Reply},
    payment::Payment,
};

const ROUNDS: usize = 12;
const CLIENTS_PER_STORE: usize = 8;

/// What is sampled, and by how much the last rounds may exceed the first: an allocator holds on
/// to pages, and a pool has more or fewer idle connections.
const GAUGES: [(&str, usize); 3] = [("KiB resident", 4096), ("tasks", 8), ("open files", 16)];

/// Check that memory, tasks and connections stay flat under steady load
#[derive(clap::Args)]
pub(crate) struct Soak {
    /// How long the load lasts
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    duration: Duration,
    /// With one that outlasts the run, the memory store grows and the check fails
    #[arg(long, default_value = "2s", value_parser = parse_duration)]
    retention: Duration,
    /// The stores to serve from, all at once
    #[arg(default_values = ["memory", "redis", "postgres", "mysql", "sqlite"])]
    stores: Vec<Kind>,
}

pub(crate) fn run(Soak { duration, retention, stores: kinds }: Soak) -> Result<()> {
    let backends: Vec<_> = kinds.iter().map(|&kind| Backend::start(kind)).collect::<Result<_>>()?;
    let runtime = Runtime::new()?;
    let serve = |backend| runtime.block_on(serve(backend, retention));
    let services: Vec<_> = backends.iter().map(serve).collect::<Result<_>>()?;

    let (paid, mut samples) = (AtomicUsize::new(0), Vec::new());
    println!("{:>14}{}", "answers", row(GAUGES.map(|(name, _)| name)));
    let mut answers = 0;
    for _ in 0..ROUNDS {
        answers += load(&backends, &services, &paid, duration / u32::try_from(ROUNDS)?)?;
        // At rest the counts are exact, and whatever is left has leaked.
        for (_, guard) in &services {
            runtime.block_on(guard.drain(Duration::from_secs(30)))?;
        }
        sleep(Duration::from_millis(200));
        let files = fs::read_dir("/proc/self/fd")?.count();
        let sample = [resident_kib()?, runtime.metrics().num_alive_tasks(), files];
        println!("{answers:>14}{}", row(sample));
        samples.push(sample);
    }

    for (gauge, (name, slack)) in GAUGES.into_iter().enumerate() {
        let peak = |samples: &[[usize; 3]]| samples.iter().map(|sample| sample[gauge]).max();
        let [early, late] = [&samples[..ROUNDS / 3], &samples[ROUNDS * 2 / 3..]].map(peak);
        let (early, late) = early.zip(late).context("there are no samples")?;
        ensure!(late <= early + slack, "{name} grew from {early} to {late}");
    }
    println!("Nothing grew on {kinds:?}");
    Ok(())
}

async fn serve(backend: &Backend, retention: Duration) -> Result<(SocketAddr, Guard)> {
    let guard = Guard::builder(backend.open().await?)
        .settings(Settings::builder().retention(retention).build()?)
        .reconciler(DEFAULT_OPERATION, |_| async { Ok(Ending::NotExecuted) })
        .build();
    let account = scope::from_fn(|request| {
        Some(request.headers.get("authorization")?.to_str().ok()?.to_owned())
    });
    let pay = post(async || (StatusCode::CREATED, keys::random()));
    let app = Router::new().route("/payments", pay.layer(IdempotencyLayer::new(&guard, account)));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let addr = listener.local_addr()?;
    let sweeping = Sweeper::new(&guard).interval(Duration::from_secs(2)).spawn();
    tokio::spawn(async move {
        let _sweeping = sweeping;
        axum::serve(listener, app).await
    });
    Ok((addr, guard))
}

/// Sends each payment twice, and cuts the stores' connections half-way. Returns how many answers
/// came.
fn load(
    backends: &[Backend],
    services: &[(SocketAddr, Guard)],
    paid: &AtomicUsize,
    duration: Duration,
) -> Result<usize> {
    let end = Instant::now() + duration;
    let pay = |service| {
        let (client, mut answers) = (Client::new(service), 0);
        while Instant::now() < end {
            for payment in [Payment(paid.fetch_add(1, Relaxed)); 2] {
                answers += usize::from(matches!(client.send(payment)?, Reply::Final(_)));
            }
        }
        ensure!(answers > 0, "a client got no answer in a whole round");
        Ok(answers)
    };
    thread::scope(|scope| {
        let services = services.iter().flat_map(|&(addr, _)| [addr; CLIENTS_PER_STORE]);
        let clients: Vec<_> = services.map(|addr| scope.spawn(move || pay(addr))).collect();
        sleep(duration / 2);
        for proxy in backends.iter().filter_map(|backend| backend.proxy.as_ref()) {
            proxy.cut();
        }
        clients.into_iter().map(|client| client.join().expect("a client panicked")).sum()
    })
}

fn resident_kib() -> Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mut words = status.split_whitespace().skip_while(|&word| word != "VmRSS:");
    Ok(words.nth(1).context("the kernel reports no resident size")?.parse()?)
}

fn row(cells: [impl std::fmt::Display; 3]) -> String {
    cells.map(|cell| format!("{cell:>14}")).concat()
}
