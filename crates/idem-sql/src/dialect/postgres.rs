//! PostgreSQL: a batch is one statement over arrays.

use idem_core::async_trait;
use sqlx::{AssertSqlSafe, PgConnection, Postgres, error::DatabaseError, postgres::PgQueryResult};
use sqlx_core::transaction::TransactionManager;

use super::{Backend, Dialect, Driver, Engine, Replies};
use crate::{
    Isolation,
    fault::{Cause, Fault},
    records::{Records, Reply, Write},
};

/// A message and a row must each stay under 1 GB.
const MAX_BYTES: usize = 500 << 20;

impl Dialect for Postgres {}

impl Backend for Postgres {
    fn cause_of(error: &dyn DatabaseError) -> Cause {
        let code = error.code().unwrap_or_default();
        match (&*code, code.get(..2).unwrap_or_default()) {
            ("40001" | "40P01" | "55P03", _) => Cause::Contended,
            ("42P01", _) => Cause::MissingTable,
            ("53100", _) => Cause::Full,
            ("25006", _) => Cause::ReadOnly,
            // A server that is starting, or one out of memory or connections.
            ("57P03", _) | (_, "53") => Cause::Unavailable,
            (_, "22" | "23" | "P0") => Cause::Rejected,
            (_, "54") => Cause::TooLarge,
            (_, "28" | "3D" | "3F" | "42") => Cause::Misconfigured,
            _ => Cause::Interrupted,
        }
    }

    fn rows_affected(result: &PgQueryResult) -> u64 {
        result.rows_affected()
    }
}

#[async_trait]
impl Engine for Postgres {
    const SCHEMA: &str = include_str!("../../schema/postgres.sql");
    // Racing `CREATE TABLE IF NOT EXISTS` can fail. The lock's number spells "idem-sql".
    const AROUND_SCHEMA: (&str, &str) =
        ("BEGIN; SELECT pg_advisory_xact_lock(x'6964656d2d73716c'::int8);", "COMMIT");
    const QUOTE: char = '"';
    const NOW: &str = "(SELECT (date_part('epoch', statement_timestamp()) * 1000)::int8)";
    const AROUND_HEX: (&str, &str) = ("decode('", "', 'hex')");
    const PARAMETERS: [&str; 5] = ["$1", "$2", "$3", "$4", "$5"];
    const WRITE_READS: bool = true;
    const HAS_ONE_WRITER: bool = false;
    const RESET: &str = "BEGIN; ROLLBACK";
    const WITHDRAW: &str = "ROLLBACK; RESET default_transaction_read_only";
    const SERVER_OPTIONS: Option<&str> = Some(
        "application_name dbname host hostaddr options password port ssl-ca ssl-cert ssl-key \
         ssl-mode ssl-root-cert sslcert sslkey sslmode sslrootcert statement-cache-capacity user",
    );

    async fn write(
        connection: &mut PgConnection,
        records: &Records<Self>,
        writes: &[&Write],
    ) -> Result<Replies, Fault> {
        if let Some(write) = writes.iter().find(|write| write.record.len() > MAX_BYTES) {
            return Err(Fault::too_large(write.record.len(), MAX_BYTES));
        }
        let rows = sqlx::query(AssertSqlSafe(write_statement(records, Mix::of(writes))))
            .bind(column(writes, |write| &write.id.as_bytes()[..]))
            .bind(column(writes, |write| records.lock(&write.id)))
            .bind(column(writes, |write| write.expected))
            .bind(column(writes, |write| write.revision))
            .bind(column(writes, |write| &write.record[..]))
            .bind(column(writes, |write| write.lifetime))
            .fetch_all(connection)
            .await
            .map_err(Fault::of::<Self>)?;

        let reply = |row| match Self::integer(row, 1)? {
            Some(_) => Self::record(row).map(|(id, stored)| (id, Reply::Found(stored))),
            None => Ok((Self::id(row)?, Reply::Written)),
        };
        rows.iter().map(reply).collect::<Result<_, _>>().map_err(Fault::after_commit)
    }

    // The bar must be committed to outlast a rollback. The chained transaction keeps the mode of
    // the first, so a database that its operator made read-only stays so.
    fn begin_statement(isolation: Option<Isolation>) -> String {
        let level = isolation.map_or("", Isolation::as_sql);
        format!("BEGIN {level}; SET default_transaction_read_only = on; COMMIT AND CHAIN")
    }

    // A pooler must not get a barred session back. A commit that fails would restore the bar, so
    // it ends the session. Deferred triggers run before that, as they may catch their own errors.
    async fn commit(connection: &mut PgConnection) -> Result<(), Fault> {
        let sql = "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL exit_on_error = on; \
                   RESET default_transaction_read_only; COMMIT AND CHAIN";
        Self::execute(connection, sql.into()).await?;
        // sqlx ends the empty transaction that follows, in the round trip of the pool's ping.
        Self::TransactionManager::start_rollback(connection);
        Ok(())
    }

    async fn purge(
        connection: &mut PgConnection,
        records: &Records<Self>,
        limit: usize,
    ) -> Result<u64, Fault> {
        // At a higher level, a write over one of these rows would fail the purge.
        let level = Isolation::ReadCommitted.as_sql();
        let sql = format!("SET TRANSACTION {level}; {}", purge_statement(records, limit));
        Self::execute(connection, sql).await
    }
}

/// A `ctid` names one row in each partition, so the condition stands twice. No index serves the
/// second.
pub(super) fn purge_statement(records: &Records<Postgres>, limit: usize) -> String {
    let (Records { name, namespace, .. }, now) = (records, Postgres::NOW);
    format!(
        "DELETE FROM {name} WHERE ctid = ANY (ARRAY({} FOR UPDATE SKIP LOCKED)) \
         AND coalesce(namespace = '{namespace}' AND expires_at <= {now}, FALSE)",
        records.expired("ctid", limit),
    )
}

fn column<'a, T>(writes: &[&'a Write], field: impl Fn(&'a Write) -> T) -> Vec<T> {
    writes.iter().copied().map(field).collect()
}

/// The kinds of write in a batch. A statement takes time to start for each part that it has.
#[derive(Clone, Copy)]
pub(super) enum Mix {
    Inserts,
    Replacements,
    Both,
}

impl Mix {
    fn of(writes: &[&Write]) -> Self {
        match writes.iter().filter(|write| write.expected.is_some()).count() {
            0 => Self::Inserts,
            count if count == writes.len() => Self::Replacements,
            _ => Self::Both,
        }
    }
}

/// Writes the rows that are as expected and whose lock is free. It returns their bare ids, and
/// the rows that stood in the way of an insert.
///
/// The plan is cached, perhaps while the table is still small, so it must not scan. The limits cut
/// nothing: they make the planner expect one request and look each one up.
pub(super) fn write_statement(
    Records { name, namespace, .. }: &Records<Postgres>,
    mix: Mix,
) -> String {
    let request = format!(
        "WITH request AS (
            SELECT *, {} AS now FROM unnest($1, $2, $3, $4, $5, $6)
                AS request (id, lock, expected, revision, record, lifetime)
            LIMIT (SELECT cardinality($2))
        )",
        Postgres::NOW,
    );
    let is_live = format!(
        "stored.id = request.id AND namespace = '{namespace}' AND coalesce(expires_at > now, TRUE)"
    );
    let insert = || {
        format!(
            "seen AS (
                SELECT request.*, found.* FROM request LEFT JOIN LATERAL (
                    SELECT revision, record, CASE WHEN expires_at IS NULL THEN now - written_at END
                    FROM {name} AS stored WHERE {is_live} LIMIT 1
                ) AS found (found_revision, found_record, age) ON TRUE
                WHERE expected IS NULL
            ), inserted AS (
                INSERT INTO {name} AS stored
                    (id, namespace, revision, record, written_at, expires_at)
                SELECT id, '{namespace}', revision, record, now, now + lifetime FROM seen
                WHERE CASE WHEN found_revision IS NULL THEN pg_try_advisory_xact_lock(lock) END
                ON CONFLICT (id, namespace) DO UPDATE
                SET revision = excluded.revision, record = excluded.record,
                    written_at = excluded.written_at, expires_at = excluded.expires_at
                WHERE stored.expires_at <= excluded.written_at
                RETURNING id
            )
            SELECT id, found_revision, found_record, age FROM seen WHERE found_revision IS NOT NULL
            UNION ALL SELECT id, NULL, NULL, NULL FROM inserted"
        )
    };
    let replace = || {
        format!(
            "UPDATE {name} AS stored
            SET revision = request.revision, record = request.record,
                written_at = now, expires_at = now + lifetime
            FROM request WHERE expected IS NOT NULL AND {is_live}
                AND CASE WHEN stored.revision = expected THEN pg_try_advisory_xact_lock(lock) END
            RETURNING stored.id, NULL::int8"
        )
    };
    match mix {
        Mix::Inserts => format!("{request}, {}", insert()),
        Mix::Replacements => format!("{request} {}", replace()),
        Mix::Both => format!(
            "{request}, replaced AS ({}), {} UNION ALL SELECT id, NULL, NULL, NULL FROM replaced",
            replace(),
            insert(),
        ),
    }
}
