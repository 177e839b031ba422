//! Digests of what a request means, to tell a retry from another request under the same key.
//!
//! A fingerprint ignores spelling and keeps meaning. The order of members, white space and string
//! escapes do not count. Every digit of a number does, so `1.0` and `1.00` differ, and so do two
//! amounts that round to one `f64`. JSON that does not parse, repeats a member or nests deeper
//! than 128 levels is hashed as bytes.
//!
//! serde shows a `HashSet` as a sequence, in an order that differs between processes, so a retry
//! would be refused as a mismatch. Use a `BTreeSet`. A `HashMap` is fine.
//!
//! ```
//! use idem_core::Fingerprint;
//!
//! assert_eq!(
//!     Fingerprint::of_json(br#"{"amount": 1200, "currency": "EUR"}"#),
//!     Fingerprint::of_json(br#"{"currency":"\u0045UR","amount":1200}"#),
//! );
//! ```
//!
//! Build one from several parts, leave out a field that changes on every try, and bring a hash:
//!
//! ```
//! use idem_core::fingerprint::{Fingerprint, FingerprintBuilder, FingerprintHash};
//! use sha2::{Digest, Sha512_256};
//!
//! struct Sha512Half(Sha512_256);
//!
//! impl FingerprintHash for Sha512Half {
//!     fn update(&mut self, bytes: &[u8]) {
//!         self.0.update(bytes);
//!     }
//!     fn finish(self) -> [u8; 32] {
//!         self.0.finalize().into()
//!     }
//! }
//!
//! fn fingerprint(body: &[u8]) -> Fingerprint {
//!     let mut builder = FingerprintBuilder::with_hash(Sha512Half(Sha512_256::new()));
//!     builder.ignore("meta.sent_at").bytes(b"refund").json(body);
//!     builder.finish()
//! }
//!
//! assert_eq!(
//!     fingerprint(br#"{"amount": 5, "meta": {"sent_at": 100}}"#),
//!     fingerprint(br#"{"amount": 5, "meta": {"sent_at": 160}}"#),
//! );
//! ```

mod builder;
mod json;

use std::fmt;

use serde::Serialize;

pub use self::builder::{FingerprintBuilder, FingerprintHash, Sha256Hash};
use crate::canonical::EncodeError;

/// A value's `Serialize` implementation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the value cannot be fingerprinted: {0}")]
pub struct FingerprintError(EncodeError);

/// A versioned digest of what a request means.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub(crate) version: Version,
    pub(crate) digest: [u8; 32],
}

/// The rules that made a digest. It is stored, so that later rules can still check old records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Version {
    /// The user's own.
    Custom = 0,
    /// The form in [`crate::canonical`].
    V1 = 1,
}

impl Fingerprint {
    /// The fingerprint of a value. It is the same in every process.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, FingerprintError> {
        let mut builder = FingerprintBuilder::new();
        builder.value(value)?;
        Ok(builder.finish())
    }

    /// The fingerprint of a JSON text.
    pub fn of_json(json: &[u8]) -> Self {
        let mut builder = FingerprintBuilder::new();
        builder.json(json);
        builder.finish()
    }

    /// The fingerprint of bytes, each of which counts.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut builder = FingerprintBuilder::new();
        builder.bytes(bytes);
        builder.finish()
    }

    /// A digest that you computed by your own rules.
    pub const fn from_digest(digest: [u8; 32]) -> Self {
        Self { version: Version::Custom, digest }
    }

    /// The digest.
    pub const fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

/// The version and the digest, such as `v1:9f86…`.
impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}:{}", self.version as u8, hex::encode(self.digest))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}
