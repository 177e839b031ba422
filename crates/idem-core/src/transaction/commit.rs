//! One attempt's calls to the store, from its claim to knowing whether it committed.

use std::time::Duration;

use super::{Begun, RolledBack, Transaction, Transactional};
use crate::{
    Ending, Error, Operation, Payload, RecordId,
    error::RETRY_AFTER,
    guard::Ticket,
    observe::StoreCall,
    runtime::{Backoff, timeout},
    state::{Open, Phase, Record, Terms},
    store::{Entry, Lifetime, Revision, StoreError, StoreErrorKind},
};

const RETRIES: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(500));

/// An attempt's stake in a key.
pub(super) struct Stake<S> {
    ticket: Ticket,
    store: S,
    pub(super) id: RecordId,
    pub(super) terms: Terms,
}

impl<S: Transactional> Stake<S> {
    pub(super) fn new(operation: &Operation, store: &S, id: RecordId, terms: Terms) -> Self {
        Self { ticket: Ticket::new(operation), store: store.clone(), id, terms }
    }

    pub(super) fn operation(&self) -> &Operation {
        self.ticket.operation()
    }

    /// The claim is an ordinary open record. Should the work commit it by mistake, the outcome is
    /// unknown and the work does not run again.
    pub(super) async fn begin(
        &self,
        expected: Option<Revision>,
    ) -> Result<Begun<S::Transaction>, StoreError> {
        let bytes = Record::Open(self.open()).encode();
        let revision = Revision::from_random(self.terms.attempt.0);
        let claim = Entry { revision, bytes: &bytes, lifetime: Lifetime::Unresolved };
        let call = if expected.is_some() { StoreCall::Replace } else { StoreCall::Insert };
        self.operation().store().run(call, self.store.begin(&self.id, expected, claim)).await
    }

    /// Rolls the work back, unless it has committed by itself. Its claim then lapses as any other.
    pub(super) async fn abandon(&self, transaction: S::Transaction) -> Result<(), Error> {
        if self.roll_back(transaction).await != Some(RolledBack::TooLate) {
            return Ok(());
        }
        let source = Some("the work committed its transaction by itself".into());
        Err(Error::OutcomeUnknown { id: self.id, fence: self.terms.fence, source })
    }

    /// A rollback that fails leaves the transaction to be dropped, which has the same effect.
    async fn roll_back(&self, transaction: S::Transaction) -> Option<RolledBack> {
        let operation = self.operation();
        let deadline = operation.settings().store_timeout();
        timeout(operation.guard().runtime(), deadline, transaction.rollback()).await?.ok()
    }

    /// Records a success or a failure, and commits. The claim had replaced revision `replaced`.
    pub(super) async fn commit(
        &self,
        mut transaction: S::Transaction,
        ending: &Ending,
        replaced: Option<Revision>,
    ) -> Result<(), Error> {
        let (id, store) = (self.id, self.operation().store());
        let runtime = self.operation().guard().runtime();
        let (revision, sent) = (Revision::draw(runtime), runtime.now());
        let not_executed = |error: StoreError| Error::NotExecuted { id, source: error.into() };

        let record = Box::pin(self.record(&mut transaction, ending, revision));
        if let Err(error) = store.run(StoreCall::Replace, record).await {
            self.abandon(transaction).await?;
            return Err(not_executed(error));
        }
        let error = match store.run(StoreCall::Replace, transaction.commit()).await {
            Ok(()) => return Ok(()),
            Err(error) if error.may_have_applied() => error,
            Err(error) => return Err(not_executed(error)),
        };

        let deadline = self.operation().settings().store_timeout();
        match timeout(runtime, deadline, self.has_committed(revision, replaced)).await {
            Some(true) => Ok(()),
            // Past its retention, a record that did commit would be gone too.
            Some(false) if runtime.now() - sent < self.terms.retention => Err(not_executed(error)),
            _ => {
                let error = &error as &dyn std::error::Error;
                tracing::warn!(%id, error, "only a retry can tell whether a transaction committed");
                Err(Error::InProgress { id, retry_after: RETRY_AFTER })
            }
        }
    }

    async fn record(
        &self,
        transaction: &mut S::Transaction,
        ending: &Ending,
        revision: Revision,
    ) -> Result<(), StoreError> {
        let has_failed = matches!(ending, Ending::Failed(_));
        if has_failed {
            transaction.undo().await?;
        }
        let lifetime = Lifetime::Expires(self.terms.retention);
        let bytes = self.open().end(ending).encode();
        match transaction.record(Entry { revision, bytes: &bytes, lifetime }).await {
            Err(error) if error.kind() == StoreErrorKind::TooLarge => {
                let ending = if has_failed { Ending::Failed } else { Ending::Succeeded };
                let bytes = self.open().end(&ending(Payload::not_kept(""))).encode();
                transaction.record(Entry { revision, bytes: &bytes, lifetime }).await
            }
            recorded => recorded,
        }
    }

    /// Claims again until that tells. A read could come before a commit that is still on its way,
    /// but a claim opens only once the first transaction has ended.
    async fn has_committed(&self, revision: Revision, mut expected: Option<Revision>) -> bool {
        let runtime = self.operation().guard().runtime();
        let mut tries = 0;
        loop {
            match self.begin(expected).await {
                Ok(Begun::Changed(stored)) => return stored.revision == revision,
                Ok(Begun::Open(transaction)) => {
                    self.roll_back(transaction).await;
                    return false;
                }
                Ok(Begun::Absent) => expected = None,
                Ok(Begun::Busy) | Err(_) => {}
            }
            runtime.sleep(RETRIES.delay(tries, runtime)).await;
            tries = tries.saturating_add(1);
        }
    }

    fn open(&self) -> Open<'_> {
        let operation = self.operation().name();
        Open { phase: Phase::Running, terms: self.terms, operation, note: "" }
    }
}
