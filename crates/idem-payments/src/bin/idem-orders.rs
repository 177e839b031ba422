//! An orders API on PostgreSQL. An order, its outbox event and its response commit together, so
//! however the process dies, a retried request leaves one of each.

#[path = "../account.rs"]
mod account;

use std::{net::SocketAddr, time::Duration};

use axum::{Json, Router, http::StatusCode, routing::post};
use clap::Parser;
use idem_core::Guard;
use idem_sql::{PgStore, sqlx};
use idem_tower::{IdempotencyLayer, Tx, scope};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, signal::ctrl_c};

use crate::account::Account;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS orders (
        id BIGSERIAL PRIMARY KEY, account TEXT NOT NULL, cents BIGINT NOT NULL
    );
    CREATE TABLE IF NOT EXISTS outbox (event_id UUID PRIMARY KEY, event JSONB NOT NULL)";

/// An orders API that takes each order exactly once.
#[derive(Parser)]
struct Args {
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
    listen: SocketAddr,

    /// The PostgreSQL database that holds orders, events and records
    #[arg(long, value_name = "URL")]
    database: String,
}

#[derive(Deserialize)]
struct Order {
    cents: i64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let store = PgStore::connect(&args.database, "orders".parse()?).await?;
    sqlx::raw_sql(TABLES).execute(store.pool()).await?;

    let guard = Guard::new(store.clone());
    let by_account = scope::extractor(|Account(name)| name);
    let once = IdempotencyLayer::new(&guard, by_account).transactional(store);
    let app = Router::new().route("/orders", post(place).route_layer(once));

    let listener = TcpListener::bind(args.listen).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(async { _ = ctrl_c().await }).await?;
    Ok(guard.drain(Duration::from_secs(30)).await?)
}

async fn place(
    Account(account): Account,
    mut tx: Tx<PgStore>,
    Json(Order { cents }): Json<Order>,
) -> Result<(StatusCode, Json<Value>), StatusCode> {
    if cents <= 0 {
        return Err(StatusCode::UNPROCESSABLE_ENTITY);
    }
    let id: i64 =
        sqlx::query_scalar("INSERT INTO orders (account, cents) VALUES ($1, $2) RETURNING id")
            .bind(account)
            .bind(cents)
            .fetch_one(&mut *tx)
            .await
            .map_err(internal)?;

    // Whatever relays the outbox may send an event twice. Its consumers use this id as their key.
    let event_id = tx.attempt().derived_key("order-placed").to_string();
    sqlx::query("INSERT INTO outbox (event_id, event) VALUES ($1::uuid, $2::jsonb)")
        .bind(&event_id)
        .bind(json!({ "type": "order-placed", "order": id, "cents": cents }).to_string())
        .execute(&mut *tx)
        .await
        .map_err(internal)?;
    Ok((StatusCode::CREATED, Json(json!({ "id": id, "event_id": event_id }))))
}

/// A 5xx rolls back, so the client can retry with the same key.
#[expect(clippy::needless_pass_by_value, reason = "it suits `map_err`")]
fn internal(error: sqlx::Error) -> StatusCode {
    tracing::error!(%error, "an order was not placed");
    StatusCode::INTERNAL_SERVER_ERROR
}
