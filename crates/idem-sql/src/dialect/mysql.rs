//! MySQL and MariaDB: a batch locks and reads, writes with one statement, and reads back.
//!
//! InnoDB cannot skip a row that an open transaction has inserted, and a locking read of an absent
//! row blocks its neighbours. So no statement here is a locking read of a key, and writers keep
//! out of each other's way with `GET_LOCK`.

use std::collections::HashMap;

use idem_core::{async_trait, store::RecordId};
use sqlx::{
    AssertSqlSafe, MySql, MySqlConnection, Row,
    error::DatabaseError,
    mysql::{MySqlDatabaseError, MySqlQueryResult, MySqlRow},
};

use super::{Backend, Dialect, Driver, Engine, Opened, Replies, SAVEPOINT, begin_with};
use crate::{
    Isolation,
    fault::{Cause, Fault},
    records::{Records, Reply, Write},
};

/// Larger batches are padded to a multiple of this. Each size is a prepared statement, and the
/// server limits their sum.
const STEP: usize = 8;

/// The bytes that a write adds to a packet beside its record, rounded up.
const OVERHEAD: usize = 256;

impl Dialect for MySql {}

impl Backend for MySql {
    fn cause_of(error: &dyn DatabaseError) -> Cause {
        let Some(error) = error.try_downcast_ref::<MySqlDatabaseError>() else {
            return Cause::Interrupted;
        };
        match (error.number(), error.code().and_then(|state| state.get(..2))) {
            // LOCK_WAIT_TIMEOUT, LOCK_DEADLOCK, CHECKREAD
            (1205 | 1213 | 1020, _) => Cause::Contended,
            (1146, _) => Cause::MissingTable,
            (1114, _) => Cause::Full,
            (1153, _) => Cause::TooLarge,
            (1290 | 1792 | 1836, _) => Cause::ReadOnly,
            // Out of connections.
            (1040 | 1203 | 1226, _) => Cause::Unavailable,
            (_, Some("22" | "23" | "45")) => Cause::Rejected,
            (_, Some("28" | "3D" | "42")) => Cause::Misconfigured,
            _ => Cause::Interrupted,
        }
    }

    fn rows_affected(result: &MySqlQueryResult) -> u64 {
        result.rows_affected()
    }
}

#[async_trait]
impl Engine for MySql {
    const SCHEMA: &str = include_str!("../../schema/mysql.sql");
    const AROUND_SCHEMA: (&str, &str) = ("", "COMMIT");
    const QUOTE: char = '`';
    const NOW: &str = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)";
    const AROUND_HEX: (&str, &str) = ("x'", "'");
    const WRITE_READS: bool = false;
    const HAS_ONE_WRITER: bool = false;
    // As any `BEGIN` would. A rollback would lose what others wrote there, thinking it committed.
    const RESET: &str = "COMMIT";
    const SERVER_OPTIONS: Option<&str> = Some(
        "charset collation socket ssl-ca ssl-cert ssl-key ssl-mode sslca sslcert sslkey sslmode \
         statement-cache-capacity time-zone timezone tls-sni-servername",
    );

    async fn inspect(connection: &mut MySqlConnection) -> Result<String, Fault> {
        let hazards = "SHOW VARIABLES WHERE Variable_name = 'autocommit' AND Value = 'OFF' \
                       OR Variable_name = 'completion_type' AND Value <> 'NO_CHAIN' \
                       OR Variable_name LIKE 't%\\_isolation' AND Value = 'READ-UNCOMMITTED'";
        if !Self::fetch(connection, hazards.into()).await?.is_empty() {
            let reason = "the store needs sessions with autocommit on, completion_type \
                          NO_CHAIN and an isolation level above READ UNCOMMITTED";
            return Err(Fault::new(Cause::Misconfigured, reason));
        }
        let names = Self::fetch(connection, "SELECT HEX(DATABASE())".into()).await?;
        names.first().and_then(|name| name.try_get_unchecked(0).ok()).ok_or_else(|| {
            Fault::new(Cause::Misconfigured, "the URL names no database, as in mysql://HOST/NAME")
        })
    }

    async fn write(
        connection: &mut MySqlConnection,
        records: &Records<Self>,
        writes: &[&Write],
    ) -> Result<Replies, Fault> {
        let locks = || writes.iter().map(|write| lock_name(records, &write.id));
        let tries = join(locks().map(|lock| format!("GET_LOCK({lock}, 0)")));
        // For a claim, the upsert's own condition and the reading back are enough.
        let is_claim = |write: &Write| write.expected.is_none() && write.lifetime.is_none();
        let others = writes.iter().copied().filter(|write| !is_claim(write));
        let look = revisions(records, others, &records.is_live);
        let rows = Self::fetch(connection, format!("SELECT @@max_allowed_packet, {tries}; {look}"));
        let rows = rows.await.map_err(Fault::before_commit)?;
        let (taken, found) = split(&rows)?;
        let found = by_id(found)?;
        let mut ready = Vec::with_capacity(writes.len());
        for (index, write) in writes.iter().enumerate() {
            let is_ours = Self::integer(taken, index + 1)? == Some(1);
            if is_ours && found.get(&write.id) == write.expected.as_ref() {
                ready.push(*write);
            }
        }
        if !ready.is_empty() {
            let rows = in_order(&ready);
            let size = rows.iter().map(|write| write.record.len()).sum();
            let limit = max_bytes(taken, rows.len())?;
            if size > limit {
                return Err(Fault::too_large(size, limit));
            }
            upsert(connection, records, &rows).await?;
        }

        // The count of affected rows cannot tell an insert from a row that was left alone.
        let in_namespace = format!("namespace = '{}'", records.namespace);
        let written = revisions(records, ready.iter().copied(), &in_namespace);
        let releases = join(locks().map(|lock| format!("RELEASE_LOCK({lock})")));
        let rows = Self::fetch(connection, format!("{written}; DO {releases}")).await;
        let written = rows.and_then(|rows| by_id(&rows)).map_err(Fault::after_commit)?;
        ready.retain(|write| match written.get(&write.id) {
            Some(revision) => *revision == write.revision,
            // It expired at once, as a deletion does, and was purged.
            None => write.lifetime.is_some(),
        });
        Ok(ready.iter().map(|write| (write.id, Reply::Written)).collect())
    }

    async fn begin(
        connection: &mut MySqlConnection,
        records: &Records<Self>,
        claim: &Write,
        isolation: Option<Isolation>,
    ) -> Result<Opened, Fault> {
        let (lock, read) = (lock_name(records, &claim.id), records.read([&claim.id]));
        // A transaction that was left open would show this read an old snapshot.
        let reset = Self::RESET;
        let peek = format!("{reset}; SELECT @@max_allowed_packet, GET_LOCK({lock}, 0); {read}");
        let rows = Self::fetch(connection, peek).await?;
        let (taken, found) = split(&rows)?;
        let found = found.first().map(Self::record).transpose()?.map(|(_, stored)| stored);
        let is_expected = claim.expects(found.as_ref());
        if Self::integer(taken, 1)? != Some(1) || !is_expected {
            Self::execute(connection, format!("DO RELEASE_LOCK({lock})")).await?;
            let obstacle = found.filter(|_| !is_expected);
            return Ok(Opened::Refused(obstacle.map_or(Reply::Nothing, Reply::Found)));
        }

        // A claim holds no result, so it may stand in the text and travel with `BEGIN`. Should it
        // not apply after all, the result finds no claim to replace and nothing commits.
        let (id, mut record) = (Records::<Self>::list([&claim.id]), String::new());
        Self::push_bytes(&mut record, &claim.record);
        let (namespace, revision, now) = (&records.namespace, claim.revision, Self::NOW);
        let row = format!("({id}, '{namespace}', {revision}, {record}, {now}, NULL)");
        let expected = claim.expected.map_or("NULL".into(), |expected| expected.to_string());
        let insert = upsert_statement(records, &row, &format!("({id}, {expected})"));
        let begin = Self::begin_statement(isolation);
        // The bar applies from the next transaction on.
        let sql = format!("{begin}; {insert}; {SAVEPOINT}; SET SESSION TRANSACTION READ ONLY");
        begin_with::<Self>(connection, sql).await?;
        Ok(Opened::Claimed { max_bytes: max_bytes(taken, 1)? })
    }

    // A deadlock ends the transaction but keeps its access mode, so the bar does not apply yet.
    // With autocommit on, work that went on after that error would commit each later write.
    fn begin_statement(isolation: Option<Isolation>) -> String {
        let level = isolation.map(|level| format!("SET TRANSACTION {}; ", level.as_sql()));
        format!("SET autocommit = 0; {}BEGIN", level.unwrap_or_default())
    }

    fn after_transaction(records: &Records<Self>, id: &RecordId) -> Option<String> {
        let restore = "SET autocommit = 1; SET SESSION TRANSACTION READ WRITE";
        Some(format!("{restore}; DO RELEASE_LOCK({})", lock_name(records, id)))
    }

    async fn purge(
        connection: &mut MySqlConnection,
        records: &Records<Self>,
        limit: usize,
    ) -> Result<u64, Fault> {
        // At this level InnoDB locks no gaps, which would hold up inserts.
        let lock = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; {} FOR UPDATE SKIP LOCKED",
            records.expired("id", limit),
        );
        let rows = Self::fetch(connection, lock).await?;
        let deletes = rows.iter().map(|row| Ok(delete_statement(records, &Self::id(row)?) + ";"));
        let deletes = deletes.collect::<Result<String, Fault>>()?;
        Self::execute(connection, deletes + "COMMIT").await
    }
}

/// One row at a time. For a list MySQL may scan, even with `FORCE INDEX`, and wait for other rows.
pub(super) fn delete_statement(records: &Records<MySql>, id: &RecordId) -> String {
    let (Records { name, namespace, .. }, id) = (records, Records::<MySql>::list([id]));
    format!("DELETE FROM {name} WHERE id = {id} AND namespace = '{namespace}'")
}

/// Selects the id and revision of the rows of `writes` that meet `condition`.
fn revisions<'a>(
    records: &Records<MySql>,
    writes: impl Iterator<Item = &'a Write>,
    condition: &str,
) -> String {
    let (name, ids) = (&records.name, Records::<MySql>::list(writes.map(|write| &write.id)));
    if ids.is_empty() {
        return "DO 0".into();
    }
    format!("SELECT id, revision FROM {name} WHERE id IN ({ids}) AND {condition}")
}

fn lock_name(records: &Records<MySql>, id: &RecordId) -> String {
    format!("'idem.{:016x}'", records.lock(id))
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(",")
}

/// Parts the row of lock results, which starts with the packet limit, from the rows after it.
fn split(rows: &[MySqlRow]) -> Result<(&MySqlRow, &[MySqlRow]), Fault> {
    rows.split_first().ok_or_else(|| Fault::new(Cause::Unavailable, "GET_LOCK gave no result"))
}

fn by_id(rows: &[MySqlRow]) -> Result<HashMap<RecordId, i64>, Fault> {
    let revision = |row| Ok((MySql::id(row)?, MySql::integer(row, 1)?.unwrap_or_default()));
    rows.iter().map(revision).collect()
}

/// The server answers a packet over its limit by hanging up, which looks like any other failure.
fn max_bytes(locks: &MySqlRow, writes: usize) -> Result<usize, Fault> {
    let limit = MySql::integer(locks, 0)?.and_then(|limit| usize::try_from(limit).ok());
    Ok(limit.unwrap_or(usize::MAX).saturating_sub(writes * OVERHEAD))
}

/// The rows of an upsert. A write that is repeated as padding finds itself, and changes nothing.
fn in_order<'a>(writes: &[&'a Write]) -> Vec<&'a Write> {
    let mut rows = writes.to_vec();
    if rows.len() > STEP
        && let Some(smallest) = writes.iter().min_by_key(|write| write.record.len())
    {
        rows.resize(rows.len().next_multiple_of(STEP), smallest);
    }
    // One order for all, so that rows cannot deadlock even where the named locks are not shared.
    rows.sort_unstable_by_key(|write| write.id);
    rows
}

async fn upsert(
    connection: &mut MySqlConnection,
    records: &Records<MySql>,
    writes: &[&Write],
) -> Result<(), Fault> {
    let (namespace, now) = (&records.namespace, MySql::NOW);
    let row = format!("(?, '{namespace}', ?, ?, {now}, {now} + ?)");
    let rows = vec![&*row; writes.len()].join(",");
    let sql = upsert_statement(records, &rows, &vec!["(?,?)"; writes.len()].join(","));

    let mut query = sqlx::query(AssertSqlSafe(sql));
    for write in writes {
        query = query
            .bind(&write.id.as_bytes()[..])
            .bind(write.revision)
            .bind(&write.record[..])
            .bind(write.lifetime);
    }
    for write in writes {
        query = query.bind(&write.id.as_bytes()[..]).bind(write.expected);
    }
    query.execute(connection).await.map(drop).map_err(Fault::of::<MySql>)
}

/// Inserts `rows`, or puts them over rows that have expired or are among the `expected` pairs of
/// id and revision. Assignments run in order, so the later ones see whether the first applied.
fn upsert_statement(records: &Records<MySql>, rows: &str, expected: &str) -> String {
    format!(
        "INSERT INTO {} (id, namespace, revision, record, written_at, expires_at) VALUES {rows}
        ON DUPLICATE KEY UPDATE
        revision = IF(expires_at <= VALUES(written_at) OR (id, revision) IN ({expected}),
            VALUES(revision), revision),
        record = IF(revision = VALUES(revision), VALUES(record), record),
        written_at = IF(revision = VALUES(revision), VALUES(written_at), written_at),
        expires_at = IF(revision = VALUES(revision), VALUES(expires_at), expires_at)",
        records.name,
    )
}
