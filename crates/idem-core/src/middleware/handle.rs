//! One request's way through the middleware.

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use super::{Conflict, Handled, Middleware, OnConflict};
use crate::{Attempt, Call, Error, Failure};

impl<R: Send + 'static, T: Serialize + DeserializeOwned> Middleware<R, T> {
    /// Runs `next` for `request`, unless it has run. It gets no attempt if there is no key.
    ///
    /// `next` ends as the work of [`Call::run`] does, and a dropped future is an unknown outcome.
    pub fn handle<N, F>(
        &self,
        request: R,
        next: N,
    ) -> impl Future<Output = Result<Handled<T>, Error>>
    where
        N: FnOnce(R, Option<Attempt>) -> F,
        F: Future<Output = Result<T, Failure>>,
    {
        self.handle_fallible(request, next).map(|handled| Ok(handled?.map(|Ok(value)| value)))
    }

    /// Like [`handle`](Self::handle), for a `next` that can also fail for good with
    /// [`Failure::Final`]. That error is stored and replayed as it is.
    #[expect(clippy::missing_panics_doc, reason = "no call both runs and replays")]
    pub async fn handle_fallible<E, N, F>(
        &self,
        request: R,
        next: N,
    ) -> Result<Handled<Result<T, E>>, Error>
    where
        E: Serialize + DeserializeOwned,
        N: FnOnce(R, Option<Attempt>) -> F,
        F: Future<Output = Result<T, Failure<E>>>,
    {
        let key = self.extract.key(&request);
        if key.is_none() && !self.requires_key {
            return pass_through(next(request, None).await).map(Handled::Passthrough);
        }
        let operation = self.operation_named(self.extract.operation(&request));
        let call = match key {
            Some(key) => {
                let fingerprint = self.extract.fingerprint(&request).map_err(Error::from);
                Call::new(&operation, &self.extract.scope(&request), &key, fingerprint)
            }
            None => Call::with_target(&operation, Err(Error::KeyMissing)),
        };

        // The request goes either to `next` or to the hook.
        let request = Mutex::new(Some(request));
        let take = || request.lock().take().expect("a call runs or replays, and only once");
        let call = match &self.authorize {
            Some(allow) => call.authorize_replay(move |replay| allow(take(), replay)),
            None => call,
        };

        let mut original = None;
        let outcome = call.run_fallible(|attempt| async {
            let response = next(take(), Some(attempt)).await?;
            Ok(match &self.transform {
                Some(transform) => transform(original.insert(response)),
                None => response,
            })
        });
        match outcome.await {
            Ok(outcome) if outcome.is_replay() => Ok(Handled::Hit(outcome)),
            Ok(outcome) => Ok(Handled::Miss(outcome.map(|stored| original.map_or(stored, Ok)))),
            Err(Error::InProgress { id, retry_after })
                if self.on_conflict == OnConflict::Return =>
            {
                Ok(Handled::Conflict(Conflict { id, retry_after }))
            }
            Err(error) => Err(error),
        }
    }
}

fn pass_through<T, E>(result: Result<T, Failure<E>>) -> Result<Result<T, E>, Error> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Failure::Final(error)) => Ok(Err(error)),
        Err(Failure::NotExecuted(source)) => Err(Error::Unguarded { may_have_run: false, source }),
        Err(Failure::Unknown(source)) => Err(Error::Unguarded { may_have_run: true, source }),
    }
}
