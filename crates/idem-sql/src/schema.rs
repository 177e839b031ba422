//! The tables and their version.

use crate::{
    Dialect, Table,
    fault::{Cause, Fault},
};

const VERSION: i64 = 1;

pub(crate) fn text<DB: Dialect>(table: &Table) -> String {
    DB::SCHEMA.replace("{table}", table.as_str())
}

/// Makes sure that the tables are there, at the version that this release knows.
///
/// It reads first, so a user who may not create tables can open those that exist.
pub(crate) async fn ensure<DB: Dialect>(
    connection: &mut DB::Connection,
    table: &Table,
    may_create: bool,
) -> Result<(), Fault> {
    match check::<DB>(connection, table).await {
        Err(Fault { cause: Cause::MissingTable, .. }) if may_create => {
            let (before, after) = DB::AROUND_SCHEMA;
            DB::execute(connection, format!("{before}\n{}{after}", text::<DB>(table))).await?;
            check::<DB>(connection, table).await
        }
        checked => checked,
    }
}

async fn check<DB: Dialect>(connection: &mut DB::Connection, table: &Table) -> Result<(), Fault> {
    let quote = DB::QUOTE;
    // The second query reads no row. It fails if the table of records is gone, or is not ours.
    let sql = format!(
        "SELECT version FROM {quote}{table}_version{quote} ORDER BY version DESC; \
         SELECT id, namespace, revision, record, written_at, expires_at \
         FROM {quote}{table}{quote} LIMIT 0"
    );
    let rows = DB::fetch(connection, sql).await?;
    match rows.first().map(|row| DB::integer(row, 0)).transpose()?.flatten() {
        Some(VERSION) => Ok(()),
        Some(version) => {
            let reason = format!(
                "the table {table} has version {version}, and this release knows version {VERSION}: \
                 upgrade idem-sql"
            );
            Err(Fault::new(Cause::Misconfigured, reason))
        }
        None => Err(Fault::new(Cause::MissingTable, "no version is recorded")),
    }
}
