//! One namespace's rows: what is written to them, and the SQL that all dialects share.
//!
//! The table's name and the namespace stand in the text, since their types admit no character that
//! SQL treats specially. A result is always a bound parameter: sqlx and servers log slow statements.

use std::{marker::PhantomData, time::Duration};

use idem_core::{
    Bytes,
    store::{Entry, Lifetime, Namespace, RecordId, Revision, Stored},
};
use twox_hash::XxHash3_64;

use crate::{Dialect, Table};

/// The lifetime of a kept record, in milliseconds: 146 million years.
const KEPT: i64 = 1 << 62;

/// The lifetime of a deleted record: it expired before any clock's now, and the purge removes it.
const DELETED: i64 = -KEPT;

/// A write, and the state of the row that it needs.
#[derive(Clone)]
pub(crate) struct Write {
    pub(crate) id: RecordId,
    /// `None` needs a row that is absent or has expired.
    pub(crate) expected: Option<i64>,
    pub(crate) revision: i64,
    pub(crate) record: Bytes,
    /// In milliseconds, or `None` for an unresolved record.
    pub(crate) lifetime: Option<i64>,
}

impl Write {
    pub(crate) fn new(id: &RecordId, expected: Option<Revision>, entry: Entry<'_>) -> Self {
        Self {
            id: *id,
            expected: expected.map(|revision| revision.0.cast_signed()),
            revision: entry.revision.0.cast_signed(),
            record: Bytes::copy_from_slice(entry.bytes),
            lifetime: match entry.lifetime {
                Lifetime::Unresolved => None,
                Lifetime::Expires(time) => Some(milliseconds(time)),
                Lifetime::Kept => Some(KEPT),
            },
        }
    }

    pub(crate) fn deletion(id: &RecordId, expected: Revision) -> Self {
        let entry =
            Entry { revision: Revision(rand::random()), bytes: &[], lifetime: Lifetime::Kept };
        Self { lifetime: Some(DELETED), ..Self::new(id, Some(expected), entry) }
    }

    /// Whether a row in this state lets the write apply.
    pub(crate) fn expects(&self, found: Option<&Stored>) -> bool {
        self.expected == found.map(|found| found.revision.0.cast_signed())
    }
}

fn milliseconds(time: Duration) -> i64 {
    i64::try_from(time.as_micros().div_ceil(1000)).map_or(KEPT, |time| time.min(KEPT))
}

/// What a statement learned about one id.
#[derive(Clone)]
pub(crate) enum Reply {
    Written,
    Found(Stored),
    /// A read found nothing. A write did not apply, and its statement does not say why.
    Nothing,
}

/// The rows of one namespace in one table.
pub(crate) struct Records<DB> {
    pub(crate) table: Table,
    pub(crate) namespace: Namespace,
    /// The table's name, quoted.
    pub(crate) name: String,
    /// The condition for a row to be in the namespace and not to have expired.
    pub(crate) is_live: String,
    lock_seed: u64,
    dialect: PhantomData<fn() -> DB>,
}

impl<DB: Dialect> Records<DB> {
    /// `database` tells this table from its namesakes wherever the server's locks are shared.
    pub(crate) fn new(database: &str, table: Table, namespace: Namespace) -> Self {
        Self {
            name: format!("{0}{table}{0}", DB::QUOTE),
            // No index serves `coalesce`, which keeps every planner on the primary key.
            is_live: format!(
                "namespace = '{namespace}' AND coalesce(expires_at > {}, TRUE)",
                DB::NOW
            ),
            lock_seed: XxHash3_64::oneshot(format!("{database}/{table}/{namespace}").as_bytes()),
            table,
            namespace,
            dialect: PhantomData,
        }
    }

    /// The number of the advisory lock that every writer of `id` holds until it commits.
    ///
    /// Writers try the lock and never wait for it, so none waits for a row or joins a deadlock.
    /// Atomicity does not rest on it: each write also checks the revision.
    pub(crate) fn lock(&self, id: &RecordId) -> i64 {
        XxHash3_64::oneshot_with_seed(self.lock_seed, id.as_bytes()).cast_signed()
    }

    /// Selects the live rows among `ids`.
    pub(crate) fn read<'a>(&self, ids: impl IntoIterator<Item = &'a RecordId>) -> String {
        format!("{} WHERE id IN ({}) AND {}", self.select(), Self::list(ids), self.is_live)
    }

    /// Selects one page of unresolved rows.
    pub(crate) fn unresolved(&self, after: &[u8], limit: usize) -> String {
        let mut cursor = String::new();
        DB::push_bytes(&mut cursor, after);
        format!(
            "{} WHERE namespace = '{}' AND expires_at IS NULL AND id > {cursor} \
             ORDER BY id LIMIT {limit}",
            self.select(),
            self.namespace,
        )
    }

    /// Selects `column` of the rows that expired first.
    pub(crate) fn expired(&self, column: &str, limit: usize) -> String {
        format!(
            "SELECT {column} FROM {} WHERE namespace = '{}' AND expires_at <= {} \
             ORDER BY expires_at LIMIT {limit}",
            self.name,
            self.namespace,
            DB::NOW,
        )
    }

    /// Updates one row, with the parameters of [`Driver::update`](crate::dialect::Driver::update).
    pub(crate) fn replace_claim(&self) -> String {
        let (Self { name, namespace, .. }, now) = (self, DB::NOW);
        let [revision, record, lifetime, id, expected] = DB::PARAMETERS;
        format!(
            "UPDATE {name} SET revision = {revision}, record = {record}, \
             written_at = {now}, expires_at = {now} + {lifetime} \
             WHERE id = {id} AND namespace = '{namespace}' AND revision = {expected}"
        )
    }

    /// `ids` as literals, with commas between.
    pub(crate) fn list<'a>(ids: impl IntoIterator<Item = &'a RecordId>) -> String {
        let mut list = String::new();
        for id in ids {
            DB::push_bytes(&mut list, id.as_bytes());
            list.push(',');
        }
        list.pop();
        list
    }

    fn select(&self) -> String {
        format!(
            "SELECT id, revision, record, \
             CASE WHEN expires_at IS NULL THEN {} - written_at END FROM {}",
            DB::NOW,
            self.name,
        )
    }
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use super::*;

    /// Nodes of two releases run side by side during an upgrade, and must take the same locks.
    #[test]
    fn the_number_of_a_lock_never_changes() {
        let records = Records::<sqlx::Sqlite>::new("DB", Table::default(), Namespace::default());
        assert_eq!(records.lock(&RecordId::from_bytes([7; 32])), 8_514_755_760_584_560_665);
    }
}
