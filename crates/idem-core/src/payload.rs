//! A result, as it is stored.

use std::fmt;

use bytes::Bytes;
use memchr::memchr;
use serde::{Serialize, de::DeserializeOwned};

use crate::{BoxError, fingerprint::holds_some_of_nothing};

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
    /// With field names, so that results outlive the changes to a type that JSON would.
    MessagePack = 2,
    /// For the values that MessagePack would replay wrongly: it writes `Some(None)` as `None`.
    Ron = 3,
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
        /// The decoder's error. It may quote the stored value.
        source: BoxError,
    },
    /// The payload is an adapter's own bytes, or was not kept.
    #[error("the stored result is not a serialized value")]
    NotAValue,
}

const MESSAGEPACK_NIL: u8 = 0xc0;

impl Payload {
    /// Encodes a value, as [`Call::run`](crate::Call::run) does.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self, PayloadError> {
        let mut bytes = Vec::with_capacity(256);
        // serde buffers tagged and flattened types as "human readable", so they must be written so.
        let mut encoder =
            rmp_serde::Serializer::new(&mut bytes).with_struct_map().with_human_readable();
        value.serialize(&mut encoder).map_err(|error| PayloadError::Encode(error.into()))?;

        if memchr(MESSAGEPACK_NIL, &bytes).is_some() && holds_some_of_nothing(value) {
            let text = ron::to_string(value).map_err(|error| PayloadError::Encode(error.into()))?;
            return Ok(Self { encoding: Encoding::Ron, bytes: text.into() });
        }
        Ok(Self { encoding: Encoding::MessagePack, bytes: bytes.into() })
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
        let decoded = match self.encoding {
            Encoding::MessagePack => {
                let decoder = rmp_serde::Deserializer::from_read_ref(&self.bytes[..]);
                T::deserialize(&mut decoder.with_human_readable()).map_err(BoxError::from)
            }
            Encoding::Ron => ron::de::from_bytes(&self.bytes).map_err(BoxError::from),
            Encoding::Raw | Encoding::NotKept => return Err(PayloadError::NotAValue),
        };
        decoded
            .map_err(|source| PayloadError::Decode { expected: std::any::type_name::<T>(), source })
    }

    /// The bytes that were given to [`raw`](Self::raw) or [`not_kept`](Self::not_kept), or `None`
    /// for an encoded value.
    pub fn into_raw(self) -> Option<Bytes> {
        matches!(self.encoding, Encoding::Raw | Encoding::NotKept).then_some(self.bytes)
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
