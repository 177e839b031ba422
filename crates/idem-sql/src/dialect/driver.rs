//! sqlx's many bounds, stated once.

use std::time::Duration;

use idem_core::{
    async_trait,
    store::{RecordId, Revision, Stored},
};
use sqlx::{
    AssertSqlSafe, ColumnIndex, Database, Decode, Encode, Executor, IntoArguments, Row as _, Type,
    error::DatabaseError,
};

use super::Row;
use crate::{
    fault::{Cause, Fault},
    records::Write,
};

/// What sqlx does not offer for all of its databases alike.
pub(crate) trait Backend: Database {
    fn cause_of(error: &dyn DatabaseError) -> Cause;

    fn rows_affected(result: &Self::QueryResult) -> u64;
}

/// Runs SQL and reads rows. Statements with no parameters are not prepared.
#[async_trait]
pub(crate) trait Driver: Backend {
    async fn execute(connection: &mut Self::Connection, sql: String) -> Result<u64, Fault>;

    async fn fetch(connection: &mut Self::Connection, sql: String)
    -> Result<Vec<Self::Row>, Fault>;

    /// Binds the revision, record, lifetime and id of `write`, then `expected`.
    async fn update(
        connection: &mut Self::Connection,
        sql: String,
        write: &Write,
        expected: i64,
    ) -> Result<u64, Fault>;

    fn integer(row: &Self::Row, column: usize) -> Result<Option<i64>, Fault>;

    /// The first column.
    fn id(row: &Self::Row) -> Result<RecordId, Fault>;

    /// The columns id, revision, record and age.
    fn record(row: &Self::Row) -> Result<Row, Fault>;
}

#[async_trait]
impl<DB: Backend> Driver for DB
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    for<'r> i64: Type<DB> + Decode<'r, DB> + Encode<'r, DB>,
    for<'q> Option<i64>: Encode<'q, DB>,
    for<'q> &'q [u8]: Type<DB> + Encode<'q, DB>,
    DB::Arguments: IntoArguments<DB>,
    for<'r> Vec<u8>: Type<DB> + Decode<'r, DB>,
    usize: ColumnIndex<DB::Row>,
{
    async fn execute(connection: &mut DB::Connection, sql: String) -> Result<u64, Fault> {
        let result = connection.execute(sqlx::raw_sql(AssertSqlSafe(sql))).await;
        Ok(DB::rows_affected(&result.map_err(Fault::of::<DB>)?))
    }

    async fn fetch(connection: &mut DB::Connection, sql: String) -> Result<Vec<DB::Row>, Fault> {
        connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql))).await.map_err(Fault::of::<DB>)
    }

    async fn update(
        connection: &mut DB::Connection,
        sql: String,
        write: &Write,
        expected: i64,
    ) -> Result<u64, Fault> {
        let query = sqlx::query(AssertSqlSafe(sql))
            .bind(write.revision)
            .bind(&write.record[..])
            .bind(write.lifetime)
            .bind(&write.id.as_bytes()[..])
            .bind(expected);
        Ok(DB::rows_affected(&connection.execute(query).await.map_err(Fault::of::<DB>)?))
    }

    fn integer(row: &DB::Row, column: usize) -> Result<Option<i64>, Fault> {
        row.try_get_unchecked(column).map_err(Fault::of::<DB>)
    }

    fn id(row: &DB::Row) -> Result<RecordId, Fault> {
        let id: Vec<u8> = row.try_get(0).map_err(Fault::of::<DB>)?;
        let id = id.try_into().map_err(|_| Fault::new(Cause::Corrupt, "an id is not 32 bytes"))?;
        Ok(RecordId::from_bytes(id))
    }

    fn record(row: &DB::Row) -> Result<Row, Fault> {
        // Unchecked, since SQLite lets a column hold any type. The guard then finds that one
        // record corrupt, and its neighbours in the batch are served.
        let bytes: Vec<u8> = row.try_get_unchecked(2).map_err(Fault::of::<DB>)?;
        let revision = Revision(Self::integer(row, 1)?.unwrap_or_default().cast_unsigned());
        // A clock that was set back makes the age negative.
        let age =
            Self::integer(row, 3)?.map(|age| Duration::from_millis(age.max(0).cast_unsigned()));
        Ok((Self::id(row)?, Stored { revision, bytes: bytes.into(), age }))
    }
}
