//! Removes expired rows.

use std::{sync::Arc, time::Duration};

use idem_core::runtime::{Backoff, Tokio};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use crate::{Dialect, database::Database, fault::Fault};

/// The rows that one statement deletes, which bounds how long it holds their locks.
const BATCH: usize = 1000;

/// How long the task waits for a batch. The server may never answer.
const PATIENCE: Duration = Duration::from_mins(1);

/// Deletes up to `limit` expired rows. Nodes that do this together skip each other's.
pub(crate) async fn up_to<DB: Dialect>(
    database: &Database<DB>,
    limit: usize,
) -> Result<usize, Fault> {
    let mut removed = 0;
    while removed < limit {
        let batch = BATCH.min(limit - removed);
        let _turn = database.turn_to_write().await;
        let mut connection = database.connection().await?;
        let count = DB::purge(&mut connection, &database.records, batch).await?;
        connection.release();
        let count = usize::try_from(count).unwrap_or(batch);
        removed += count;
        if count < batch {
            break;
        }
    }
    Ok(removed)
}

/// Purges at least once a `period`, until the returned sender is dropped or the pool is closed.
pub(crate) fn start<DB: Dialect>(
    database: Arc<Database<DB>>,
    period: Duration,
) -> oneshot::Sender<()> {
    let (alive, dropped) = oneshot::channel();
    tokio::spawn(async move {
        tokio::select! {
            _ = dropped => {}
            () = database.pool.close_event() => {}
            () = repeat(&database, period) => {}
        }
    });
    alive
}

async fn repeat<DB: Dialect>(database: &Database<DB>, period: Duration) {
    loop {
        // The jitter spreads out nodes that started together.
        sleep(Backoff::new(period, period).delay(0, &Tokio)).await;
        loop {
            match timeout(PATIENCE, up_to(database, BATCH)).await {
                Ok(Ok(BATCH)) => continue,
                Ok(Ok(_)) => {}
                Ok(Err(fault)) => {
                    let error =
                        &fault.into_error(&database.records.table) as &dyn std::error::Error;
                    tracing::warn!(error, "expired records were not purged");
                }
                Err(_) => tracing::warn!("a purge of expired records did not end in time"),
            }
            break;
        }
    }
}
