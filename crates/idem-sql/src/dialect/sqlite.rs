//! SQLite: a batch is one statement, which the single writer makes atomic.

use std::path::Path;

use idem_core::async_trait;
use sqlx::{
    AssertSqlSafe, Sqlite, SqliteConnection,
    error::DatabaseError,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteQueryResult, SqliteSynchronous},
};
use sqlx_core::transaction::TransactionManager;

use super::{Backend, Dialect, Driver, Engine, Replies};
use crate::{
    Isolation,
    fault::{Cause, Fault},
    records::{Records, Reply, Write},
};

impl Dialect for Sqlite {}

impl Backend for Sqlite {
    fn cause_of(error: &dyn DatabaseError) -> Cause {
        // The low byte of an extended result code is its primary code.
        match error.code().and_then(|code| code.parse::<u32>().ok()).map(|code| code & 0xff) {
            Some(1) if error.message().starts_with("no such table") => Cause::MissingTable,
            // ERROR, PERM, READONLY, CANTOPEN, NOTADB
            Some(1 | 3 | 8 | 14 | 26) => Cause::Misconfigured,
            // BUSY, LOCKED
            Some(5 | 6) => Cause::Contended,
            Some(11) => Cause::Corrupt,
            Some(13) => Cause::Full,
            Some(18) => Cause::TooLarge,
            Some(19) => Cause::Rejected,
            _ => Cause::Interrupted,
        }
    }

    fn rows_affected(result: &SqliteQueryResult) -> u64 {
        result.rows_affected()
    }
}

#[async_trait]
impl Engine for Sqlite {
    const SCHEMA: &str = include_str!("../../schema/sqlite.sql");
    const AROUND_SCHEMA: (&str, &str) = ("BEGIN IMMEDIATE;", "COMMIT");
    const QUOTE: char = '"';
    const NOW: &str = "(SELECT CAST(round((julianday() - 2440587.5) * 86400000) AS INTEGER))";
    const AROUND_HEX: (&str, &str) = ("x'", "'");
    const WRITE_READS: bool = false;
    const HAS_ONE_WRITER: bool = true;
    // A savepoint begins a transaction if there is none.
    const RESET: &str = "SAVEPOINT idem_reset; ROLLBACK";
    const SERVER_OPTIONS: Option<&str> = None;

    fn configure(
        options: SqliteConnectOptions,
        may_create: bool,
    ) -> Result<SqliteConnectOptions, Fault> {
        // SQLite's own error names no path. Those that start with `file:` are URIs.
        if let Some(parent) = options.get_filename().parent().and_then(Path::to_str)
            && !parent.is_empty()
            && !parent.starts_with("file:")
            && matches!(std::fs::exists(parent), Ok(false))
        {
            let reason = format!("the directory {parent:?} does not exist");
            return Err(Fault::new(Cause::Misconfigured, reason));
        }
        // With WAL this is the same as `Full`. Without, `Full` can lose a commit to a power cut.
        let options = options.synchronous(SqliteSynchronous::Extra).pragma("fullfsync", "ON");
        // The journal mode belongs to the file, so it is set only by a store that may create one.
        Ok(if may_create {
            options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal)
        } else {
            options
        })
    }

    async fn inspect(connection: &mut SqliteConnection) -> Result<String, Fault> {
        let files = "SELECT 1 FROM pragma_database_list WHERE name = 'main' AND file <> ''";
        if Self::fetch(connection, files.into()).await?.is_empty() {
            let reason = "a SQLite database without a file loses its records when a connection \
                          closes: name a file, or use the memory store";
            return Err(Fault::new(Cause::Misconfigured, reason));
        }
        Ok(String::new())
    }

    async fn write(
        connection: &mut SqliteConnection,
        records: &Records<Self>,
        writes: &[&Write],
    ) -> Result<Replies, Fault> {
        // Padding keeps the statements few, so they stay in the connection's cache.
        let size = writes.len().next_power_of_two();
        let mut query = sqlx::query(AssertSqlSafe(write_statement(records, size)));
        for write in (0..size).map(|index| writes.get(index)) {
            query = query
                .bind(write.map(|write| &write.id.as_bytes()[..]))
                .bind(write.and_then(|write| write.expected))
                .bind(write.map(|write| write.revision))
                .bind(write.map(|write| &write.record[..]))
                .bind(write.and_then(|write| write.lifetime));
        }
        // The commit comes after the last row, and only `fetch_all` sees it fail.
        let rows = query.fetch_all(connection).await.map_err(Fault::of::<Self>)?;
        rows.iter().map(|row| Ok((Self::id(row)?, Reply::Written))).collect()
    }

    fn begin_statement(_: Option<Isolation>) -> String {
        "BEGIN IMMEDIATE".into()
    }

    async fn bar_commits(connection: &mut SqliteConnection) -> Result<(), Fault> {
        connection.lock_handle().await.map_err(Fault::of::<Self>)?.set_commit_hook(|| false);
        Ok(())
    }

    async fn commit(connection: &mut SqliteConnection) -> Result<(), Fault> {
        let uncommitted = |error| Fault::of::<Self>(error).before_commit();
        connection.lock_handle().await.map_err(uncommitted)?.remove_commit_hook();
        Self::TransactionManager::commit(connection).await.map_err(Fault::of::<Self>)
    }

    async fn purge(
        connection: &mut SqliteConnection,
        records: &Records<Self>,
        limit: usize,
    ) -> Result<u64, Fault> {
        Self::execute(connection, purge_statement(records, limit)).await
    }
}

pub(super) fn purge_statement(records: &Records<Sqlite>, limit: usize) -> String {
    format!("DELETE FROM {} WHERE rowid IN ({})", records.name, records.expired("rowid", limit))
}

pub(super) fn write_statement(records: &Records<Sqlite>, size: usize) -> String {
    let Records { name, namespace, is_live, .. } = records;
    let (now, requests) = (Sqlite::NOW, vec!["(?,?,?,?,?)"; size].join(","));
    format!(
        "WITH request (id, expected, revision, record, lifetime) AS (VALUES {requests})
        INSERT INTO {name} (id, namespace, revision, record, written_at, expires_at)
        SELECT id, '{namespace}', revision, record, {now}, {now} + lifetime FROM request
        WHERE id NOT NULL AND expected IS
            (SELECT revision FROM {name} AS stored WHERE stored.id = request.id AND {is_live})
        ON CONFLICT (id, namespace) DO UPDATE
        SET revision = excluded.revision, record = excluded.record,
            written_at = excluded.written_at, expires_at = excluded.expires_at
        RETURNING id"
    )
}
