//! Exactly once, for work whose only effects are writes to the store's own database.
//!
//! The claim, the work's writes and the result commit together. An error, a panic or a crash rolls
//! all of it back, and a retry just runs: there is no lease and no unknown outcome. A final failure
//! is recorded with the writes undone. A duplicate of a call that has not committed gets "in
//! progress" whatever its fingerprint, or [waits](crate::Operation::with_wait).
//!
//! Only the transaction is rolled back. Work that also calls a payment provider or sends mail does
//! so again on a retry: write an outbox row instead, or use [`Call::run`](crate::Call::run). The
//! work must not end the transaction itself.
//!
//! ```
//! use idem_core::{Error, Operation, transaction::Transactional};
//! # async fn insert_order<C>(_: &mut C, _: u32) -> std::io::Result<u64> { Ok(1) }
//!
//! async fn order(place: &Operation, store: &impl Transactional, cents: u32) -> Result<u64, Error> {
//!     let call = place.call("acct_1", "cart-7", &cents);
//!     let placed = call.transact(store, async |tx, _| Ok(insert_order(tx, cents).await?)).await?;
//!     Ok(placed.value)
//! }
//! ```
//!
//! An adapter for a transport claims and finishes by itself:
//!
//! ```
//! use idem_core::{Call, Claimed, Ending, Error, Payload, transaction::Transactional};
//! # async fn handle<C>(_: &mut C) -> Option<Vec<u8>> { None }
//!
//! async fn may_acknowledge(call: Call<'_>, store: &impl Transactional) -> Result<bool, Error> {
//!     let Claimed::Won(mut claim) = call.claim_in(store).await? else { return Ok(true) };
//!     let reply = claim.time_limit().run(handle(&mut *claim)).await?;
//!     let is_done = reply.is_some();
//!     claim.finish(reply.map(Payload::raw).map_or(Ending::NotExecuted, Ending::Succeeded)).await?;
//!     Ok(is_done)
//! }
//! ```

mod call;
mod claim;
mod commit;
mod port;

pub use self::{
    claim::{TimeLimit, TransactionClaim},
    port::{Begun, RolledBack, Transaction, Transactional},
};
