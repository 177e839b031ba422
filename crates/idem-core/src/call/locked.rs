//! The distributed guard: take a lock, then make the call.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use super::{Attempt, Call, Failure, Outcome, Target};
use crate::{
    Error, Operation, RecordId,
    lock::{Holding, Lock, Locks, Tenure},
    state::{self, Record, Step},
};

/// A call that takes a lock before it claims its key. [`Call::locked`] makes one.
#[derive(Debug)]
#[must_use = "a call does nothing until it is run"]
pub struct LockedCall<'a> {
    call: Call<'a>,
    locks: &'a Locks,
    resource: Option<RecordId>,
}

/// The outcome of a [`LockedCall`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Locked<T> {
    /// What the guard returned.
    pub outcome: Outcome<T>,
    /// The lock that the work ran under. A replay has none.
    pub lock: Option<Tenure>,
}

impl<'a> Call<'a> {
    /// Runs this call under a [lock](crate::lock): on its key, or [on](LockedCall::on) a resource.
    pub fn locked(self, locks: &'a Locks) -> LockedCall<'a> {
        LockedCall { call: self, locks, resource: None }
    }
}

impl LockedCall<'_> {
    /// Locks `resource` in place of the key, so that all calls on it take turns, whatever their
    /// operation, scope and key.
    pub fn on(self, resource: impl AsRef<[u8]>) -> Self {
        Self { resource: Some(self.locks.resource_id(resource)), ..self }
    }

    /// Like [`Call::run`], under the lock. If the lock can't be had, the key stays unclaimed.
    ///
    /// Work that loses the lock is told through [`Attempt::cancellation`] as well as [`Lock::lost`].
    pub fn run<T, W, F>(self, work: W) -> impl Future<Output = Result<Locked<T>, Error>>
    where
        T: Serialize + DeserializeOwned,
        W: FnOnce(Attempt, Lock) -> F,
        F: Future<Output = Result<T, Failure>>,
    {
        self.run_fallible(work).map(|locked| {
            let Locked { outcome, lock } = locked?;
            Ok(Locked { outcome: outcome.map(|Ok(value)| value), lock })
        })
    }

    /// Like [`Call::run_fallible`], under the lock.
    pub async fn run_fallible<T, E, W, F>(self, work: W) -> Result<Locked<Result<T, E>>, Error>
    where
        T: Serialize + DeserializeOwned,
        E: Serialize + DeserializeOwned,
        W: FnOnce(Attempt, Lock) -> F,
        F: Future<Output = Result<T, Failure<E>>>,
    {
        let Self { mut call, locks, resource } = self;
        let mut holding = None;
        if let Ok(target) = call.target {
            // A key that is settled runs nothing, so its answer need not wait for a busy lock.
            let settled = AtomicBool::new(false);
            let is_needless =
                is_settled(call.operation, target).inspect(|&is| settled.store(is, Relaxed));
            let acquire =
                locks.acquire(resource.unwrap_or_else(|| locks.key_id(&target.id)), is_needless);
            let acquired = match call.cancellation {
                Some(token) => token.run_until_cancelled(acquire).await,
                None => Some(acquire.await),
            };
            match acquired.unwrap_or(Err(Error::Cancelled)) {
                Ok(acquired) => holding = Some(acquired),
                Err(_) if settled.load(Relaxed) => {}
                // The call reports it, as it would any other refusal.
                Err(error) => call.target = Err(Box::new(error)),
            }
        }

        let (lock, running) = (holding.as_ref().map(Holding::lock), OnceLock::new());
        let run = call.run_fallible(|attempt| async {
            let Some(lock) = lock.filter(Lock::is_held) else {
                return Err(Failure::not_executed("the lock was not held when the work was due"));
            };
            running.get_or_init(|| attempt.clone());
            work(attempt, lock).await
        });
        let Some(holding) = holding else {
            return Ok(Locked { outcome: run.await?, lock: None });
        };
        let cancel = || running.get().map_or((), |attempt| attempt.cancellation().cancel());
        let (outcome, tenure) = holding.run(run, cancel).await;
        outcome.map(|outcome| Locked { lock: (!outcome.is_replay()).then_some(tenure), outcome })
    }
}

/// Whether the call would get a replay or a mismatch.
async fn is_settled(operation: &Operation, target: Target) -> bool {
    let Ok(Some(stored)) = operation.store().get(&target.id).await else { return false };
    Record::decode(&stored.bytes).is_ok_and(|record| {
        let step = state::on_call(record, stored.age.unwrap_or_default(), &target.fingerprint);
        matches!(step, Step::Replay(_) | Step::Mismatch(_))
    })
}
