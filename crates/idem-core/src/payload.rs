//! A result, as it is stored.

use std::fmt;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use crate::{BoxError, canonical};

/// A result as it is stored: a serde value, an adapter's own bytes, or a stand-in for either.
#[derive(Clone, PartialEq, Eq)]
pub struct Payload {
    pub(crate) encoding: Encoding,
    pub(crate) bytes: Bytes,
}

/// The numbers are part of the record format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    NotKept = 0,
    Raw = 1,
    /// The [`canonical`] form, unsorted.
    Value = 2,
}

/// A value that cannot be stored, or a payload that is not of the type asked for.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PayloadError {
    /// The value's `Serialize` failed.
    #[error("the result cannot be serialized")]
    Encode(#[source] BoxError),
    /// The value was stored from another type.
    #[error("the stored result is not a `{expected}`")]
    Decode {
        /// The type asked for.
        expected: &'static str,
        /// What does not fit. It never quotes the value.
        source: BoxError,
    },
    /// The payload is an adapter's own bytes, or was not kept.
    #[error("the stored result is not a serialized value")]
    NotAValue,
}

impl Payload {
    /// Encodes a value, as [`Call::run`](crate::Call::run) does.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self, PayloadError> {
        let bytes = canonical::encode(value).map_err(|error| PayloadError::Encode(error.into()))?;
        Ok(Self { encoding: Encoding::Value, bytes })
    }

    /// Bytes in an adapter's own format.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Self { encoding: Encoding::Raw, bytes: bytes.into() }
    }

    /// Stands in for a result that is not kept. Duplicates get
    /// [`Error::ResultNotKept`](crate::Error::ResultNotKept) with `summary`, which may be empty.
    pub fn not_kept(summary: impl Into<Bytes>) -> Self {
        Self { encoding: Encoding::NotKept, bytes: summary.into() }
    }

    /// Decodes a value.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, PayloadError> {
        if self.encoding != Encoding::Value {
            return Err(PayloadError::NotAValue);
        }
        canonical::decode(&self.bytes).map_err(|error| PayloadError::Decode {
            expected: std::any::type_name::<T>(),
            source: error.into(),
        })
    }

    /// The bytes that were given to [`raw`](Self::raw) or [`not_kept`](Self::not_kept), or `None`
    /// for an encoded value.
    pub fn into_raw(self) -> Option<Bytes> {
        (self.encoding != Encoding::Value).then_some(self.bytes)
    }

    /// Whether this is a result, and not a stand-in for one.
    pub fn is_kept(&self) -> bool {
        self.encoding != Encoding::NotKept
    }

    /// The stored size in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Payload({:?}, {} bytes)", self.encoding, self.bytes.len())
    }
}
