//! Opening a store.

use std::{
    fmt,
    marker::PhantomData,
    time::{Duration, Instant},
};

use idem_core::{
    runtime::{Backoff, Tokio},
    store::{Namespace, StoreError},
};
use sqlx::{ConnectOptions, Connection, Pool};
use tokio::time::{sleep, timeout};

use crate::{
    Dialect, SqlStore, Table,
    checkout::Checkout,
    database::Database,
    fault::{Cause, Fault},
    records::Records,
    schema, url,
};

/// How long opening a store may take.
const PATIENCE: Duration = Duration::from_secs(30);

const RETRIES: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(500));

/// The options of a [`SqlStore`].
#[must_use]
pub struct Builder<DB> {
    namespace: Namespace,
    table: Table,
    create_schema: bool,
    purge_every: Option<Duration>,
    dialect: PhantomData<fn() -> DB>,
}

impl<DB: Dialect> Builder<DB> {
    pub(crate) fn new(namespace: Namespace) -> Self {
        Self {
            namespace,
            table: Table::default(),
            create_schema: true,
            purge_every: Some(Duration::from_secs(10)),
            dialect: PhantomData,
        }
    }

    /// The table of records. Namespaces can share one. The default is `idem_records`.
    pub fn table(mut self, table: Table) -> Self {
        self.table = table;
        self
    }

    /// Whether to create missing tables, and a missing SQLite file. The default is yes, which is
    /// safe when many processes start together. Say no if your migrations own the schema.
    pub fn create_schema(mut self, create_schema: bool) -> Self {
        self.create_schema = create_schema;
        self
    }

    /// How often a background task deletes expired rows, or `None` for no task. The default is ten
    /// seconds. An expired row counts as absent either way.
    pub fn purge_every(mut self, period: impl Into<Option<Duration>>) -> Self {
        self.purge_every = period.into();
        self
    }

    /// Opens the store with a pool of its own, of up to ten connections.
    ///
    /// An option in the URL that sqlx would pass over is an error.
    pub async fn connect(self, url: &str) -> Result<SqlStore<DB>, StoreError> {
        let options = url::parse::<DB>(url)
            .and_then(|options| DB::configure(options, self.create_schema))
            .map_err(|fault| fault.into_error(&self.table))?;
        // Not through the pool, which would retry a refused connection and report only a timeout.
        let prepared = self.persist(|| async {
            let mut connection = options.connect().await.map_err(Fault::of::<DB>)?;
            let records = self.prepare(&mut connection).await?;
            connection.close().await.map_err(Fault::of::<DB>)?;
            Ok(records)
        });
        let records = prepared.await?;
        Ok(SqlStore::start(Database::at(options, records), self.purge_every))
    }

    /// Opens the store on your pool. It holds a connection only while it has calls to serve.
    pub async fn open(self, pool: Pool<DB>) -> Result<SqlStore<DB>, StoreError> {
        let prepared = self.persist(|| async {
            let mut connection = Checkout::new(&pool).await?;
            let records = self.prepare(&mut connection).await?;
            connection.release();
            Ok(records)
        });
        let records = prepared.await?;
        Ok(SqlStore::start(Database::on_pool(pool, records), self.purge_every))
    }

    async fn prepare(&self, connection: &mut DB::Connection) -> Result<Records<DB>, Fault> {
        if self.purge_every == Some(Duration::ZERO) {
            let reason = "`purge_every` is zero: give a period, or `None` for no purge";
            return Err(Fault::new(Cause::Misconfigured, reason));
        }
        let database = DB::inspect(connection).await?;
        schema::ensure::<DB>(connection, &self.table, self.create_schema).await?;
        Ok(Records::new(&database, self.table.clone(), self.namespace.clone()))
    }

    /// Repeats `attempt` while other processes are in its way. SQLite does not wait by itself when
    /// it changes a file's journal mode.
    async fn persist<F>(&self, attempt: impl Fn() -> F) -> Result<Records<DB>, StoreError>
    where
        F: Future<Output = Result<Records<DB>, Fault>>,
    {
        let (started, mut tries) = (Instant::now(), 0);
        loop {
            let late =
                |_| Err(Fault::new(Cause::Unavailable, "the database did not answer in 30s"));
            match timeout(PATIENCE, attempt()).await.unwrap_or_else(late) {
                Err(Fault { cause: Cause::Contended, .. }) if started.elapsed() < PATIENCE => {}
                done => return done.map_err(|fault| fault.before_commit().into_error(&self.table)),
            }
            sleep(RETRIES.delay(tries, &Tokio)).await;
            tries += 1;
        }
    }
}

impl<DB> fmt::Debug for Builder<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("namespace", &self.namespace)
            .field("table", &self.table)
            .field("create_schema", &self.create_schema)
            .field("purge_every", &self.purge_every)
            .finish()
    }
}
