//! A RabbitMQ consumer that handles each message once.
//!
//! A [`Consumer`] takes messages from a queue and carries out each one's
//! [disposition](idem_core::disposition): it acknowledges, redelivers after a delay, or
//! dead-letters. An [`Inbox`] turns your function into a handler that is guarded by the message's
//! `message_id`.
//!
//! The publisher must send the same id with every retry, and the operation's retention must be
//! longer than any message can wait. A duplicate that comes later than that runs again.
//!
//! ```no_run
//! use idem_amqp::{Consumer, Inbox, Message};
//! use idem_core::{Attempt, Failure, Guard, memory::MemoryStore};
//! # async fn book_courier(_: &[u8]) -> std::io::Result<()> { Ok(()) }
//!
//! async fn ship(message: Message, _: Attempt) -> Result<(), Failure> {
//!     Ok(book_courier(message.body()).await?)
//! }
//!
//! # async fn serve(url: &str, shutdown: impl Future) -> Result<(), idem_amqp::Error> {
//! let inbox = Inbox::new(Guard::new(MemoryStore::new()).operation("ship"), "warehouse");
//! let consumer = Consumer::builder(url, "orders").connect().await?;
//! consumer.run(inbox.handler(ship), shutdown).await;
//! # Ok(()) }
//! ```
//!
//! To share an identity with another transport, make the guarded call yourself:
//!
//! ```no_run
//! use idem_amqp::{Consumer, Key, Message};
//! use idem_core::{Error, Never, Outcome, disposition::Disposition};
//! # async fn refund(_: &[u8], _: &[u8]) -> Result<Outcome<Result<(), Never>>, Error> { Err(Error::Cancelled) }
//!
//! async fn handle(message: Message) -> Disposition {
//!     match Key::header("idempotency-key").of(&message) {
//!         Ok(key) => Disposition::of(&refund(&key, message.body()).await),
//!         Err(reason) => Disposition::DeadLetter(reason),
//!     }
//! }
//!
//! # async fn serve(url: &str, shutdown: impl Future) -> Result<(), idem_amqp::Error> {
//! let consumer = Consumer::builder(url, "refunds").concurrency(64).dead_letter_exchange("dlx");
//! consumer.connect().await?.run(handle, shutdown).await;
//! # Ok(()) }
//! ```
#![cfg_attr(docsrs, feature(doc_cfg))]

mod consumer;
mod error;
mod headers;
mod inbox;
mod message;
mod republish;

pub use lapin;

pub use self::{
    consumer::{Consumer, ConsumerBuilder},
    error::Error,
    inbox::{Inbox, Key},
    message::Message,
};
