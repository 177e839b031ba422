//! A guard's locks: their names, their terms, and the wait for one.

use std::{fmt, future::ready, sync::Arc, time::Duration};

use super::{Lock, LockProvider, Tenure, holding::Holding};
use crate::{
    Error, Guard, Operation, RecordId, Settings,
    identity::Digester,
    observe::{Event, LockResult},
    runtime::Backoff,
};

/// The locks of one guard's namespace, on one provider. Clone it freely.
///
/// A lock lasts and renews itself as the guard's leases do, and each call to the provider has the
/// deadline of a store call.
#[derive(Clone)]
pub struct Locks {
    shared: Arc<Shared>,
    /// Has the settings, and counts background releases as in flight.
    operation: Operation,
    retries: u32,
    backoff: Backoff,
}

struct Shared {
    provider: Box<dyn LockProvider>,
    names: Digester,
}

impl Guard {
    /// Locks on `provider`, which sees only digests, keyed by this guard's secret if it has one.
    pub fn locks(&self, provider: impl LockProvider) -> Locks {
        let names = self.digester("idem.lock.v1", &[self.namespace().as_str().as_bytes()]);
        Locks {
            shared: Arc::new(Shared { provider: Box::new(provider), names }),
            operation: self.operation("idem.lock"),
            retries: 10,
            backoff: Backoff::new(Duration::from_millis(10), Duration::from_secs(1)),
        }
    }
}

impl Locks {
    /// The same locks, tried again up to `retries` times while another holder has them.
    ///
    /// The default is 10 retries with steps from 10 ms to a second: 2 to 4 seconds in all.
    #[must_use]
    pub fn with_retries(self, retries: u32, backoff: Backoff) -> Self {
        Self { retries, backoff, ..self }
    }

    /// The same locks, lasting `ttl` after their holder's last sign of life. Others wait that
    /// long after a crash.
    ///
    /// # Panics
    ///
    /// If it is out of range. For a value from outside, use [`with_settings`](Self::with_settings).
    #[must_use]
    #[track_caller]
    pub fn with_ttl(self, ttl: Duration) -> Self {
        Self { operation: self.operation.with(self.settings().to_builder().lease(ttl)), ..self }
    }

    /// The same locks with the `lease`, `renew_for`, `store_timeout` and `max_waiters` of `settings`.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { operation: self.operation.with_settings(settings), ..self }
    }

    /// Runs `work` under the lock on `resource`, with no key and no record.
    ///
    /// Dropping this future gives up the wait or releases the lock. A lock is not reentrant.
    /// Renewals run on the same task, so work that blocks its thread for a whole TTL loses it.
    pub async fn hold<F: Future>(
        &self,
        resource: impl AsRef<[u8]>,
        work: impl FnOnce(Lock) -> F,
    ) -> Result<(F::Output, Tenure), Error> {
        let holding = self.acquire(self.resource_id(resource.as_ref()), ready(false)).await?;
        let work = work(holding.lock());
        Ok(holding.run(work, || ()).await)
    }

    /// The digest under which the provider, errors and logs know the lock on `resource`.
    pub fn resource_id(&self, resource: impl AsRef<[u8]>) -> RecordId {
        RecordId::from_bytes(self.shared.names.digest(&[b"resource", resource.as_ref()]))
    }

    pub(crate) fn key_id(&self, record: &RecordId) -> RecordId {
        RecordId::from_bytes(self.shared.names.digest(&[b"key", record.as_bytes()]))
    }

    /// Waits for the lock. If it is busy, `is_needless` is asked whether to give up at once.
    pub(crate) async fn acquire(
        &self,
        id: RecordId,
        is_needless: impl Future<Output = bool>,
    ) -> Result<Holding<'_>, Error> {
        let (guard, runtime) = (self.guard(), self.guard().runtime());
        // With another secret, this guard would lock other digests and exclude nobody.
        if !guard.is_secret_bound() {
            Box::pin(guard.bind_secret()).await?;
        }
        let started = runtime.now();
        let waited = || runtime.now().saturating_duration_since(started);
        let report = |result| guard.notify(|| Event::LockTried { result, waited: waited() });

        let (mut is_needless, mut seat, mut retries) = (Some(is_needless), None, 0);
        loop {
            let taken = Holding::take(self, id).await;
            if let Some(holding) = taken.inspect_err(|_| report(LockResult::Failed))? {
                report(LockResult::Acquired);
                return Ok(holding);
            }
            let busy = || Error::LockUnavailable { id, attempts: retries + 1, waited: waited() };
            if let Some(is_needless) = is_needless.take() {
                if Box::pin(is_needless).await {
                    return Err(busy());
                }
                seat = guard.0.waiters.seat(self.settings().max_waiters());
            }
            if seat.is_none() || retries == self.retries.min(u32::MAX - 1) {
                report(LockResult::Failed);
                return Err(busy());
            }
            report(LockResult::Retried);
            runtime.sleep(self.backoff.delay(retries, runtime)).await;
            retries += 1;
        }
    }

    pub(super) fn provider(&self) -> &dyn LockProvider {
        &*self.shared.provider
    }

    pub(super) fn operation(&self) -> &Operation {
        &self.operation
    }

    pub(super) fn guard(&self) -> &Guard {
        self.operation.guard()
    }

    pub(super) fn settings(&self) -> &Settings {
        self.operation.settings()
    }
}

impl fmt::Debug for Locks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locks")
            .field("ttl", &self.settings().lease())
            .field("retries", &self.retries)
            .field("backoff", &self.backoff)
            .finish_non_exhaustive()
    }
}
