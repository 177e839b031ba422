//! Stores for [idem](idem_core) on PostgreSQL, MySQL, MariaDB and SQLite.
//!
//! Each dialect is a feature: `postgres`, `mysql` or `sqlite`. Calls that are ready together
//! share statements and commits, and a lone call waits for nobody.
//!
//! A record is as durable as the database's commits. A failover to an asynchronous replica can
//! lose the latest ones, and their work can then run again.
//!
//! ```no_run
//! # #[cfg(feature = "postgres")] async fn example() -> Result<(), idem_core::BoxError> {
//! use idem_core::Guard;
//! use idem_sql::PgStore;
//!
//! let guard = Guard::new(PgStore::connect("postgres://localhost/shop", "orders".parse()?).await?);
//! # Ok(()) }
//! ```
//!
//! On your own pool, with a table that your own migrations create from [`SqlStore::schema`]:
//!
//! ```no_run
//! # #[cfg(feature = "postgres")]
//! # async fn example(pool: sqlx::PgPool) -> Result<(), idem_core::BoxError> {
//! use idem_sql::PgStore;
//!
//! let store = PgStore::builder("orders".parse()?)
//!     .table("idempotency".parse()?)
//!     .create_schema(false)
//!     .open(pool)
//!     .await?;
//! # Ok(()) }
//! ```
#![cfg_attr(docsrs, feature(doc_cfg))]
// What the dialects share is written once, and no single one uses all of it.
#![cfg_attr(
    not(all(feature = "postgres", feature = "mysql", feature = "sqlite")),
    allow(dead_code, unused_imports)
)]

mod batch;
mod builder;
mod checkout;
mod database;
mod dialect;
mod fault;
mod purge;
mod records;
mod schema;
mod store;
mod table;
mod transaction;
mod url;

#[doc(no_inline)]
pub use sqlx;

pub use self::{
    builder::Builder,
    dialect::Dialect,
    store::SqlStore,
    table::{InvalidTable, Table},
    transaction::{Isolation, SqlTransaction},
};

/// A store on PostgreSQL.
#[cfg(feature = "postgres")]
pub type PgStore = SqlStore<sqlx::Postgres>;

/// A store on MySQL or MariaDB.
#[cfg(feature = "mysql")]
pub type MySqlStore = SqlStore<sqlx::MySql>;

/// A store on a SQLite file.
#[cfg(feature = "sqlite")]
pub type SqliteStore = SqlStore<sqlx::Sqlite>;
