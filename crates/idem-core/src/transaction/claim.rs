//! The lower-level API: claim in a transaction, work, finish.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    time::Instant,
};

use tracing::{Instrument, Span};

use super::{Transactional, commit::Stake};
use crate::{
    Attempt, Ending, EndingKind, Error, Operation, RecordId, call::report_ending,
    guard::LocalHolder, runtime::timeout, store::Revision,
};

/// The right to run the work once, held by an open transaction. It derefs to the connection.
///
/// Run the work under its [`time_limit`](Self::time_limit), then [`finish`](Self::finish).
/// Dropping it rolls back and frees the key.
#[must_use = "dropping it rolls the transaction back"]
pub struct TransactionClaim<S: Transactional> {
    transaction: S::Transaction,
    holder: Holder<S>,
    attempt: Attempt,
    replaced: Option<Revision>,
}

/// Reports the ending and wakes this process's duplicates, however the claim ends.
struct Holder<S: Transactional> {
    stake: Stake<S>,
    local: Option<LocalHolder>,
    span: Span,
    since: Instant,
    ending: EndingKind,
}

impl<S: Transactional> TransactionClaim<S> {
    pub(super) fn new(
        transaction: S::Transaction,
        stake: Stake<S>,
        attempt: Attempt,
        replaced: Option<Revision>,
        span: &Span,
    ) -> Self {
        let guard = stake.operation().guard();
        let holder = Holder {
            local: Some(guard.0.waiters.hold(&stake.id)),
            span: span.clone(),
            since: guard.runtime().now(),
            ending: EndingKind::NotExecuted,
            stake,
        };
        Self { transaction, holder, attempt, replaced }
    }

    /// What to hand to the work.
    pub fn attempt(&self) -> &Attempt {
        &self.attempt
    }

    /// What runs the work. It is apart from the claim, so that the work can borrow that.
    pub fn time_limit(&self) -> TimeLimit {
        let Holder { stake, span, .. } = &self.holder;
        TimeLimit { operation: stake.operation().clone(), id: stake.id, span: span.clone() }
    }

    /// Ends the transaction. A success commits, a failure commits its record with the work's
    /// writes undone, and the other two endings roll back.
    ///
    /// A commit fails with [`Error::NotExecuted`] if nothing was committed, and with
    /// [`Error::InProgress`] if its reply was lost and the store cannot yet tell. After either, a
    /// retry with the same key replays or runs, whichever is right. Work that is found to have
    /// committed by itself gets [`Error::OutcomeUnknown`], and does not run again either way.
    pub async fn finish(self, ending: Ending) -> Result<(), Error> {
        let Self { transaction, mut holder, replaced, .. } = self;
        if matches!(ending, Ending::NotExecuted | Ending::Unknown) {
            let abandoned = holder.stake.abandon(transaction).await;
            return abandoned.inspect_err(|_| holder.ending = EndingKind::Unknown);
        }
        holder.ending = EndingKind::Unknown;
        let commit = holder.stake.commit(transaction, &ending, replaced);
        let committed = commit.instrument(holder.span.clone()).await;
        holder.ending = match &committed {
            Ok(()) => ending.kind(),
            Err(Error::NotExecuted { .. }) => EndingKind::NotExecuted,
            Err(_) => EndingKind::Unknown,
        };
        committed
    }
}

impl<S: Transactional> Drop for Holder<S> {
    fn drop(&mut self) {
        let operation = self.stake.operation();
        report_ending(operation, &self.span, self.ending, self.since);
        if let Some(local) = self.local.take() {
            operation.guard().0.waiters.wake(&self.stake.id, local);
        }
    }
}

impl<S: Transactional> Deref for TransactionClaim<S> {
    type Target = S::Connection;

    fn deref(&self) -> &Self::Target {
        &self.transaction
    }
}

impl<S: Transactional> DerefMut for TransactionClaim<S> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.transaction
    }
}

impl<S: Transactional> fmt::Debug for TransactionClaim<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionClaim").field("attempt", &self.attempt).finish_non_exhaustive()
    }
}

/// Stops work that would hold its transaction for longer than a lease can last: the operation's
/// [`renew_for`](crate::settings::SettingsBuilder::renew_for) plus one lease.
#[derive(Debug)]
pub struct TimeLimit {
    operation: Operation,
    id: RecordId,
    span: Span,
}

impl TimeLimit {
    /// Runs `work` in the call's span. At the limit it drops the work and gives
    /// [`Error::NotExecuted`]: drop the claim then, since its connection may be mid-statement.
    pub async fn run<F: Future>(self, work: F) -> Result<F::Output, Error> {
        let Self { operation, id, span } = self;
        let limit = operation.settings().renew_for() + operation.settings().lease();
        timeout(operation.guard().runtime(), limit, work.instrument(span)).await.ok_or_else(|| {
            let source = format!("the work held its transaction for {limit:?}, the limit").into();
            Error::NotExecuted { id, source }
        })
    }
}
