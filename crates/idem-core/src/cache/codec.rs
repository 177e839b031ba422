//! Entries as bytes. `docs/cache.md` gives the layout, and golden tests pin it.

use bytes::{Buf, BufMut, Bytes};

use super::Metadata;
use crate::{
    Payload,
    format::{self, Malformed},
};

const VALUE: u8 = 32;
const NEGATIVE: u8 = 33;

pub(super) struct Entry {
    /// Whether `payload` is a reason, and not a value.
    pub(super) is_negative: bool,
    pub(super) metadata: Metadata,
    pub(super) payload: Payload,
}

impl Entry {
    /// `writer` makes the bytes differ from those of any other write.
    pub(super) fn encode(&self, writer: u64) -> Vec<u8> {
        let revision = self.metadata.revision();
        let size = 30 + revision.map_or(0, str::len) + self.payload.size();
        let mut bytes = format::start(size, if self.is_negative { NEGATIVE } else { VALUE });
        bytes.put_u64(writer);
        format::put_date(&mut bytes, self.metadata.stored_at);
        format::put_date(&mut bytes, self.metadata.expires_at);
        bytes.push(revision.is_some().into());
        if let Some(revision) = revision {
            format::put_sized(&mut bytes, revision.as_bytes());
        }
        bytes.push(self.payload.encoding as u8);
        bytes.extend_from_slice(&self.payload.bytes);
        format::seal(bytes)
    }

    pub(super) fn decode(mut bytes: Bytes) -> Result<Self, Malformed> {
        let is_negative = match format::unseal(&mut bytes)? {
            VALUE => false,
            NEGATIVE => true,
            kind => return Err(Malformed::Unknown("kind", kind)),
        };
        let _writer = bytes.try_get_u64()?;
        let metadata = Metadata {
            stored_at: format::get_date(&mut bytes)?,
            expires_at: format::get_date(&mut bytes)?,
            revision: (bytes.try_get_u8()? != 0).then(|| get_text(&mut bytes)).transpose()?,
        };
        let payload = Payload { encoding: format::get_encoding(&mut bytes)?, bytes };
        Ok(Self { is_negative, metadata, payload })
    }
}

fn get_text(bytes: &mut Bytes) -> Result<Box<str>, Malformed> {
    str::from_utf8(&format::get_sized(bytes)?).map(Box::from).map_err(|_| Malformed::Corrupt)
}
