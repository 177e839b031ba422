//! A call whose claim is held by a transaction.

use std::panic::{AssertUnwindSafe, resume_unwind};

use async_trait::async_trait;
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};
use tracing::Span;

use super::{Begun, TransactionClaim, Transactional, commit::Stake};
use crate::{
    Attempt, AttemptId, Call, Claimed, Ending, Error, Failure, Origin, Outcome, Recording,
    call::{Bidder, Found, Free, Hold, Target, keep},
    store::{StoreError, StoreErrorKind},
};

impl Call<'_> {
    /// Runs `work` in a [transaction](crate::transaction) of `store` that also records its result,
    /// or else replays that result. `store` is the guard's own store, or a clone of it.
    ///
    /// Any error of the work rolls back, and gives [`Error::NotExecuted`].
    pub fn transact<S, T>(
        self,
        store: &S,
        work: impl AsyncFnOnce(&mut S::Connection, Attempt) -> Result<T, Failure>,
    ) -> impl Future<Output = Result<Outcome<T>, Error>>
    where
        S: Transactional,
        T: Serialize + DeserializeOwned,
    {
        self.transact_fallible(store, work).map(|outcome| Ok(outcome?.map(|Ok(value)| value)))
    }

    /// Like [`transact`](Self::transact), for work that can also fail for good with
    /// [`Failure::Final`]. Its writes are undone, and the error is stored and replayed.
    pub async fn transact_fallible<S, T, E>(
        self,
        store: &S,
        work: impl AsyncFnOnce(&mut S::Connection, Attempt) -> Result<T, Failure<E>>,
    ) -> Result<Outcome<Result<T, E>>, Error>
    where
        S: Transactional,
        T: Serialize + DeserializeOwned,
        E: Serialize + DeserializeOwned,
    {
        let limit = self.operation.settings().max_result_bytes();
        let mut claim = match self.claim_in(store).await? {
            Claimed::Won(claim) => claim,
            Claimed::Replay(replay) => return replay.decode(),
        };
        let (attempt, time_limit) = (claim.attempt().clone(), claim.time_limit());
        let id = attempt.record_id();

        let work = AssertUnwindSafe(async { work(&mut claim, attempt).await }).catch_unwind();
        let (ending, result) = match time_limit.run(work).await? {
            Ok(Ok(value)) => (Ending::Succeeded(keep(&value, limit, &id)), Ok(Ok(Ok(value)))),
            Ok(Err(Failure::Final(error))) => {
                (Ending::Failed(keep(&error, limit, &id)), Ok(Ok(Err(error))))
            }
            Ok(Err(Failure::NotExecuted(source) | Failure::Unknown(source))) => {
                (Ending::NotExecuted, Ok(Err(Error::NotExecuted { id, source })))
            }
            Err(panic) => (Ending::NotExecuted, Err(panic)),
        };
        let finished = claim.finish(ending).await;
        let value = finished.and(result.unwrap_or_else(|panic| resume_unwind(panic)))?;
        Ok(Outcome { value, origin: Origin::Executed(Recording::Recorded), id })
    }

    /// Claims the key in a new transaction of `store`, or learns why not. This is the half of
    /// [`transact`](Self::transact) that comes before the work, for adapters.
    pub async fn claim_in<S: Transactional>(
        self,
        store: &S,
    ) -> Result<Claimed<TransactionClaim<S>>, Error> {
        self.claim_by(Hold::Transaction(store)).await
    }
}

#[async_trait]
impl<S: Transactional> Bidder<TransactionClaim<S>> for S {
    async fn bid(
        &self,
        call: &Call<'_>,
        target: &Target,
        free: Free,
        span: &Span,
    ) -> Result<Result<TransactionClaim<S>, Found>, StoreError> {
        let (store, guard) = (self, call.operation.guard());
        if store.namespace() != guard.namespace() {
            let reason = format!(
                "the transaction's store has the namespace {}, and the guard's has {}: use one store",
                store.namespace(),
                guard.namespace(),
            );
            return Err(StoreError::new(StoreErrorKind::Misconfigured, reason));
        }
        // A duplicate of work in this process needs no connection to learn that.
        if guard.0.waiters.holder_of(&target.id).is_some() {
            return Ok(Err(Found::Busy));
        }

        let terms = free.terms(call.operation, target, AttemptId(guard.runtime().random()));
        let stake = Stake::new(call.operation, store, target.id, terms);
        Ok(match stake.begin(free.revision).await? {
            Begun::Open(transaction) => {
                let attempt = Attempt::new(target.id, &stake.terms, call.cancellation);
                Ok(TransactionClaim::new(transaction, stake, attempt, free.revision, span))
            }
            Begun::Changed(stored) => Err(Found::Record(stored)),
            Begun::Absent => Err(Found::Nothing),
            Begun::Busy => Err(Found::Busy),
        })
    }
}
