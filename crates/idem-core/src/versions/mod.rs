//! A history of what was answered under each key.
//!
//! Each [`record`](VersionedKey::record) that says something new makes a version with the next number.
//! When a key comes back with another fingerprint, the [`Strategy`] decides. The history is one
//! record in the guard's store, so writers in any number of processes lose nothing.
//!
//! A history guards nothing: it neither runs work nor stops it, and is apart from the record that
//! a [call](crate::Call) keeps under the same key.
//!
//! ```
//! use idem_core::{ErrorCode, Fingerprint, Guard, memory::MemoryStore, versions::Status};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::Error> {
//! let quotes = Guard::new(MemoryStore::new()).operation("quote").versions();
//! let quote = quotes.key("acct_1", "cart-7")?;
//!
//! quote.record(Fingerprint::of(&["tea"])?, &450, Status::Succeeded).await?;
//! let other = quote.record(Fingerprint::of(&["cake"])?, &900, Status::Succeeded).await;
//! assert_eq!(other.unwrap_err().code(), ErrorCode::VersionConflict);
//! # Ok(()) }
//! ```
//!
//! Keep the last two requests, for good:
//!
//! ```
//! use std::num::NonZeroU16;
//! use idem_core::{Fingerprint, Guard, memory::MemoryStore, versions::{Status, Strategy}};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::BoxError> {
//! let quotes = Guard::new(MemoryStore::new())
//!     .operation("quote")
//!     .versions()
//!     .with_strategy(Strategy::Append)
//!     .with_max_versions(NonZeroU16::try_from(2)?)
//!     .without_expiry();
//! let quote = quotes.key("acct_1", "cart-7")?;
//!
//! for cups in 1..=3 {
//!     quote.record(Fingerprint::of(&cups)?, &(cups * 450), Status::Succeeded).await?;
//! }
//! let numbers: Vec<_> = quote.list().await?.iter().map(|version| version.number).collect();
//! assert_eq!(numbers, [2, 3]);
//! assert_eq!(quote.get(2).await?.unwrap().response.decode::<u32>()?, 900);
//! # Ok(()) }
//! ```

mod codec;
mod history;
mod key;

use std::num::NonZeroU16;

pub use self::{
    history::{Change, Recorded, Status, Strategy, Version},
    key::VersionedKey,
};
use crate::{Error, Operation, RecordId, Scope, identity::Digester, store::Lifetime};

/// The histories of one operation's keys. Clone it freely.
#[derive(Clone, Debug)]
pub struct Versions {
    operation: Operation,
    ids: Digester,
    strategy: Strategy,
    limit: NonZeroU16,
    lifetime: Lifetime,
}

impl Operation {
    /// The [histories](crate::versions) of this operation's keys.
    ///
    /// A history lasts for the operation's retention after its latest version. Then its numbers
    /// start again at 1.
    pub fn versions(&self) -> Versions {
        Versions {
            operation: self.clone(),
            ids: self.guard().digester("idem.versions.v1", &[]),
            strategy: Strategy::default(),
            limit: NonZeroU16::MIN.saturating_add(9),
            lifetime: Lifetime::Expires(self.settings().retention()),
        }
    }
}

impl Versions {
    /// What to do when a key comes back with another fingerprint. The default is to reject it.
    #[must_use]
    pub fn with_strategy(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
    }

    /// How many versions a key keeps before its oldest is pruned. The default is 10.
    ///
    /// Each call moves the whole history, so its cost grows with this number.
    #[must_use]
    pub fn with_max_versions(self, max_versions: NonZeroU16) -> Self {
        Self { limit: max_versions, ..self }
    }

    /// Keeps each history that is written from now on for good.
    #[must_use]
    pub fn without_expiry(self) -> Self {
        Self { lifetime: Lifetime::Kept, ..self }
    }

    /// The history of `key` in `scope`.
    pub fn key<'s>(
        &self,
        scope: impl Into<Scope<'s>>,
        key: impl AsRef<[u8]>,
    ) -> Result<VersionedKey<'_>, Error> {
        let identity = self.operation.record_id(scope, key)?;
        let id = RecordId::from_bytes(self.ids.digest(&[identity.as_bytes()]));
        Ok(VersionedKey { versions: self, id })
    }
}
