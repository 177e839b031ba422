//! A payments API that charges once, however often a request is retried.

mod account;
mod args;
mod ledger;
mod reconciler;
mod routes;
mod telemetry;

use std::time::Duration;

use anyhow::Context;
use axum::{Router, middleware, routing::post};
use clap::Parser;
use futures_util::FutureExt;
use idem_core::Guard;
use idem_tower::{DEFAULT_OPERATION, IdempotencyLayer, scope};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use crate::{
    account::Account, args::Args, ledger::Ledger, reconciler::LedgerReconciler,
    telemetry::Telemetry,
};

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    // It outlives the runtime, so every span has ended by its last export.
    let telemetry = Telemetry::start(args.otlp.as_ref())?;
    serve(&args, &telemetry)
}

#[tokio::main]
async fn serve(args: &Args, telemetry: &Telemetry) -> anyhow::Result<()> {
    let ledger = Ledger::open(&args.ledger)?;

    let store = idem_cli::open(&args.store, "payments".parse()?).await?;
    let mut guard = telemetry.observe(Guard::builder(store)).settings(args.settings()?);
    if args.reconcile {
        guard = guard.reconciler(DEFAULT_OPERATION, LedgerReconciler(ledger.clone()));
    }
    let guard = guard.build();
    let sweeping = args.reconcile.then(|| reconciler::sweeper(&guard).spawn());

    let once = IdempotencyLayer::new(&guard, scope::extractor(|Account(name)| name));
    let app = Router::new()
        .route("/payments", post(routes::pay).route_layer(once.clone().require_key()))
        .route("/uploads", post(routes::upload).route_layer(once))
        .route_layer(middleware::from_fn(telemetry::trace))
        .with_state(ledger);

    let stop = stop_signal()?.shared();
    let listener = TcpListener::bind(args.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", args.listen))?;
    args.print_welcome(listener.local_addr()?);
    let server = axum::serve(listener, app).with_graceful_shutdown(stop.clone());
    tokio::select! {
        result = server => result?,
        // A client that never finishes its request would keep the server waiting.
        () = stop.then(|()| sleep(Duration::from_secs(5))) => {}
    }

    drop(sweeping);
    // The server has not waited for handlers whose clients left.
    Ok(guard.drain(Duration::from_secs(30)).await?)
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
