//! Locks that expire, and the distributed guard: a guarded call that runs under one.
//!
//! **The ordinary guard is already safe across processes**, and needs no lock to run a key once.
//! A lock is worth its two extra round trips when calls with *different* keys must take turns,
//! such as a charge and a refund on one account.
//!
//! A lock renews itself while its work runs, and is released when the work ends, fails, panics or
//! is dropped. It can still be lost, to a long pause or an outage, while the work goes on. Where
//! two holders at once would do harm, have the system that you write to check the
//! [`FencingToken`].
//!
//! ```
//! use idem_core::{Guard, memory::{MemoryLocks, MemoryStore}};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::Error> {
//! let guard = Guard::new(MemoryStore::new());
//! let (locks, debit) = (guard.locks(MemoryLocks::new()), guard.operation("debit"));
//! let call = || debit.call("acct_1", "order-7", &1200).locked(&locks).on("balance:acct_1");
//!
//! let first = call().run(|_attempt, _lock| async { Ok(8800) }).await?;
//! let retry = call().run(|_attempt, _lock| async { Ok(7600) }).await?;
//!
//! assert!(first.lock.is_some() && retry.lock.is_none());
//! assert_eq!(retry.outcome.value, 8800);
//! # Ok(()) }
//! ```
//!
//! Hold a lock with no key, wait longer for it, and stop when it is lost:
//!
//! ```
//! use std::time::Duration;
//! use idem_core::{Guard, memory::{MemoryLocks, MemoryStore}, runtime::Backoff};
//! # async fn settle(_: idem_core::lock::FencingToken) {}
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::Error> {
//! let locks = Guard::new(MemoryStore::new())
//!     .locks(MemoryLocks::new())
//!     .with_ttl(Duration::from_secs(10))
//!     .with_retries(30, Backoff::new(Duration::from_millis(50), Duration::from_secs(2)));
//!
//! let (finished, tenure) = locks
//!     .hold("settlement", async |lock| lock.lost().run_until_cancelled(settle(lock.token())).await)
//!     .await?;
//! assert!(finished.is_some() && !tenure.was_lost);
//! # Ok(()) }
//! ```

mod handle;
mod holding;
mod lines;
mod locks;
mod provider;

pub(crate) use self::holding::Holding;
pub use self::{
    handle::{Lock, Tenure},
    locks::Locks,
    provider::{FencingToken, LockProvider, Owner},
};
pub use crate::call::locked::{Locked, LockedCall};
