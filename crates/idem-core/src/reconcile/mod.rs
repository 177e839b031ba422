//! Settling unknown outcomes.
//!
//! After a crash, a panic or a timeout, nobody knows whether the work took effect, and it does
//! not run again until someone says. A [`Reconciler`] says so by asking the system that the work
//! called. It runs when a duplicate arrives, and only one acts on a record at a time.
//!
//! The first attempt may only be paused. So [`Ending::NotExecuted`] must mean "it can no longer
//! happen": void that attempt downstream first, or answer [`Ending::Unknown`].
//!
//! ```
//! use idem_core::{Ending, Guard, Payload, memory::MemoryStore, reconcile::Unresolved};
//! # async fn find_or_void(_: String) -> std::io::Result<Option<String>> { Ok(None) }
//!
//! let guard = Guard::builder(MemoryStore::new())
//!     .reconciler("charge", |record: Unresolved| async move {
//!         Ok(match find_or_void(record.attempt.to_string()).await? {
//!             Some(receipt) => Ending::Succeeded(Payload::encode(&receipt)?),
//!             None => Ending::NotExecuted,
//!         })
//!     })
//!     .build();
//! ```
//!
//! List the records and resolve them yourself:
//!
//! ```
//! use idem_core::{Ending, Guard, Payload, memory::MemoryStore, reconcile::Status};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::BoxError> {
//! let guard = Guard::new(MemoryStore::new());
//! let charge = guard.operation("charge");
//! let call = || charge.call("acct_1", "key-1", &1200).note("order 7");
//! let first = call().run(|_| async { Err::<u32, _>("timed out".into()) }).await;
//! assert!(first.is_err());
//!
//! let mut records = guard.unresolved();
//! while let Some(record) = records.next().await {
//!     let record = record?;
//!     if record.status == Status::Unknown && record.note == "order 7" {
//!         guard.resolve(&record, Ending::Succeeded(Payload::encode(&42)?)).await?;
//!     }
//! }
//! assert_eq!(call().run(|_| async { Ok(0) }).await?.value, 42);
//! # Ok(()) }
//! ```

mod listing;
mod resolve;
mod snapshot;

use async_trait::async_trait;

pub use self::{
    listing::Listing,
    snapshot::{Snapshot, Status, Unresolved},
};
use crate::{BoxError, Ending};

/// Finds out how an attempt ended. Any `Fn(Unresolved)` that returns such a future is one.
#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    /// How the attempt in `record` ended. An error or a panic leaves it unknown.
    ///
    /// It is dropped if it loses its lease, and may be asked about one attempt many times.
    async fn reconcile(&self, record: Unresolved) -> Result<Ending, BoxError>;
}

#[async_trait]
impl<R, F> Reconciler for R
where
    R: Fn(Unresolved) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Ending, BoxError>> + Send,
{
    async fn reconcile(&self, record: Unresolved) -> Result<Ending, BoxError> {
        self(record).await
    }
}
