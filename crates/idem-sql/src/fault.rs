//! What a failed statement means.

use std::{error::Error, sync::Arc};

use idem_core::{
    BoxError,
    store::{StoreError, StoreErrorKind},
};
use sqlx::error::ErrorKind;

use crate::{Table, dialect::Backend};

/// A failure that every call of a batch can have a copy of.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) cause: Cause,
    source: Arc<dyn Error + Send + Sync>,
}

/// After any cause but `Interrupted`, nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A deadlock, a lock wait that ran out or a stale snapshot. Another try may pass.
    Contended,
    /// One of the rows is at fault, such as by a constraint or a trigger of the user's.
    Rejected,
    TooLarge,
    MissingTable,
    Misconfigured,
    Corrupt,
    Full,
    /// A standby, or a session whose transaction has ended under the work.
    ReadOnly,
    Unavailable,
    Interrupted,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the table {table} or {table}_version is missing: open the store with `create_schema(true)`, \
     or run the SQL that `idem schema` prints and `SqlStore::schema` returns"
)]
struct MissingTable {
    table: Table,
    source: Arc<dyn Error + Send + Sync>,
}

impl Fault {
    pub(crate) fn new(cause: Cause, source: impl Into<BoxError>) -> Self {
        Self { cause, source: source.into().into() }
    }

    pub(crate) fn too_large(size: usize, limit: usize) -> Self {
        Self::new(Cause::TooLarge, format!("it has {size} bytes, and the server takes {limit}"))
    }

    /// The failure of a statement.
    pub(crate) fn of<DB: Backend>(error: sqlx::Error) -> Self {
        let cause = match &error {
            // PostgreSQL attaches the failing row to these, record and all.
            sqlx::Error::Database(error)
                if matches!(
                    error.kind(),
                    ErrorKind::CheckViolation | ErrorKind::NotNullViolation
                ) =>
            {
                return Self::new(Cause::Rejected, error.message());
            }
            sqlx::Error::Database(error) => DB::cause_of(&**error),
            sqlx::Error::ColumnDecode { .. } => Cause::Corrupt,
            sqlx::Error::Configuration(_) | sqlx::Error::Tls(_) => Cause::Misconfigured,
            _ => Cause::Interrupted,
        };
        Self::new(cause, error)
    }

    /// The same failure, where no write can have been committed.
    pub(crate) fn before_commit(self) -> Self {
        let cause = if self.cause == Cause::Interrupted { Cause::Unavailable } else { self.cause };
        Self { cause, ..self }
    }

    /// The same failure, where a write may have been committed.
    pub(crate) fn after_commit(self) -> Self {
        Self { cause: Cause::Interrupted, ..self }
    }

    pub(crate) fn into_error(self, table: &Table) -> StoreError {
        let Self { cause, source } = self;
        let kind = match cause {
            Cause::MissingTable => {
                let source = MissingTable { table: table.clone(), source };
                return StoreError::new(StoreErrorKind::Misconfigured, source);
            }
            Cause::Rejected | Cause::Misconfigured => StoreErrorKind::Misconfigured,
            Cause::Contended | Cause::ReadOnly | Cause::Unavailable => StoreErrorKind::Unavailable,
            Cause::TooLarge => StoreErrorKind::TooLarge,
            Cause::Corrupt => StoreErrorKind::Corrupt,
            Cause::Full => StoreErrorKind::Full,
            Cause::Interrupted => StoreErrorKind::Interrupted,
        };
        StoreError::new(kind, source)
    }
}
