//! The port for time, tasks and chance.
//!
//! Nothing else in this crate reads a clock, sleeps, spawns or draws a random token, so a test
//! can replace all four. `idem-testkit` has a clock that moves only when told to.
//!
//! Bound a wait with [`timeout()`]:
//!
//! ```
//! use std::{future::pending, time::Duration};
//! use idem_core::runtime::{Tokio, timeout};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let answer = timeout(&Tokio, Duration::from_millis(1), pending::<u8>()).await;
//! assert_eq!(answer, None);
//! # }
//! ```
//!
//! Bring your own, here to keep idem's background work on a runtime of its own:
//!
//! ```
//! use std::time::{Duration, Instant, SystemTime};
//! use idem_core::runtime::{BoxFuture, Runtime, Tokio};
//!
//! struct Dedicated(tokio::runtime::Handle);
//!
//! impl Runtime for Dedicated {
//!     fn now(&self) -> Instant {
//!         Tokio.now()
//!     }
//!     fn system_time(&self) -> SystemTime {
//!         Tokio.system_time()
//!     }
//!     fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
//!         let _context = self.0.enter();
//!         Tokio.sleep(duration)
//!     }
//!     fn spawn(&self, task: BoxFuture<'static, ()>) {
//!         self.0.spawn(task);
//!     }
//! }
//! ```

mod backoff;
#[cfg(feature = "tokio")]
mod batching;
mod timeout;
#[cfg(feature = "tokio")]
mod tokio;

use std::{
    pin::Pin,
    time::{Duration, Instant, SystemTime},
};

pub use self::{
    backoff::Backoff,
    timeout::{Timeout, timeout},
};
#[cfg(feature = "tokio")]
pub use self::{batching::let_others_join, tokio::Tokio};

/// A future that can cross an object-safe trait.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A clock, timers, tasks and random numbers.
pub trait Runtime: Send + Sync + 'static {
    /// The time on a clock that never goes back.
    fn now(&self) -> Instant;

    /// The calendar time. No lease depends on it.
    fn system_time(&self) -> SystemTime;

    /// Completes once `duration` has passed, counted from this call.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// Runs `task` in the background. Destructors call this, so it must not panic; a runtime
    /// that has shut down drops the task.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Random bits for owner tokens and jitter. Two processes must never draw the same value.
    fn random(&self) -> u128 {
        rand::random()
    }
}
