//! Tables of a test's own, on any dialect.

use std::{error::Error, time::Duration};

use idem_core::{
    Guard, Operation, Settings, async_trait,
    store::{Entry, Lifetime, Namespace, RecordId, Revision, StoreError, StoreErrorKind},
};
use idem_harness::Service;
use idem_sql::{Builder, Dialect, SqlStore};
use sqlx::{
    AssertSqlSafe, Connection, MySql, PgConnection, Pool, Postgres, Row, Sqlite, pool::PoolOptions,
};
use tempfile::TempDir;

/// A dialect under test.
#[async_trait]
pub(crate) trait Db: Dialect {
    /// The server that it needs.
    const SERVICE: Option<Service>;

    async fn run(connection: &mut Self::Connection, sql: &str) -> sqlx::Result<()>;

    /// The first column of each row.
    async fn numbers(connection: &mut Self::Connection, sql: &str) -> Vec<i64>;
}

macro_rules! db {
    ($db:ty, $service:expr) => {
        #[async_trait]
        impl Db for $db {
            const SERVICE: Option<Service> = $service;

            async fn run(connection: &mut Self::Connection, sql: &str) -> sqlx::Result<()> {
                sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection).await.map(drop)
            }

            async fn numbers(connection: &mut Self::Connection, sql: &str) -> Vec<i64> {
                let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await.unwrap();
                rows.iter().map(|row| row.get_unchecked(0)).collect()
            }
        }
    };
}

db!(Postgres, Some(Service::Postgres));
db!(MySql, Some(Service::MySql));
db!(Sqlite, None);

/// Makes a test of each function, which takes a [`Fixture`], for each dialect in the brackets.
macro_rules! test_on {
    ($module:ident: [$($dialect:ident),*] $tests:tt) => {
        mod $module { $(test_on!(@dialect $dialect $tests);)* }
    };
    (@dialect postgres $tests:tt) => {
        test_on!(@tests postgres Postgres [ignore = "needs PostgreSQL"] $tests);
    };
    (@dialect mysql $tests:tt) => {
        test_on!(@tests mysql MySql [ignore = "needs MariaDB or MySQL"] $tests);
    };
    (@dialect sqlite $tests:tt) => {
        test_on!(@tests sqlite Sqlite [cfg(test)] $tests);
    };
    (@tests $module:ident $db:ident $attribute:tt [$($test:ident),* $(,)?]) => {
        mod $module {$(
            #[test]
            #$attribute
            fn $test() {
                let fixture = crate::fixture::Fixture::<sqlx::$db>::new();
                idem_testkit::conformance::run(super::super::$test(fixture));
            }
        )*}
    };
}

pub(crate) struct Fixture<DB> {
    pub(crate) url: String,
    /// The table of records. The work's own table has `_orders` after this.
    pub(crate) table: String,
    _dir: TempDir,
    _dialect: std::marker::PhantomData<DB>,
}

impl<DB: Db> Fixture<DB> {
    pub(crate) fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let file = || format!("sqlite://{}/idem.db?mode=rwc", dir.path().display());
        Self::with(DB::SERVICE.map_or_else(file, Service::url), dir)
    }

    /// On a server of the test's own.
    pub(crate) fn at(url: String) -> Self {
        Self::with(url, TempDir::new().unwrap())
    }

    fn with(url: String, dir: TempDir) -> Self {
        Self {
            url,
            table: format!("test_{:016x}", rand::random::<u64>()),
            _dir: dir,
            _dialect: std::marker::PhantomData,
        }
    }

    pub(crate) fn builder(&self) -> Builder<DB> {
        SqlStore::builder(Namespace::default()).table(self.table.parse().unwrap()).purge_every(None)
    }

    /// A store with a pool of its own, as another process would have.
    pub(crate) async fn store(&self) -> SqlStore<DB> {
        self.builder().connect(&self.url).await.unwrap()
    }

    pub(crate) async fn pool(&self, size: u32) -> Pool<DB> {
        PoolOptions::new().max_connections(size).connect(&self.url).await.unwrap()
    }

    pub(crate) async fn connection(&self) -> DB::Connection {
        DB::Connection::connect(&self.url).await.unwrap()
    }

    /// Runs `sql`, in which `{table}` is the table of records.
    pub(crate) async fn run(&self, sql: &str) {
        DB::run(&mut self.connection().await, &sql.replace("{table}", &self.table)).await.unwrap();
    }

    pub(crate) async fn numbers(&self, sql: &str) -> Vec<i64> {
        DB::numbers(&mut self.connection().await, &sql.replace("{table}", &self.table)).await
    }

    /// A store, and an empty table of orders beside it.
    pub(crate) async fn shop(&self) -> (SqlStore<DB>, Operation) {
        let store = self.store().await;
        self.run("CREATE TABLE {table}_orders (cents BIGINT NOT NULL CHECK (cents > 0))").await;
        (store.clone(), operation(&store))
    }

    pub(crate) fn order(&self, cents: i64) -> String {
        format!("INSERT INTO {}_orders VALUES ({cents})", self.table)
    }

    pub(crate) async fn orders(&self) -> Vec<i64> {
        self.numbers("SELECT cents FROM {table}_orders ORDER BY cents").await
    }
}

/// Selects the sessions that wait at a [gate](Fixture::gate).
pub(crate) const AT_GATE: &str =
    "SELECT pid FROM pg_locks WHERE NOT granted AND relation = '{table}_gate'::regclass";

impl Fixture<Postgres> {
    /// Creates `trigger`, which waits while the gate is closed.
    pub(crate) async fn gate(&self, trigger: &str) {
        let gate = "CREATE TABLE {table}_gate (); \
                    CREATE FUNCTION {table}_pass() RETURNS trigger LANGUAGE plpgsql \
                    AS 'BEGIN LOCK {table}_gate; RETURN NULL; END'";
        self.run(&format!("{gate}; CREATE {trigger} EXECUTE FUNCTION {{table}}_pass()")).await;
    }

    /// The gate opens when this connection is dropped.
    pub(crate) async fn close_gate(&self) -> PgConnection {
        let mut keeper = self.connection().await;
        Postgres::run(&mut keeper, &format!("BEGIN; LOCK {}_gate", self.table)).await.unwrap();
        keeper
    }
}

/// An operation on a guard of its own, with a deadline that a loaded machine can meet.
pub(crate) fn operation<DB: Db>(store: &SqlStore<DB>) -> Operation {
    let settings = Settings::builder().store_timeout(Duration::from_mins(1)).build().unwrap();
    Guard::builder(store.clone()).settings(settings).build().operation("order")
}

pub(crate) fn fresh_id() -> RecordId {
    RecordId::from_bytes(rand::random())
}

pub(crate) fn entry(bytes: &[u8], lifetime: Lifetime) -> Entry<'_> {
    Entry { revision: Revision(rand::random()), bytes, lifetime }
}

/// All that a log could show of `error`.
pub(crate) fn report(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(|error| format!("{error} {error:?}")).collect::<Vec<_>>().join(": ")
}

/// Waits until `condition` holds. The test's own time limit bounds it.
pub(crate) async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub(crate) fn assert_misconfigured<T: std::fmt::Debug>(result: Result<T, StoreError>, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Misconfigured, "{}", report(&error));
    assert!(report(&error).contains(words), "{}", report(&error));
}
