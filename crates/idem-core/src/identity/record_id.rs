//! The digest that a store sees in place of an identity.

use std::{fmt, str::FromStr};

use uuid::Uuid;

use super::Digester;

/// The digest of an identity. It prints and parses as 64 hex digits, and is safe to log.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RecordId([u8; 32]);

/// Text that is not a [`RecordId`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("a record id is 64 hex digits")]
pub struct InvalidRecordId(#[source] hex::FromHexError);

impl RecordId {
    /// Where a namespace keeps the check value of its secret. No digest is known to equal it.
    pub(crate) const SECRET_CHECK: Self = Self(*b"idem.secret-check.v1\0\0\0\0\0\0\0\0\0\0\0\0");

    /// The id with these bytes.
    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The digest.
    pub const fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// A key that is the same for every attempt at this identity and differs for each `label`.
    ///
    /// Pass it to a payment provider as its idempotency key, or use it as an event's id.
    pub fn derived_key(&self, label: &str) -> Uuid {
        let digester = Digester::new("idem.derived-key.v1", None, &[]);
        let digest = digester.digest(&[&self.0, label.as_bytes()]);
        uuid::Builder::from_custom_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
    }
}

impl FromStr for RecordId {
    type Err = InvalidRecordId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text.trim()).map(Self).map_err(InvalidRecordId)
    }
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RecordId({self})")
    }
}
