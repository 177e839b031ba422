//! Makes a retried operation take effect once.
//!
//! For one identity the work starts at most once, unless the work, a reconciler or an operator
//! states that it did not take effect, or the record's retention has ended. A crash, a timeout or
//! a panic is never such a statement: the outcome is then unknown until it is
//! [reconciled](reconcile). The promise is as durable as the [store].
//!
//! ```
//! use idem_core::{Guard, memory::MemoryStore};
//! # async fn pay(_: u32) -> std::io::Result<String> { Ok("rcpt_1".into()) }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::Error> {
//! let charge = Guard::new(MemoryStore::new()).operation("charge");
//! let (account, key, amount) = ("acct_1", "order-7", 1200);
//!
//! let first = charge.call(account, key, &amount).run(|_| async { Ok(pay(amount).await?) }).await?;
//! let retry = charge.call(account, key, &amount).run(|_| async { Ok(pay(amount).await?) }).await?;
//!
//! assert!(retry.is_replay());
//! assert_eq!(retry.value, first.value);
//! # Ok(()) }
//! ```
//!
//! Work says how it failed, and gets keys to pass downstream:
//!
//! ```
//! use idem_core::{Attempt, Failure, Guard, memory::MemoryStore};
//! # enum Reply { Paid(String), Declined, RateLimited }
//! # async fn provider(_: String) -> std::io::Result<Reply> { Ok(Reply::Declined) }
//!
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Declined;
//!
//! async fn pay(attempt: Attempt) -> Result<String, Failure<Declined>> {
//!     // An error that passes through `?` is unknown: the request may have arrived.
//!     match provider(attempt.derived_key("provider").to_string()).await? {
//!         Reply::Paid(receipt) => Ok(receipt),
//!         Reply::Declined => Err(Failure::Final(Declined)),
//!         Reply::RateLimited => Err(Failure::not_executed("rate limited")),
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::Error> {
//! let charge = Guard::new(MemoryStore::new()).operation("charge");
//! let outcome = charge.call("acct_1", "order-7", &1200).note("order 7").run_fallible(pay).await?;
//! assert_eq!(outcome.value, Err(Declined));
//! # Ok(()) }
//! ```
//!
//! An adapter for a transport uses [`Call::claim`] and [`Claim::finish`] in place of `run`.
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod cache;
pub mod disposition;
pub mod fingerprint;
pub mod identity;
pub mod keys;
pub mod lock;
pub mod memory;
pub mod metrics;
pub mod middleware;
pub mod observe;
pub mod reconcile;
pub mod runtime;
pub mod settings;
pub mod store;
pub mod sweep;
pub mod transaction;
pub mod versions;

mod call;
mod canonical;
mod error;
mod format;
mod guard;
mod lease;
mod payload;
mod state;

#[doc(no_inline)]
pub use {async_trait::async_trait, bytes::Bytes, tokio_util::sync::CancellationToken, uuid::Uuid};

pub use self::{
    call::{Attempt, Call, Claim, Claimed, Failure, Never, Origin, Outcome, Replay},
    error::{Error, ErrorCode},
    fingerprint::Fingerprint,
    guard::{Detached, DrainTimeout, Guard, GuardBuilder, Operation},
    identity::{RecordId, Scope},
    lease::Recording,
    payload::{Payload, PayloadError},
    settings::Settings,
    state::{AttemptId, Ending, EndingKind, Fence},
};

/// Any error, with its type erased and its sources kept.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
