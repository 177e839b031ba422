//! Suites that check an adapter against the guarantees of its port.
//!
//! Each port has a module of checks, which are async functions that panic on a fault, and a macro
//! that turns them into tests: [`store`] and [`store_conformance!`](crate::store_conformance),
//! and likewise [`lock`] and [`cache`].
//!
//! The checks run on real time, since a server's clock can't be faked. They bound what they see
//! by the times that they measured, so a slow machine makes them slower and does not fail them.
//! They leave their records behind: give them a server that you can throw away.
//!
//! Run a whole suite as tests:
//!
//! ```test_harness,no_run
//! use idem_core::{memory::MemoryStore, store::Namespace};
//!
//! async fn open(namespace: Namespace) -> MemoryStore {
//!     MemoryStore::builder().namespace(namespace).build()
//! }
//!
//! idem_testkit::store_conformance!(conformance, open);
//! ```
//!
//! Or call one check yourself, here to hunt for a rare race:
//!
//! ```
//! use idem_core::memory::MemoryStore;
//! use idem_testkit::conformance::{self, store::{Backend, racing_inserts_have_one_winner}};
//!
//! let backend = Backend::new(async |namespace| MemoryStore::builder().namespace(namespace).build());
//! for _ in 0..10 {
//!     conformance::run(racing_inserts_have_one_winner(&backend));
//! }
//! ```

pub mod cache;
pub mod lock;
pub mod store;

mod factory;
mod timing;

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use idem_core::store::{Namespace, RecordId};
use tokio::sync::Barrier;

/// How long one check may take before it counts as hung.
const PATIENCE: Duration = Duration::from_mins(3);

/// How far a backend's clock may differ from ours over one check, rounding included.
const SLACK: Duration = Duration::from_millis(50);

/// Runs one check on a multi-threaded Tokio runtime of its own.
///
/// # Panics
///
/// If the check does, or if it takes more than three minutes.
pub fn run(check: impl Future<Output = ()>) {
    // More threads than a small machine has cores, so that the system preempts racers too.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(4)
        .enable_all()
        .build()
        .expect("a Tokio runtime should start");
    let finished = runtime.block_on(async { tokio::time::timeout(PATIENCE, check).await });
    assert!(finished.is_ok(), "the check did not finish in {PATIENCE:?}");
}

/// A name that no other check, run or process uses.
fn fresh_namespace() -> Namespace {
    let name = format!("conformance-{:016x}", rand::random::<u64>());
    Namespace::new(&name).expect("hex digits make a valid name")
}

fn fresh_id() -> RecordId {
    RecordId::from_bytes(rand::random())
}

/// Starts all `racers` together, and returns their outputs in order.
///
/// Even rounds interleave them on one task, which always catches an adapter that yields between a
/// read and a write. Odd rounds spread them over threads, for one that doesn't yield.
async fn race<F>(round: usize, racers: impl IntoIterator<Item = F>) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    if round.is_multiple_of(2) {
        return join_all(racers).await;
    }
    let racers = Vec::from_iter(racers);
    let start = Arc::new(Barrier::new(racers.len()));
    let tasks = racers.into_iter().map(|racer| {
        let start = Arc::clone(&start);
        tokio::spawn(async move {
            start.wait().await;
            racer.await
        })
    });
    let outputs = join_all(tasks).await.into_iter();
    outputs.map(|end| end.unwrap_or_else(|e| std::panic::resume_unwind(e.into_panic()))).collect()
}

/// Makes a module with one test for each check of a suite.
///
/// A suite is a module of [`conformance`](crate::conformance) that has a `Backend::new(factory)`
/// and checks that take `&Backend`. The attributes travel as one token tree, since a macro can't
/// repeat one list inside another.
#[doc(hidden)]
#[macro_export]
macro_rules! __conformance_tests {
    ($suite:ident, $attributes:tt, $module:ident, $factory:expr, [$($check:ident),* $(,)?]) => {
        #[cfg(test)]
        mod $module {
            #[allow(unused_imports)]
            use super::*;

            fn conformance_backend() -> $crate::conformance::$suite::Backend {
                $crate::conformance::$suite::Backend::new($factory)
            }

            $($crate::__conformance_tests!(@test $suite, $attributes, $check);)*
        }
    };
    (@test $suite:ident, [$(#[$attribute:meta])*], $check:ident) => {
        #[test]
        $(#[$attribute])*
        fn $check() {
            $crate::conformance::run($crate::conformance::$suite::$check(&conformance_backend()));
        }
    };
}
