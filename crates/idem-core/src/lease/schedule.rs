//! When a lease or a lock is renewed, and when it counts as lost.

use std::time::{Duration, Instant};

use crate::{
    runtime::{Runtime, timeout},
    store::StoreError,
};

/// Renews after each third of the lease. A lease is counted from when its write was sent, so the
/// holder gives it up no later than the server does.
pub(crate) struct Schedule {
    lease: Duration,
    /// When the latest write that landed was sent.
    pub(crate) renewed: Instant,
    next: Instant,
    last_renewal: Instant,
}

impl Schedule {
    pub(crate) fn new(lease: Duration, renewed: Instant, last_renewal: Instant) -> Self {
        Self { lease, renewed, next: renewed + lease / 3, last_renewal }
    }

    pub(crate) fn lapse(&self) -> Instant {
        self.renewed + self.lease
    }

    /// Runs `renewal` when it is due, and returns whether the lease is still held.
    pub(crate) async fn step(
        &mut self,
        runtime: &dyn Runtime,
        renewal: impl Future<Output = Result<bool, StoreError>>,
    ) -> bool {
        let (lease, lapse) = (self.lease, self.lapse());
        let wake = if self.next > self.last_renewal { lapse } else { self.next.min(lapse) };
        runtime.sleep(wake.saturating_duration_since(runtime.now())).await;

        let sent = runtime.now();
        if sent >= lapse {
            return false;
        }
        // A renewal that hangs must leave time for another.
        match timeout(runtime, (lapse - sent).min(lease / 3), renewal).await {
            Some(Ok(true)) => (self.renewed, self.next) = (sent, sent + lease / 3),
            Some(Ok(false)) => return false,
            Some(Err(_)) | None => self.next = sent + lease / 12,
        }
        true
    }
}
