//! What the tasks of a store share: its pool, and the turn to write.

use std::{sync::Arc, time::Duration};

use sqlx::{Pool, pool::PoolOptions};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use crate::{
    Dialect,
    checkout::Checkout,
    dialect::Options,
    fault::{Cause, Fault},
    records::Records,
};

/// Under the guard's default deadline, so that a database that is down shows as unavailable, and
/// not as a write that may have applied.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Database<DB: Dialect> {
    pub(crate) pool: Pool<DB>,
    pub(crate) records: Records<DB>,
    /// Whether the pool itself resets each connection that it hands out.
    pool_resets: bool,
    /// Where there is one writer, ours queue here. SQLite's own waiting is unfair, and sleeps.
    writer: Arc<Mutex<()>>,
}

pub(crate) type Turn = Option<OwnedMutexGuard<()>>;

impl<DB: Dialect> Database<DB> {
    pub(crate) fn on_pool(pool: Pool<DB>, records: Records<DB>) -> Self {
        Self { pool, records, pool_resets: false, writer: Arc::default() }
    }

    /// With a pool of its own, where the reset takes the place of sqlx's ping and so costs nothing.
    pub(crate) fn at(options: Options<DB>, records: Records<DB>) -> Self {
        let pool = PoolOptions::new()
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .before_acquire(|connection, _| {
                Box::pin(async { Ok(DB::execute(connection, DB::RESET.into()).await.is_ok()) })
            })
            .connect_lazy_with(options);
        Self { pool_resets: true, ..Self::on_pool(pool, records) }
    }

    /// A connection on which each statement commits.
    ///
    /// Another user of the pool may have left a transaction open, as sqlx does on MySQL when
    /// `begin` is cancelled. A record written there would be acknowledged and never committed.
    pub(crate) async fn connection(&self) -> Result<Checkout<DB>, Fault> {
        let mut connection = Checkout::new(&self.pool).await?;
        if !self.pool_resets {
            let reset = timeout(ACQUIRE_TIMEOUT, DB::execute(&mut connection, DB::RESET.into()));
            let reset = reset.await.map_err(|late| Fault::new(Cause::Unavailable, late))?;
            reset.map_err(Fault::before_commit)?;
        }
        Ok(connection)
    }

    /// Waits until this store may write. Hold no connection meanwhile: the writer may need it.
    pub(crate) async fn turn_to_write(&self) -> Turn {
        if DB::HAS_ONE_WRITER { Some(Arc::clone(&self.writer).lock_owned().await) } else { None }
    }

    /// The turn to write, unless that means waiting.
    pub(crate) fn free_turn(&self) -> Option<Turn> {
        if DB::HAS_ONE_WRITER {
            Arc::clone(&self.writer).try_lock_owned().ok().map(Some)
        } else {
            Some(None)
        }
    }
}
