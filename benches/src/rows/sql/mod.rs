//! A guarded function on each SQL store, beside hand-written sqlx with a statement for each step.

mod baseline;
mod transaction;

use std::sync::Arc;

use anyhow::Result;
use idem_core::store::Namespace;
use idem_harness::Service;
use idem_sql::{Dialect, PgStore, SqlStore};
use sqlx::{
    Connection, MySql, PgConnection, Pool, Postgres, Sqlite,
    pool::PoolOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use tokio::sync::Mutex;

use self::baseline::{HandWritten, Steps};
use super::{memory::Idem, url};
use crate::{
    contest::{self, Contender, Pair, Plan},
    report::{Report, Row},
    workload::LEASE,
};

pub fn run(report: &mut Report) -> Result<()> {
    let plan = |name, first, replay, callers, keys| Plan {
        name,
        target: Pair { first, replay },
        callers,
        keys,
        rounds: 7,
    };
    if report.wants("postgres-64") {
        let plan = plan("postgres-64", 5.0, 8.0, 64, 8000);
        pooled::<Postgres>(report, plan, url(Service::Postgres)?.parse()?)?;
    }
    if report.wants("postgres-1") {
        lone_caller(report, Plan { rounds: 15, ..plan("postgres-1", 0.9, 0.9, 1, 400) })?;
    }
    if report.wants("postgres-transaction") {
        transaction::run(report, &url(Service::Postgres)?)?;
    }
    if report.wants("mysql-64") {
        let plan = plan("mysql-64", 2.0, 2.0, 64, 6400);
        pooled::<MySql>(report, plan, url(Service::MySql)?.parse()?)?;
    }
    if report.wants("sqlite-64") {
        let dir = tempfile::tempdir()?;
        let options = SqliteConnectOptions::new()
            .filename(dir.path().join("bench.db"))
            .create_if_missing(true)
            .busy_timeout(LEASE)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        pooled::<Sqlite>(report, plan("sqlite-64", 10.0, 3.0, 64, 3200), options)?;
    }
    Ok(())
}

/// idem has a pool with sqlx's defaults. The baseline's is larger, and spares a ping at checkout.
fn pooled<DB: Dialect>(
    report: &mut Report,
    plan: Plan,
    options: <DB::Connection as Connection>::Options,
) -> Result<()>
where
    Pool<DB>: Steps,
{
    report.row(contest::runtime(plan.callers)?.block_on(async {
        let store = SqlStore::open(Pool::connect_lazy_with(options.clone()), Namespace::default());
        let store: SqlStore<DB> = store.await?;
        let pool = PoolOptions::new().max_connections(16).test_before_acquire(false);
        against(plan, store, "hand-written sqlx", pool.connect_lazy_with(options)).await
    })?);
    Ok(())
}

/// The baseline has no pool at all.
fn lone_caller(report: &mut Report, plan: Plan) -> Result<()> {
    let url = url(Service::Postgres)?;
    report.row(contest::runtime(1)?.block_on(async {
        let store = PgStore::connect(&url, Namespace::default()).await?;
        let bare = Arc::new(Mutex::new(PgConnection::connect(&url).await?));
        against(plan, store, "bare statements", bare).await
    })?);
    Ok(())
}

async fn against<DB: Dialect>(
    plan: Plan,
    store: SqlStore<DB>,
    name: &'static str,
    baseline: impl Steps,
) -> Result<Row> {
    baseline.create().await?;
    let contenders = [
        Contender::new("idem", async || Ok(Idem::new(store.clone()))),
        Contender::new(name, async || Ok(HandWritten(baseline.clone()))),
    ];
    contest::run(plan, &contenders).await
}
