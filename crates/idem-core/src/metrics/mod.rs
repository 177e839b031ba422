//! Counters in this process, for programs that have no metrics system.
//!
//! [`Metrics`] is an [observer](crate::observe). It keeps totals, and the same figures for a
//! rolling window, in fixed memory. Threads write to stripes of their own, so they share no lock.
//!
//! It counts one process, and all operations together. For a fleet, use `idem-otel`.
//!
//! ```
//! use idem_core::{Guard, memory::MemoryStore, metrics::Metrics};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::Error> {
//! let metrics = Metrics::new();
//! let charge = Guard::builder(MemoryStore::new()).observer(metrics.clone()).build().operation("charge");
//! for _ in 0..4 {
//!     charge.call("acct_1", "order-7", &1200).run(|_| async { Ok(()) }).await?;
//! }
//! assert_eq!(metrics.snapshot().total.hit_rate(), Some(0.75));
//! # Ok(()) }
//! ```
//!
//! Log the last five minutes, once a minute, until the handle is dropped:
//!
//! ```
//! use std::time::Duration;
//! use idem_core::{metrics::Metrics, runtime::Tokio};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let metrics = Metrics::on(Tokio, Duration::from_mins(5));
//! let reporting = metrics.report_every(Duration::from_mins(1), |snapshot| {
//!     println!("{} calls, {:?} each", snapshot.recent.calls(), snapshot.recent.average_execution());
//! });
//! drop(reporting);
//! # }
//! ```

mod counts;
mod stripe;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::counts::Counts;
use self::stripe::{BUCKETS, Stripe};
use crate::{
    observe::{Event, Observer},
    runtime::Runtime,
};

const STRIPES: usize = 16;

/// The shortest window, and the shortest time between reports.
const SHORTEST: Duration = Duration::from_millis(1);

/// An observer that counts. Clones share their counters.
#[derive(Clone)]
pub struct Metrics(Arc<Shared>);

struct Shared {
    stripes: Box<[Padded]>,
    runtime: Box<dyn Runtime>,
    started: Instant,
    window: Duration,
}

/// Keeps neighbouring locks off one another's cache lines.
#[repr(align(128))]
struct Padded(Mutex<Stripe>);

/// The figures at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Since the start, or since the latest [`reset`](Metrics::reset).
    pub total: Counts,
    /// Within the window, which moves in steps of a thirtieth of its length.
    pub recent: Counts,
}

/// The handle of [`Metrics::report_every`]. Reports stop when it is dropped.
#[derive(Debug)]
#[must_use = "reports stop when this is dropped"]
pub struct Reporting {
    _stop: DropGuard,
}

impl Metrics {
    /// Counters with a window of one minute, on Tokio.
    #[cfg(feature = "tokio")]
    pub fn new() -> Self {
        Self::on(crate::runtime::Tokio, Duration::from_mins(1))
    }

    /// Counters with this `window`, or a millisecond if it is less, by the clock of `runtime`.
    pub fn on(runtime: impl Runtime, window: Duration) -> Self {
        let stripes = (0..STRIPES).map(|_| Padded(Mutex::default())).collect();
        let (started, window) = (runtime.now(), window.max(SHORTEST));
        Self(Arc::new(Shared { stripes, runtime: Box::new(runtime), started, window }))
    }

    /// The figures so far. Events that arrive meanwhile may or may not be in it.
    pub fn snapshot(&self) -> Snapshot {
        let (mut snapshot, step) = (Snapshot::default(), self.step());
        for stripe in &self.0.stripes {
            stripe.0.lock().add_to(&mut snapshot, step);
        }
        snapshot
    }

    /// Sets every figure to zero.
    pub fn reset(&self) {
        for stripe in &self.0.stripes {
            *stripe.0.lock() = Stripe::default();
        }
    }

    /// Gives `report` a snapshot after each `period`, or each millisecond if it is less, from a
    /// background task.
    pub fn report_every(
        &self,
        period: Duration,
        mut report: impl FnMut(Snapshot) + Send + 'static,
    ) -> Reporting {
        let (metrics, stop, period) =
            (self.clone(), CancellationToken::new(), period.max(SHORTEST));
        let reporting = Reporting { _stop: stop.clone().drop_guard() };
        self.0.runtime.spawn(Box::pin(async move {
            loop {
                stop.run_until_cancelled(metrics.0.runtime.sleep(period)).await;
                if stop.is_cancelled() {
                    return;
                }
                report(metrics.snapshot());
            }
        }));
        reporting
    }

    /// How many steps the window has moved.
    fn step(&self) -> u64 {
        let elapsed = self.0.runtime.now().saturating_duration_since(self.0.started);
        let steps = elapsed.as_nanos() * BUCKETS as u128 / self.0.window.as_nanos();
        u64::try_from(steps).unwrap_or(u64::MAX)
    }
}

impl Observer for Metrics {
    fn observe(&self, event: &Event<'_>) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);

        // The commonest event counts for nothing, and is not worth a look at the clock.
        if !matches!(event, Event::StoreCalled { error: None, .. }) {
            let step = self.step();
            self.0.stripes[STRIPE.with(|stripe| *stripe)].0.lock().at(step).count(event);
        }
    }
}

#[cfg(feature = "tokio")]
impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").field("window", &self.0.window).finish_non_exhaustive()
    }
}
