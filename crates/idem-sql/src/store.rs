//! The store port, on the batches.

use std::{
    fmt,
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant},
};

use idem_core::{
    async_trait,
    runtime::{Backoff, Tokio},
    store::{
        Cursor, Entry, Inserted, Namespace, Page, RecordId, Replaced, Revision, Store, StoreError,
        Stored,
    },
};
use sqlx::Pool;
use tokio::sync::{Semaphore, oneshot};

use crate::{
    Builder, Dialect, Isolation, Table,
    batch::Lane,
    database::Database,
    fault::{Cause, Fault},
    purge,
    records::{Reply, Write},
    schema,
};

/// Between tries at a row that another writer holds.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(100));

/// How long to try, if the caller has no deadline of its own.
const MAX_CONTENTION: Duration = Duration::from_mins(1);

const MAX_PAGE: usize = 1000;

/// A [`Store`] in a SQL table. Clone it freely.
///
/// Its background tasks run on the Tokio runtime that opened it, and end with its last clone.
pub struct SqlStore<DB: Dialect> {
    pub(crate) inner: Arc<Inner<DB>>,
    pub(crate) isolation: Option<Isolation>,
}

pub(crate) struct Inner<DB: Dialect> {
    pub(crate) database: Arc<Database<DB>>,
    reads: Lane<RecordId>,
    writes: Lane<Write>,
    /// Open transactions leave one connection of the pool to the batches.
    pub(crate) transactions: Arc<Semaphore>,
    /// Dropping it ends the purge task.
    _purging: Option<oneshot::Sender<()>>,
}

impl<DB: Dialect> SqlStore<DB> {
    /// Opens a store with a pool of its own, and creates its tables if they are missing.
    pub async fn connect(url: &str, namespace: Namespace) -> Result<Self, StoreError> {
        Self::builder(namespace).connect(url).await
    }

    /// Opens a store on your pool, and creates its tables if they are missing.
    pub async fn open(pool: Pool<DB>, namespace: Namespace) -> Result<Self, StoreError> {
        Self::builder(namespace).open(pool).await
    }

    /// Starts on a store with other options.
    pub fn builder(namespace: Namespace) -> Builder<DB> {
        Builder::new(namespace)
    }

    /// The SQL that creates the tables, for your own migration tool.
    pub fn schema(table: &Table) -> String {
        schema::text::<DB>(table)
    }

    /// The pool that the store uses.
    pub fn pool(&self) -> &Pool<DB> {
        &self.inner.database.pool
    }

    /// The same store, with its [transactions](idem_core::transaction) at this level. The default
    /// is the session's.
    #[must_use]
    pub fn with_isolation(&self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self.clone() }
    }

    pub(crate) fn start(database: Database<DB>, purge_every: Option<Duration>) -> Self {
        let database = Arc::new(database);
        let connections = database.pool.options().get_max_connections() as usize;
        let inner = Arc::new(Inner {
            transactions: Arc::new(Semaphore::new(connections.saturating_sub(1).max(1))),
            // With two, one batch gathers and is answered while the other is at the server.
            reads: Lane::start(&database, 2),
            writes: Lane::start(&database, if DB::HAS_ONE_WRITER { 1 } else { 2 }),
            _purging: purge_every.map(|period| purge::start(Arc::clone(&database), period)),
            database,
        });
        Self { inner, isolation: None }
    }

    pub(crate) fn error(&self, fault: Fault) -> StoreError {
        fault.into_error(&self.inner.database.records.table)
    }

    pub(crate) async fn read(&self, id: &RecordId) -> Result<Option<Stored>, Fault> {
        Ok(match self.inner.reads.submit(*id).await? {
            Reply::Found(stored) => Some(stored),
            Reply::Written | Reply::Nothing => None,
        })
    }

    /// Applies `write`, or returns what stands in its way.
    async fn write(&self, write: Write) -> Result<Replaced, Fault> {
        // A replay then takes no lock, and does not queue behind commits.
        if !DB::WRITE_READS
            && write.expected.is_none()
            && let Some(found) = self.read(&write.id).await?
        {
            return Ok(Replaced::Changed(found));
        }
        let (mut tries, mut since) = (0, None);
        loop {
            let found = match self.inner.writes.submit(write.clone()).await {
                Ok(Reply::Written) => return Ok(Replaced::Applied),
                Ok(Reply::Found(found)) => Some(found),
                Ok(Reply::Nothing) | Err(Fault { cause: Cause::Contended, .. }) => {
                    self.read(&write.id).await?
                }
                Err(fault) => return Err(fault),
            };
            if !write.expects(found.as_ref()) {
                return Ok(found.map_or(Replaced::Absent, Replaced::Changed));
            }
            // Another writer holds the row and has not committed. Only this call waits for it.
            if since.get_or_insert_with(Instant::now).elapsed() > MAX_CONTENTION {
                return Err(Fault::new(Cause::Contended, "an open transaction holds the record"));
            }
            tokio::time::sleep(RETRIES.delay(tries, &Tokio)).await;
            tries += 1;
        }
    }

    async fn page(&self, after: &[u8], limit: usize) -> Result<Page, Fault> {
        let database = &self.inner.database;
        let mut connection = database.connection().await?;
        let rows = DB::fetch(&mut connection, database.records.unresolved(after, limit)).await?;
        connection.release();
        let records = rows.iter().map(DB::record).collect::<Result<Vec<_>, _>>()?;
        let next = records.get(limit - 1).map(|(id, _)| Cursor(id.as_bytes().into()));
        Ok(Page { records, next })
    }
}

#[async_trait]
impl<DB: Dialect> Store for SqlStore<DB> {
    fn namespace(&self) -> &Namespace {
        &self.inner.database.records.namespace
    }

    async fn insert(&self, id: &RecordId, entry: Entry<'_>) -> Result<Inserted, StoreError> {
        match self.write(Write::new(id, None, entry)).await.map_err(|fault| self.error(fault))? {
            Replaced::Applied => Ok(Inserted::Applied),
            Replaced::Changed(found) => Ok(Inserted::Exists(found)),
            Replaced::Absent => unreachable!("an absent row is what an insert expects"),
        }
    }

    async fn replace(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError> {
        self.write(Write::new(id, Some(expected), entry)).await.map_err(|fault| self.error(fault))
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        self.read(id).await.map_err(|fault| self.error(fault))
    }

    async fn delete(&self, id: &RecordId, expected: Revision) -> Result<Replaced, StoreError> {
        self.write(Write::deletion(id, expected)).await.map_err(|fault| self.error(fault))
    }

    async fn unresolved(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError> {
        let after = after.map_or(&[][..], |cursor| &cursor.0);
        self.page(after, limit.get().min(MAX_PAGE)).await.map_err(|fault| self.error(fault))
    }

    async fn purge(&self, limit: NonZeroUsize) -> Result<usize, StoreError> {
        purge::up_to(&self.inner.database, limit.get()).await.map_err(|fault| self.error(fault))
    }
}

impl<DB: Dialect> Clone for SqlStore<DB> {
    fn clone(&self) -> Self {
        Self { inner: Arc::clone(&self.inner), isolation: self.isolation }
    }
}

impl<DB: Dialect> fmt::Debug for SqlStore<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlStore")
            .field("database", &DB::NAME)
            .field("table", &self.inner.database.records.table)
            .field("namespace", self.namespace())
            .finish_non_exhaustive()
    }
}
