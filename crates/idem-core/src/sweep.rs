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

use std::{fmt, num::NonZeroUsize, time::Duration};

use futures_util::{StreamExt, stream};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    EndingKind, Error, Guard,
    reconcile::{Status, Unresolved},
    runtime::Backoff,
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

enum Found {
    Settled,
    Unknown,
    Busy,
    Unreadable,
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

    /// The longest pause between passes. Each is up to half shorter, which spreads nodes out. The
    /// default is a minute.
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
        guard.runtime().spawn(Box::pin(self.run(stop.clone())));
        Sweeping { _stop: stop.drop_guard() }
    }

    /// Makes one pass. It fails only if the store cannot list its records.
    pub async fn sweep(&self) -> Result<Sweep, Error> {
        self.sweep_until(&CancellationToken::new()).await
    }

    async fn run(self, stop: CancellationToken) {
        let (runtime, pauses) = (self.guard.runtime(), Backoff::new(self.interval, self.interval));
        while !stop.is_cancelled() {
            match self.sweep_until(&stop).await {
                Ok(_) if stop.is_cancelled() => return,
                Ok(sweep @ Sweep { unknown, unreadable, .. }) => {
                    if unknown + unreadable > 0 {
                        tracing::warn!(unknown, unreadable, "records are left unresolved");
                    }
                    (self.on_sweep)(&sweep);
                }
                Err(error) => {
                    tracing::warn!(error = &error as &dyn std::error::Error, "a sweep failed");
                }
            }
            stop.run_until_cancelled(runtime.sleep(pauses.delay(0, runtime))).await;
        }
    }

    async fn sweep_until(&self, stop: &CancellationToken) -> Result<Sweep, Error> {
        let records = stream::unfold(self.guard.unresolved(), |mut listing| async move {
            Some((listing.next().await?, listing))
        });
        let visits = records.take_until(stop.cancelled()).map(|record| self.visit(record));
        let mut visits = visits.buffer_unordered(self.concurrency.get()).boxed();

        // Reconcilers that have begun get to finish, also after the listing has failed.
        let (mut sweep, mut failure) = (Sweep::default(), None);
        while let Some(found) = visits.next().await {
            match found {
                Ok(Found::Settled) => sweep.settled += 1,
                Ok(Found::Unknown) => sweep.unknown += 1,
                Ok(Found::Busy) => sweep.busy += 1,
                Ok(Found::Unreadable) => sweep.unreadable += 1,
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(sweep), Err)
    }

    async fn visit(&self, record: Result<Unresolved, Error>) -> Result<Found, Error> {
        let record = match record {
            Ok(record) if record.status != Status::Unknown => return Ok(Found::Busy),
            Ok(record) if self.is_resting(&record) => return Ok(Found::Unknown),
            Ok(record) => record,
            Err(Error::Unreadable { .. }) => return Ok(Found::Unreadable),
            Err(error) => return Err(error),
        };
        let id = record.id;
        Ok(match self.guard.reconcile(record).await {
            Ok(EndingKind::Unknown) => Found::Unknown,
            Ok(_) => Found::Settled,
            Err(Error::RecordChanged { .. }) => Found::Busy,
            Err(error) => {
                let error = &error as &dyn std::error::Error;
                tracing::warn!(%id, error, "a record could not be reconciled");
                Found::Unknown
            }
        })
    }

    fn is_resting(&self, record: &Unresolved) -> bool {
        record.reconciles.checked_sub(1).is_some_and(|tries| record.idle < self.backoff.step(tries))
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
