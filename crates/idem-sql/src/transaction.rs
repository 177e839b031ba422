//! The transaction port: a claim, the work's writes and the result in one commit.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use idem_core::{
    async_trait,
    store::{Entry, RecordId, Revision, StoreError},
    transaction::{Begun, RolledBack, Transaction, Transactional},
};
use sqlx_core::transaction::TransactionManager;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use crate::{
    Dialect, SqlStore,
    checkout::Checkout,
    database::Turn,
    dialect::{Opened, UNDO},
    fault::{Cause, Fault},
    records::{Reply, Write},
};

/// How long a connection may take to get ready for the pool, after its commit.
const CLEAN_UP: Duration = Duration::from_secs(5);

/// The isolation level of a transaction. SQLite is always serializable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named as in SQL")]
pub enum Isolation {
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

impl Isolation {
    pub(crate) fn as_sql(self) -> &'static str {
        match self {
            Self::ReadCommitted => "ISOLATION LEVEL READ COMMITTED",
            Self::RepeatableRead => "ISOLATION LEVEL REPEATABLE READ",
            Self::Serializable => "ISOLATION LEVEL SERIALIZABLE",
        }
    }
}

/// An open transaction of a [`SqlStore`]. It derefs to sqlx's connection.
///
/// Dropping it closes the connection, which rolls back whatever state that was left in.
pub struct SqlTransaction<DB: Dialect> {
    connection: Checkout<DB>,
    store: SqlStore<DB>,
    id: RecordId,
    claim: i64,
    max_bytes: usize,
    _place: (OwnedSemaphorePermit, Turn),
}

#[async_trait]
impl<DB: Dialect> Transactional for SqlStore<DB> {
    type Connection = DB::Connection;
    type Transaction = SqlTransaction<DB>;

    async fn begin(
        &self,
        id: &RecordId,
        expected: Option<Revision>,
        claim: Entry<'_>,
    ) -> Result<Begun<SqlTransaction<DB>>, StoreError> {
        let begun = self.try_begin(&Write::new(id, expected, claim)).await;
        begun.map_err(|fault| self.error(fault.before_commit()))
    }
}

impl<DB: Dialect> SqlStore<DB> {
    async fn try_begin(&self, claim: &Write) -> Result<Begun<SqlTransaction<DB>>, Fault> {
        let (database, places) = (&self.inner.database, &self.inner.transactions);
        // A replay should not wait for other keys' transactions to end.
        if (DB::HAS_ONE_WRITER || places.available_permits() == 0)
            && let Some(obstacle) = self.obstacle(claim).await?
        {
            return Ok(obstacle);
        }
        let permit = Arc::clone(places).acquire_owned().await.expect("it is never closed");
        let place = (permit, database.turn_to_write().await);
        let mut connection = Checkout::new(&database.pool).await?;

        let unclaimed =
            match DB::begin(&mut connection, &database.records, claim, self.isolation).await {
                Ok(Opened::Claimed { max_bytes }) => {
                    return Ok(Begun::Open(SqlTransaction {
                        connection,
                        store: self.clone(),
                        id: claim.id,
                        claim: claim.revision,
                        max_bytes,
                        _place: place,
                    }));
                }
                Ok(Opened::Refused(reply)) => {
                    connection.release();
                    match reply {
                        Reply::Found(found) => return Ok(Begun::Changed(found)),
                        Reply::Written | Reply::Nothing => Ok(Begun::Busy),
                    }
                }
                Err(fault) if fault.cause == Cause::Contended => {
                    drop(connection);
                    Err(fault)
                }
                Err(fault) => return Err(fault),
            };
        drop(place);
        self.obstacle(claim).await?.map_or(unclaimed, Ok)
    }

    /// The committed state that rules `claim` out, if there is one.
    async fn obstacle<T>(&self, claim: &Write) -> Result<Option<Begun<T>>, Fault> {
        let found = self.read(&claim.id).await?;
        Ok((!claim.expects(found.as_ref())).then(|| found.map_or(Begun::Absent, Begun::Changed)))
    }
}

impl<DB: Dialect> SqlTransaction<DB> {
    async fn replace_claim(&mut self, result: &Write) -> Result<(), Fault> {
        if result.record.len() > self.max_bytes {
            return Err(Fault::too_large(result.record.len(), self.max_bytes));
        }
        let sql = self.store.inner.database.records.replace_claim();
        let replaced = match DB::update(&mut self.connection, sql, result, self.claim).await {
            Err(fault) if fault.cause == Cause::ReadOnly => 0,
            replaced => replaced?,
        };
        let reason = match (replaced, self.depth()) {
            (1, 1) => return Ok(()),
            // sqlx's commit would release that savepoint, and report success.
            (_, 2..) => "the work left a nested transaction open",
            _ => "the transaction was rolled back or made read-only during the work",
        };
        Err(Fault::new(Cause::Unavailable, reason))
    }

    /// How many transactions and savepoints sqlx believes to be open. Ours is the first.
    fn depth(&self) -> usize {
        DB::TransactionManager::get_transaction_depth(&self.connection)
    }

    async fn try_rollback(mut self) -> Result<RolledBack, Fault> {
        // sqlx's rollback may do nothing, or go back only to a savepoint. The new transaction is
        // for the commit to end, which lifts the bar.
        let read = self.store.inner.database.records.read([&self.id]);
        let rows = DB::fetch(&mut self.connection, format!("ROLLBACK; BEGIN; {read}")).await?;
        let revision = rows.first().map_or(Ok(None), |row| DB::integer(row, 1))?;
        if revision == Some(self.claim) {
            return Ok(RolledBack::TooLate);
        }
        if self.depth() == 1 {
            DB::commit(&mut self.connection).await?;
            self.release().await?;
        } else {
            self.clean_up().await?;
        }
        Ok(RolledBack::Whole)
    }

    async fn clean_up(&mut self) -> Result<(), Fault> {
        if let Some(sql) = DB::after_transaction(&self.store.inner.database.records, &self.id) {
            DB::execute(&mut self.connection, sql).await?;
        }
        Ok(())
    }

    /// Returns the connection to the pool as it was found, or else closes it.
    async fn release(mut self) -> Result<(), Fault> {
        self.clean_up().await?;
        self.connection.release();
        Ok(())
    }
}

#[async_trait]
impl<DB: Dialect> Transaction for SqlTransaction<DB> {
    async fn undo(&mut self) -> Result<(), StoreError> {
        let undone = DB::execute(&mut self.connection, UNDO.into()).await;
        undone.map(drop).map_err(|fault| self.store.error(fault.before_commit()))
    }

    async fn record(&mut self, entry: Entry<'_>) -> Result<(), StoreError> {
        let recorded = self.replace_claim(&Write::new(&self.id, None, entry)).await;
        recorded.map_err(|fault| self.store.error(fault.before_commit()))
    }

    async fn commit(mut self) -> Result<(), StoreError> {
        DB::commit(&mut self.connection).await.map_err(|fault| self.store.error(fault))?;
        // Duplicates now see the record, so nobody needs to wait for the rest.
        tokio::spawn(timeout(CLEAN_UP, self.release()));
        Ok(())
    }

    async fn rollback(self) -> Result<RolledBack, StoreError> {
        let store = self.store.clone();
        self.try_rollback().await.map_err(|fault| store.error(fault))
    }
}

impl<DB: Dialect> Deref for SqlTransaction<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &Self::Target {
        &self.connection
    }
}

impl<DB: Dialect> DerefMut for SqlTransaction<DB> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.connection
    }
}

impl<DB: Dialect> fmt::Debug for SqlTransaction<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlTransaction").field("id", &self.id).finish_non_exhaustive()
    }
}
