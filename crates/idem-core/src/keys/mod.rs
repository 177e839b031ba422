//! Making idempotency keys.
//!
//! A key is any 1 to 255 bytes, compared as bytes. Make it once, where the intent arises, and
//! send the same one with every retry: a key made inside the retry loop guards nothing.
//!
//! ```
//! use idem_core::keys;
//!
//! assert_eq!(keys::composite(["invoice", "2027-01", "acct_1"])?, "invoice:2027-01:acct_1");
//! assert_eq!(keys::random().len(), 36);
//! # Ok::<(), keys::KeyError>(())
//! ```
//!
//! Choose a prefix, a separator or the source of randomness:
//!
//! ```
//! use idem_core::keys::{CompositeKeys, RandomKeys};
//!
//! let jobs = CompositeKeys::new().prefix("job")?.separator('/')?;
//! assert_eq!(jobs.key(["payout", "eu/west"])?, r"job/payout/eu\/west");
//!
//! let payments = RandomKeys::new().prefix("pay_")?;
//! assert_eq!(payments.key_from(|| 0), "pay_00000000-0000-4000-8000-000000000000");
//! # Ok::<(), idem_core::keys::KeyError>(())
//! ```

mod composite;
mod random;

use std::time::{Duration, SystemTime};

use uuid::Uuid;

pub use self::{composite::CompositeKeys, random::RandomKeys};

/// The longest key, in bytes.
pub const MAX_LEN: usize = 255;

/// Why a key cannot be made or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The key has no bytes, or no parts.
    #[error("the key is empty")]
    Empty,
    /// The key is over [`MAX_LEN`].
    #[error("the key has {len} bytes, and the limit is {MAX_LEN}")]
    TooLong {
        /// Its length in bytes.
        len: usize,
    },
    /// A part of a composite key is empty, which usually means that a value is missing.
    #[error("the key's part at index {index} is empty")]
    EmptyPart {
        /// Its place among the parts, from zero.
        index: usize,
    },
    /// A prefix is empty.
    #[error("the key's prefix is empty")]
    EmptyPrefix,
    /// The separator is the escape character.
    #[error("a backslash cannot separate a key's parts, because it escapes them")]
    BackslashSeparator,
}

/// Joins `parts` with `:`. See [`CompositeKeys`].
pub fn composite(parts: impl IntoIterator<Item: AsRef<str>>) -> Result<String, KeyError> {
    CompositeKeys::new().key(parts)
}

/// A random UUID. See [`RandomKeys`].
pub fn random() -> String {
    RandomKeys::new().key()
}

pub(crate) fn check_len(len: usize) -> Result<(), KeyError> {
    match len {
        0 => Err(KeyError::Empty),
        1..=MAX_LEN => Ok(()),
        _ => Err(KeyError::TooLong { len }),
    }
}

/// When the key was made, if it is a UUIDv7, as text or as its 16 bytes.
pub(crate) fn made_at(key: &[u8]) -> Option<SystemTime> {
    let uuid = Uuid::from_slice(key).or_else(|_| Uuid::try_parse_ascii(key)).ok()?;
    let is_v7 = uuid.get_version_num() == 7 && uuid.get_variant() == uuid::Variant::RFC4122;
    let (seconds, nanos) = uuid.get_timestamp().filter(|_| is_v7)?.to_unix();
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanos))
}
