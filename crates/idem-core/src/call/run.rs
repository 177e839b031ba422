//! Running typed work under a claim.

use std::panic::{AssertUnwindSafe, resume_unwind};

use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use super::{Attempt, Call, Claimed, Failure, Origin, Outcome, Replay};
use crate::{Ending, Error, Payload, RecordId};

impl Call<'_> {
    /// Runs `work` if it has not run, and otherwise replays its result.
    ///
    /// For work with an error type of its own, write `|_| async { Ok(work().await?) }`, which makes
    /// each error an unknown outcome. [`Failure::Final`] needs [`run_fallible`](Self::run_fallible).
    ///
    /// If the work panics, or this future is dropped while the work runs, the outcome is unknown.
    /// [`Guard::detach`](crate::Guard::detach) lets the work outlive its caller.
    pub fn run<T, W, F>(self, work: W) -> impl Future<Output = Result<Outcome<T>, Error>>
    where
        T: Serialize + DeserializeOwned,
        W: FnOnce(Attempt) -> F,
        F: Future<Output = Result<T, Failure>>,
    {
        self.run_into(work, |Ok(value)| value)
    }

    /// Like [`run`](Self::run), for work that can also fail for good with [`Failure::Final`].
    /// That error is stored and replayed as the outcome's value.
    pub fn run_fallible<T, E, W, F>(
        self,
        work: W,
    ) -> impl Future<Output = Result<Outcome<Result<T, E>>, Error>>
    where
        T: Serialize + DeserializeOwned,
        E: Serialize + DeserializeOwned,
        W: FnOnce(Attempt) -> F,
        F: Future<Output = Result<T, Failure<E>>>,
    {
        self.run_into(work, |value| value)
    }

    async fn run_into<T, E, V, W, F>(
        self,
        work: W,
        into: impl FnOnce(Result<T, E>) -> V,
    ) -> Result<Outcome<V>, Error>
    where
        T: Serialize + DeserializeOwned,
        E: Serialize + DeserializeOwned,
        W: FnOnce(Attempt) -> F,
        F: Future<Output = Result<T, Failure<E>>>,
    {
        let mut claim = match self.claim().await? {
            Claimed::Won(claim) => claim,
            Claimed::Replay(replay) => return Ok(replay.decode()?.map(into)),
        };
        let attempt = claim.attempt().clone();
        let (id, fence) = (attempt.record_id(), attempt.fence());
        let limit = claim.operation().settings().max_result_bytes();

        let work = AssertUnwindSafe(async { work(attempt).await }).catch_unwind();
        let (ending, result) = match claim.keep_alive(work).await {
            Ok(Ok(value)) => (Ending::Succeeded(keep(&value, limit, &id)), Ok(Ok(Ok(value)))),
            Ok(Err(Failure::Final(error))) => {
                (Ending::Failed(keep(&error, limit, &id)), Ok(Ok(Err(error))))
            }
            Ok(Err(Failure::NotExecuted(source))) => {
                (Ending::NotExecuted, Ok(Err(Error::NotExecuted { id, source })))
            }
            Ok(Err(Failure::Unknown(source))) => (
                Ending::Unknown,
                Ok(Err(Error::OutcomeUnknown { id, fence, source: Some(source) })),
            ),
            Err(panic) => (Ending::Unknown, Err(panic)),
        };
        let origin = Origin::Executed(claim.finish(ending).await);
        let value = result.unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok(Outcome { value: into(value), origin, id })
    }
}

impl Replay {
    /// Decodes what [`Call::run_fallible`] stored.
    pub fn decode<T, E>(&self) -> Result<Outcome<Result<T, E>>, Error>
    where
        T: DeserializeOwned,
        E: DeserializeOwned,
    {
        let value = if self.succeeded {
            self.payload.decode().map(Ok)
        } else {
            self.payload.decode().map(Err)
        };
        let value = value.map_err(|error| Error::unreadable(&self.id, error))?;
        Ok(Outcome { value, origin: Origin::Replayed, id: self.id })
    }
}

/// The work has taken effect, so a result that cannot be stored still ends its record.
pub(crate) fn keep<T: Serialize>(value: &T, limit: usize, id: &RecordId) -> Payload {
    match Payload::encode(value) {
        Ok(payload) if payload.size() <= limit => return payload,
        Ok(payload) => {
            tracing::warn!(%id, size = payload.size(), limit, "a result is too large to keep");
        }
        Err(error) => tracing::warn!(%id, %error, "a result is not kept"),
    }
    Payload::not_kept("")
}
