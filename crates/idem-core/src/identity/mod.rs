//! Who asks for what: the four names that make a call the same call.
//!
//! An identity is a [`Namespace`], an operation, a [`Scope`] and a key. Stores see only its
//! digest, the [`RecordId`].
//!
//! The scope must stay the same across retries and differ between callers. Use the account's id,
//! not its access token: a retry under a refreshed token would be a new identity, and run again.
//!
//! ```
//! use idem_core::{Guard, memory::MemoryStore};
//!
//! let charge = Guard::new(MemoryStore::new()).operation("charge");
//! assert_ne!(charge.record_id("acct_1", "order-7")?, charge.record_id("acct_2", "order-7")?);
//! # Ok::<(), idem_core::Error>(())
//! ```
//!
//! With a [`Secret`], someone who reads the store cannot test guesses at scopes or requests:
//!
//! ```
//! use idem_core::{Guard, identity::Secret, memory::MemoryStore};
//!
//! let secret = Secret::new("32 random bytes from your vault!")?;
//! let guard = Guard::builder(MemoryStore::new()).secret(secret).build();
//!
//! let id = guard.operation("welcome-mail").record_id("ada@example.com", "signup")?;
//! assert_ne!(id.derived_key("mail"), id.derived_key("audit-event"));
//! # Ok::<(), idem_core::BoxError>(())
//! ```

mod digest;
mod namespace;
mod record_id;
mod scope;
mod secret;

pub(crate) use self::digest::{Digester, write_len};
pub use self::{
    namespace::{InvalidNamespace, Namespace},
    record_id::{InvalidRecordId, RecordId},
    scope::Scope,
    secret::{Secret, SecretTooShort},
};
