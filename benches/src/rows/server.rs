//! A real axum server on loopback under `wrk`, with and without the layer.

use std::{net::SocketAddr, process::Command};

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::post_service};
use idem_core::{Guard, memory::MemoryStore};
use tokio::net::TcpListener;
use tower::service_fn;

use super::layer::{handler, layer};
use crate::{
    report::Report,
    timing::median,
    workload::{REQUEST, SCOPE},
};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/rows/server.lua");

/// A name, whether the layer is there, and the keys that `server.lua` sends.
const CASES: [(&str, bool, &str); 4] = [
    ("without the layer", false, "fresh"),
    ("no key", true, "none"),
    ("first calls", true, "fresh"),
    ("replays", true, "repeated"),
];

pub fn run(report: &mut Report) -> Result<()> {
    if !report.wants("server") {
        return Ok(());
    }
    if Command::new("wrk").arg("--version").output().is_err() {
        eprintln!("`server` was not measured: it needs wrk, which `--install` installs");
        return Ok(());
    }
    let mut rates = [const { Vec::new() }; CASES.len()];
    for _ in 0..3 {
        for (rates, (_, has_layer, keys)) in rates.iter_mut().zip(CASES) {
            rates.push(serve(has_layer, keys)?);
        }
    }
    for (rates, (name, ..)) in rates.into_iter().zip(CASES) {
        report.figure(
            format!("axum under wrk, {name}"),
            median(rates) / 1e3,
            "thousand requests/s",
        );
    }
    Ok(())
}

/// The server has one core and `wrk` the other.
fn serve(has_layer: bool, keys: &str) -> Result<f64> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let mut app = Router::new().route("/v1/payments", post_service(service_fn(handler)));
    if has_layer {
        app = app.route_layer(layer(&Guard::new(MemoryStore::new())));
    }
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let addr = listener.local_addr()?;
    runtime.spawn(axum::serve(listener, app).into_future());
    wrk(addr, keys)
}

fn wrk(addr: SocketAddr, keys: &str) -> Result<f64> {
    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", "-c64", "-d2s", "-s", SCRIPT, &format!("http://{addr}/v1/payments"), "--"]);
    let output =
        wrk.args([keys, SCOPE, str::from_utf8(REQUEST)?]).output().context("cannot run wrk")?;
    let text = String::from_utf8(output.stdout)?;
    ensure!(
        !text.contains("Non-2xx") && !text.contains("Socket errors"),
        "requests failed: {text}"
    );
    let rate = text.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
    Ok(rate.with_context(|| format!("wrk gave no rate: {text}"))?.trim().parse()?)
}
