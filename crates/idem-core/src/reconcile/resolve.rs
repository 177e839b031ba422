//! Writing the ending of someone else's attempt.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{Reconciler, Unresolved};
use crate::{
    BoxError, Ending, EndingKind, Error, Guard, Recording,
    error::RETRY_AFTER,
    guard::Ticket,
    lease::{Lease, Write, Writer},
    observe::Event,
    state::{Holder, Terms},
    store::{Replaced, StoreError},
};

impl Guard {
    /// States how the attempt in `record` ended, as an operator does.
    ///
    /// It is refused with [`Error::InProgress`] if the lease was live, and with
    /// [`Error::RecordChanged`] if the record was written after it was read.
    pub async fn resolve(&self, record: &Unresolved, ending: Ending) -> Result<(), Error> {
        let mut writer = self.writer_for(record)?;
        let write = writer.ending(&ending);
        take(&mut writer, &write).await
    }

    /// Asks the operation's reconciler about `record`, and records its answer.
    ///
    /// With no reconciler, the answer is [`EndingKind::Unknown`]. It is refused as
    /// [`resolve`](Self::resolve) is, and a reconciler's failure is [`Error::OutcomeUnknown`].
    pub async fn reconcile(&self, record: Unresolved) -> Result<EndingKind, Error> {
        let Some(reconciler) = self.0.reconcilers.get(&record.operation) else {
            return Ok(EndingKind::Unknown);
        };
        let (id, fence) = (record.id, record.fence);
        let mut lease = Lease::new(self.writer_for(&record)?);
        lease.writer.terms.reconciles = record.reconciles.saturating_add(1);
        let start = lease.writer.renewal();
        match take(&mut lease.writer, &start).await {
            Ok(()) => {}
            // Dropping the lease hands the record back, in case the write did land.
            Err(Error::Store(error)) if error.may_have_applied() => return Err(error.into()),
            Err(error) => {
                lease.forget();
                return Err(error);
            }
        }

        let (ending, failure) = match ask(&**reconciler, record, &mut lease).await {
            Ok(ending) => (ending, None),
            Err(error) => (Ending::Unknown, Some(error)),
        };
        let (operation, kind) = (lease.writer.operation(), ending.kind());
        self.notify(|| Event::Reconciled { operation: operation.name(), id, ending: kind });
        lease.decide(&ending);
        match lease.save().await {
            Recording::Refused => Err(Error::RecordChanged { id }),
            _ if failure.is_some() => Err(Error::OutcomeUnknown { id, fence, source: failure }),
            Recording::Recorded => Ok(kind),
            Recording::Pending => {
                Err(StoreError::interrupted("the reconciler's answer is not yet recorded").into())
            }
        }
    }

    fn writer_for(&self, record: &Unresolved) -> Result<Writer, Error> {
        let (id, read) = (record.id, record.read);
        if let Some(lease_left) = read.lease_left {
            return Err(Error::InProgress { id, retry_after: lease_left.min(RETRY_AFTER) });
        }
        let now = self.runtime().now();
        Ok(Writer {
            ticket: Ticket::new(&self.operation(&record.operation)),
            id,
            holder: Holder::Reconciler(self.runtime().random()),
            terms: Terms { lease: self.settings().lease(), ..read.terms },
            note: record.note.as_str().into(),
            revision: Some(read.revision),
            since: now,
            renewed: now,
            span: tracing::Span::current(),
        })
    }
}

/// Writes only if the record is exactly as it was read.
async fn take(writer: &mut Writer, write: &Write) -> Result<(), Error> {
    let entry = write.entry();
    match writer.operation().store().write(&writer.id, writer.revision, entry).await? {
        Replaced::Applied => {
            writer.revision = Some(entry.revision);
            Ok(())
        }
        Replaced::Changed(_) | Replaced::Absent => Err(Error::RecordChanged { id: writer.id }),
    }
}

async fn ask(
    reconciler: &dyn Reconciler,
    record: Unresolved,
    lease: &mut Lease,
) -> Result<Ending, BoxError> {
    let lost = CancellationToken::new();
    let answer = AssertUnwindSafe(reconciler.reconcile(record)).catch_unwind();
    match lease.keep_alive(lost.run_until_cancelled(answer), || lost.cancel()).await {
        Some(Ok(answer)) => answer,
        Some(Err(_)) => Err("the reconciler panicked".into()),
        None => Err("the reconciler lost its lease".into()),
    }
}
