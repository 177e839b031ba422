//! Reconciling in the background, for unknown outcomes that no duplicate comes back to.
//!
//! A [`Sweeper`] pages through the unresolved records and hands each unknown outcome to its
//! operation's [reconciler](crate::reconcile). Run one on every node: a record is taken by one
//! reconciler at a time, and its back-off is worked out from the record, so more nodes do not ask
//! more often.
//!
//! A sweeper settles records and runs no work. After "not executed" the key is free, and the work
//! happens only if its caller tries again.
//!
//! ```
//! use idem_core::{Ending, Guard, memory::MemoryStore, reconcile::Unresolved, sweep::Sweeper};
//! # async fn ask_provider(_: Unresolved) -> Result<Ending, idem_core::BoxError> { Ok(Ending::Unknown) }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let guard = Guard::builder(MemoryStore::new()).reconciler("charge", ask_provider).build();
//! let sweeping = Sweeper::new(&guard).spawn();
//! # }
//! ```
//!
//! Set the pace, feed a gauge to alert on, and shut down in order:
//!
//! ```
//! use std::time::Duration;
//! use idem_core::{Guard, memory::MemoryStore, runtime::Backoff, sweep::Sweeper};
//! # fn set_gauge(_: &str, _: usize) {}
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::BoxError> {
//! # let guard = Guard::new(MemoryStore::new());
//! let sweeping = Sweeper::new(&guard)
//!     .interval(Duration::from_secs(10))
//!     .backoff(Backoff::new(Duration::from_secs(10), Duration::from_mins(10)))
//!     .on_sweep(|sweep| set_gauge("unknown_outcomes", sweep.unknown))
//!     .spawn();
//!
//! drop(sweeping);
//! guard.drain(Duration::from_secs(30)).await?;
//! # Ok(()) }
//! ```

use std::{
    fmt,
    num::NonZeroUsize,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::select, stream::FuturesUnordered};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    EndingKind, Error, Guard,
    reconcile::{Status, Unresolved},
    runtime::{Backoff, timeout},
};

/// Calls a guard's reconcilers for the unknown outcomes in its namespace.
#[must_use = "a sweeper does nothing until it is spawned"]
pub struct Sweeper {
    guard: Guard,
    interval: Duration,
    backoff: Backoff,
    concurrency: NonZeroUsize,
    on_sweep: Box<dyn Fn(&Sweep) + Send + Sync>,
}

/// What one pass found. A record that the store lists twice may count twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sweep {
    /// Outcomes that this pass settled.
    pub settled: usize,
    /// Outcomes that are still unknown.
    pub unknown: usize,
    /// Records that an attempt or another reconciler is at work on.
    pub busy: usize,
    /// Records that are corrupt or from a newer release.
    pub unreadable: usize,
}

/// A sweeper in the background. Once this is dropped it takes no further record, and
/// [`Guard::drain`] waits for the reconcilers that have begun.
#[derive(Debug)]
#[must_use = "dropping it stops the sweeper"]
pub struct Sweeping {
    _stop: DropGuard,
}

/// A pass that is under way. A record counts as busy until its reconciler has answered.
#[derive(Default)]
struct Pass {
    sweep: Sweep,
    answers: FuturesUnordered<oneshot::Receiver<Found>>,
}

enum Found {
    Settled,
    Unknown,
    Busy,
}

impl Sweeper {
    /// A sweeper with the default pace.
    pub fn new(guard: &Guard) -> Self {
        Self {
            guard: guard.clone(),
            interval: Duration::from_mins(1),
            backoff: Backoff::new(Duration::from_secs(30), Duration::from_hours(1)),
            concurrency: const { NonZeroUsize::new(8).unwrap() },
            on_sweep: Box::new(|_| {}),
        }
    }

    /// The longest pause between passes. Each is up to half shorter, which spreads nodes out. It
    /// is also how long a pass waits for its last reconcilers. The default is a minute.
    ///
    /// # Panics
    ///
    /// If it is zero.
    #[track_caller]
    pub fn interval(mut self, interval: Duration) -> Self {
        assert!(!interval.is_zero(), "a sweeper's interval must be above zero");
        self.interval = interval;
        self
    }

    /// How long a record rests after each reconciler that left it unknown. The default doubles
    /// from 30 seconds to an hour.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// How many reconcilers run at a time. The default is 8.
    pub fn concurrency(mut self, concurrency: NonZeroUsize) -> Self {
        self.concurrency = concurrency;
        self
    }

    /// Calls `report` after each whole pass in the background.
    pub fn on_sweep(mut self, report: impl Fn(&Sweep) + Send + Sync + 'static) -> Self {
        self.on_sweep = Box::new(report);
        self
    }

    /// Makes a pass now, and then one after each interval, on the guard's runtime.
    pub fn spawn(self) -> Sweeping {
        let (guard, stop) = (self.guard.clone(), CancellationToken::new());
        let until_stopped = select(Box::pin(stop.clone().cancelled_owned()), Box::pin(self.run()));
        guard.runtime().spawn(Box::pin(until_stopped.map(drop)));
        Sweeping { _stop: stop.drop_guard() }
    }

    /// Makes one pass. It fails only if the store cannot list its records.
    pub async fn sweep(&self) -> Result<Sweep, Error> {
        let mut pass = Pass::default();
        let listed = self.visit_all(&mut pass, &self.slots()).await;
        pass.finish().await;
        listed.map(|()| pass.sweep)
    }

    async fn run(self) {
        let (runtime, pauses) = (self.guard.runtime(), Backoff::new(self.interval, self.interval));
        let slots = self.slots();
        loop {
            let mut pass = Pass::default();
            match self.visit_all(&mut pass, &slots).await {
                Ok(()) => {
                    // A reconciler that hangs keeps its slot, but must not hold up the next pass.
                    timeout(runtime, self.interval, pass.finish()).await;
                    self.report(&pass.sweep);
                }
                Err(error) => {
                    tracing::warn!(error = &error as &dyn std::error::Error, "a sweep failed");
                }
            }
            runtime.sleep(pauses.delay(0, runtime)).await;
        }
    }

    fn slots(&self) -> Arc<Semaphore> {
        Arc::new(Semaphore::new(self.concurrency.get().min(Semaphore::MAX_PERMITS)))
    }

    /// Starts a task for each record that is due. It outlives the pass, and the sweeper.
    async fn visit_all(&self, pass: &mut Pass, slots: &Arc<Semaphore>) -> Result<(), Error> {
        let mut records = self.guard.unresolved();
        while let Some(record) = records.next().await {
            match record {
                Ok(record) if record.status != Status::Unknown => pass.sweep.busy += 1,
                Ok(record) if self.is_resting(&record) => pass.sweep.unknown += 1,
                Ok(record) => {
                    let slot = slots.clone().acquire_owned().await;
                    let (guard, answer) = (self.guard.clone(), pass.expect_answer());
                    // Dropped, it moves to a task of its own, which a drain waits for from now.
                    drop(self.guard.detach(async move {
                        _ = answer.send(reconcile(&guard, record).await);
                        drop(slot);
                    }));
                }
                Err(Error::Unreadable { .. }) => pass.sweep.unreadable += 1,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn report(&self, sweep: &Sweep) {
        let Sweep { unknown, unreadable, .. } = *sweep;
        if unknown + unreadable > 0 {
            tracing::warn!(unknown, unreadable, "records are left unresolved");
        }
        // The panic hook has reported it, and the sweeps must go on.
        _ = catch_unwind(AssertUnwindSafe(|| (self.on_sweep)(sweep)));
    }

    fn is_resting(&self, record: &Unresolved) -> bool {
        record.reconciles.checked_sub(1).is_some_and(|tries| record.idle < self.backoff.step(tries))
    }
}

impl Pass {
    fn expect_answer(&mut self) -> oneshot::Sender<Found> {
        let (sender, receiver) = oneshot::channel();
        self.sweep.busy += 1;
        self.answers.push(receiver);
        sender
    }

    async fn finish(&mut self) {
        while let Some(found) = self.answers.next().await {
            let count = match found {
                Ok(Found::Settled) => &mut self.sweep.settled,
                Ok(Found::Unknown) | Err(_) => &mut self.sweep.unknown,
                Ok(Found::Busy) => continue,
            };
            *count += 1;
            self.sweep.busy -= 1;
        }
    }
}

async fn reconcile(guard: &Guard, record: Unresolved) -> Found {
    let id = record.id;
    match guard.reconcile(record).await {
        Ok(EndingKind::Unknown) => Found::Unknown,
        Ok(_) => Found::Settled,
        Err(Error::RecordChanged { .. }) => Found::Busy,
        Err(error) => {
            let error = &error as &dyn std::error::Error;
            tracing::warn!(%id, error, "a record could not be reconciled");
            Found::Unknown
        }
    }
}

impl fmt::Debug for Sweeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sweeper")
            .field("interval", &self.interval)
            .field("backoff", &self.backoff)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
