//! What differs between databases.

mod driver;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(all(test, feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod plans;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::collections::HashMap;

use idem_core::{
    async_trait,
    store::{RecordId, Stored},
};
use sqlx::{AssertSqlSafe, Connection, Database, SqlSafeStr};
use sqlx_core::transaction::TransactionManager;

pub(crate) use self::driver::{Backend, Driver};
use crate::{
    Isolation,
    fault::Fault,
    records::{Records, Reply, Write},
};

/// A database that [`SqlStore`](crate::SqlStore) runs on: sqlx's `Postgres`, `MySql` or `Sqlite`.
#[expect(private_bounds, reason = "the trait is sealed")]
pub trait Dialect: Database + Engine {}

pub(crate) type Options<DB> = <<DB as Database>::Connection as Connection>::Options;

#[async_trait]
pub(crate) trait Engine: Driver {
    /// The statements that create the tables, with `{table}` for the name.
    const SCHEMA: &str;
    /// What stands before and after them, so that processes can run them at the same time.
    const AROUND_SCHEMA: (&str, &str);
    /// The mark around a name.
    const QUOTE: char;
    /// The time of the current statement, in Unix milliseconds.
    const NOW: &str;
    /// What stands before and after the hex digits of a binary literal.
    const AROUND_HEX: (&str, &str);
    /// How a statement refers to its first five parameters.
    const PARAMETERS: [&str; 5] = ["?"; 5];
    /// Whether [`write`](Self::write) returns the row in an insert's way, at a read's cost.
    const WRITE_READS: bool;
    /// Whether the database has one writer at a time.
    const HAS_ONE_WRITER: bool;
    /// Ends the connection's transaction, and is silent if it has none.
    const RESET: &str;
    /// Rolls back a transaction whose claim did not apply, and lifts its bar.
    const WITHDRAW: &str = "ROLLBACK";
    /// The options that sqlx reads from a server's URL, with spaces between. `None` for a file.
    const SERVER_OPTIONS: Option<&str>;

    /// Adapts the options of a pool that the store opens for itself.
    fn configure(options: Options<Self>, _may_create: bool) -> Result<Options<Self>, Fault> {
        Ok(options)
    }

    /// Refuses settings that would break the promise. Returns the database's name, if its locks
    /// are shared with other databases.
    async fn inspect(_connection: &mut Self::Connection) -> Result<String, Fault> {
        Ok(String::new())
    }

    /// Applies each write whose row is as it expects, in one commit. Their ids differ.
    async fn write(
        connection: &mut Self::Connection,
        records: &Records<Self>,
        writes: &[&Write],
    ) -> Result<Replies, Fault>;

    /// Deletes up to `limit` expired rows, and waits for none that is locked.
    async fn purge(
        connection: &mut Self::Connection,
        records: &Records<Self>,
        limit: usize,
    ) -> Result<u64, Fault>;

    /// Begins a transaction that writes `claim` and then sets the savepoint. If the claim does not
    /// apply, the connection is left as it was.
    ///
    /// A deadlock, a full disk or a nested `begin` that fails can roll the transaction back under
    /// the work. Later writes would commit without the claim and be repeated by a retry, so each
    /// dialect bars them.
    async fn begin(
        connection: &mut Self::Connection,
        records: &Records<Self>,
        claim: &Write,
        isolation: Option<Isolation>,
    ) -> Result<Opened, Fault> {
        let begin = format!("{}; {}", Self::RESET, Self::begin_statement(isolation));
        Self::execute(connection, begin).await?;
        match Self::write(connection, records, &[claim]).await?.remove(&claim.id) {
            Some(Reply::Written) => {
                begin_with::<Self>(connection, SAVEPOINT.into()).await?;
                Self::bar_commits(connection).await?;
                Ok(Opened::Claimed { max_bytes: usize::MAX })
            }
            reply => {
                Self::execute(connection, Self::WITHDRAW.into()).await?;
                Ok(Opened::Refused(reply.unwrap_or(Reply::Nothing)))
            }
        }
    }

    fn begin_statement(isolation: Option<Isolation>) -> String;

    /// Sets the bar, where no statement can.
    async fn bar_commits(_connection: &mut Self::Connection) -> Result<(), Fault> {
        Ok(())
    }

    /// Commits the one transaction that sqlx knows of. This or
    /// [`after_transaction`](Self::after_transaction) lifts the bar.
    async fn commit(connection: &mut Self::Connection) -> Result<(), Fault> {
        Self::TransactionManager::commit(connection).await.map_err(Fault::of::<Self>)
    }

    /// What undoes the part of [`begin`](Self::begin) that outlasts the transaction.
    fn after_transaction(_records: &Records<Self>, _id: &RecordId) -> Option<String> {
        None
    }

    fn push_bytes(sql: &mut String, bytes: &[u8]) {
        let (before, after) = Self::AROUND_HEX;
        sql.extend([before, &hex::encode(bytes), after]);
    }
}

/// Where the work's writes begin.
const SAVEPOINT: &str = "SAVEPOINT idem_work";

/// Goes back to [`SAVEPOINT`].
pub(crate) const UNDO: &str = "ROLLBACK TO SAVEPOINT idem_work";

/// The answer to [`Engine::begin`].
pub(crate) enum Opened {
    Claimed {
        /// The largest record that this connection can send.
        max_bytes: usize,
    },
    Refused(Reply),
}

/// Runs `sql` and tells sqlx that a transaction is open, so that one begun inside is a savepoint.
async fn begin_with<DB: Backend>(
    connection: &mut DB::Connection,
    sql: String,
) -> Result<(), Fault> {
    let sql = AssertSqlSafe(sql).into_sql_str();
    DB::TransactionManager::begin(connection, Some(sql)).await.map_err(Fault::of::<DB>)
}

/// What a statement learned. An id that is left out has [`Reply::Nothing`].
pub(crate) type Replies = HashMap<RecordId, Reply>;

/// A record and its id.
pub(crate) type Row = (RecordId, Stored);
