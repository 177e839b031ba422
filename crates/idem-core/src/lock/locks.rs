//! A guard's locks: their names, their terms, and the wait for one.

use std::{
    fmt,
    future::ready,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{Either, select};

use super::{Lock, LockProvider, Owner, Tenure, holding::Holding, lines::Lines};
use crate::{
    Error, Guard, Operation, RecordId, Settings,
    identity::Digester,
    observe::{Event, LockResult},
    runtime::Backoff,
    store::{StoreError, within},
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
    lines: Lines,
}

impl Guard {
    /// Locks on `provider`, which sees only digests, keyed by this guard's secret if it has one.
    pub fn locks(&self, provider: impl LockProvider) -> Locks {
        let names = self.digester("idem.lock.v1", &[self.namespace().as_str().as_bytes()]);
        Locks {
            shared: Arc::new(Shared {
                provider: Box::new(provider),
                names,
                lines: Lines::default(),
            }),
            operation: self.operation("idem.lock"),
            retries: 10,
            backoff: Backoff::new(Duration::from_millis(10), Duration::from_secs(1)),
        }
    }
}

impl Locks {
    /// The same locks, tried again up to `retries` times while another holder has them.
    ///
    /// The default is 10 retries with steps from 10 ms to a second: 2 to 4 seconds in all. A
    /// release through these locks or their clones lets one waiter try at once, besides.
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
        match self.try_once(id, started).await? {
            Some(holding) => Ok(holding),
            None => Box::pin(self.wait(id, started, is_needless)).await,
        }
    }

    /// Tries again after each pause and, uncounted, whenever this process has released the lock.
    async fn wait(
        &self,
        id: RecordId,
        started: Instant,
        is_needless: impl Future<Output = bool>,
    ) -> Result<Holding<'_>, Error> {
        let runtime = self.guard().runtime();
        let busy = |retries: u32| Error::LockUnavailable {
            id,
            attempts: retries.saturating_add(1),
            waited: runtime.now() - started,
        };
        let place = self.shared.lines.join(id);
        if is_needless.await {
            return Err(busy(0));
        }
        let seat = self.guard().0.waiters.seat(self.settings().max_waiters());
        let retries = if seat.is_some() { self.retries } else { 0 };
        for retry in 0..retries {
            self.report(LockResult::Retried, started);
            let mut pause = runtime.sleep(self.backoff.delay(retry, runtime));
            let mut is_over = false;
            while !is_over {
                is_over = matches!(select(&mut pause, pin!(place.turn())).await, Either::Left(_));
                if let Some(holding) = self.try_once(id, started).await? {
                    return Ok(holding);
                }
            }
        }
        self.report(LockResult::Failed, started);
        Err(busy(retries))
    }

    async fn try_once(&self, id: RecordId, started: Instant) -> Result<Option<Holding<'_>>, Error> {
        let taken = Holding::take(self, id).await;
        match taken {
            Ok(Some(_)) => self.report(LockResult::Acquired, started),
            Ok(None) => {}
            Err(_) => self.report(LockResult::Failed, started),
        }
        Ok(taken?)
    }

    fn report(&self, result: LockResult, started: Instant) {
        let guard = self.guard();
        guard.notify(|| Event::LockTried { result, waited: guard.runtime().now() - started });
    }

    /// Frees the lock if `owner` has it, and returns whether it did.
    pub(super) async fn release(&self, id: &RecordId, owner: Owner) -> Result<bool, StoreError> {
        let (runtime, deadline) = (self.guard().runtime(), self.settings().store_timeout());
        let released = within(runtime, deadline, self.provider().release(id, owner)).await?;
        self.shared.lines.wake_next(id);
        Ok(released)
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
