//! Histories as bytes. `docs/versions.md` gives the layout, and golden tests pin it.

use bytes::{Buf, BufMut, Bytes};

use super::history::{History, Status, Version};
use crate::{
    Payload,
    format::{self, Malformed},
};

const HISTORY: u8 = 16;

/// A version's bytes, but for its response.
const FIXED: usize = 55;

impl History {
    pub(super) fn encode(&self) -> Vec<u8> {
        let size: usize = self.versions.iter().map(|version| FIXED + version.response.size()).sum();
        let mut bytes = format::start(1 + 8 * self.trail.len() + size, HISTORY);
        bytes.push(u8::try_from(self.trail.len()).expect("the trail is short"));
        for writer in &self.trail {
            bytes.put_u64(*writer);
        }
        for version in &self.versions {
            bytes.put_u64(version.number);
            format::put_fingerprint(&mut bytes, &version.fingerprint);
            bytes.push(version.status as u8);
            format::put_date(&mut bytes, version.recorded_at);
            bytes.push(version.response.encoding as u8);
            format::put_sized(&mut bytes, &version.response.bytes);
        }
        format::seal(bytes)
    }

    /// The responses are slices of `bytes`, so nothing is copied.
    pub(super) fn decode(mut bytes: Bytes) -> Result<Self, Malformed> {
        let bytes = &mut bytes;
        match format::unseal(bytes)? {
            HISTORY => {}
            kind => return Err(Malformed::Unknown("kind", kind)),
        }
        let mut history = Self::default();
        for _ in 0..bytes.try_get_u8()? {
            history.trail.push_back(bytes.try_get_u64()?);
        }
        while bytes.has_remaining() {
            history.versions.push_back(Version {
                number: bytes.try_get_u64()?,
                fingerprint: format::get_fingerprint(bytes)?,
                status: get_status(bytes)?,
                recorded_at: format::get_date(bytes)?,
                response: Payload {
                    encoding: format::get_encoding(bytes)?,
                    bytes: format::get_sized(bytes)?,
                },
            });
        }
        Ok(history)
    }
}

fn get_status(bytes: &mut Bytes) -> Result<Status, Malformed> {
    match bytes.try_get_u8()? {
        1 => Ok(Status::Pending),
        2 => Ok(Status::Succeeded),
        3 => Ok(Status::Failed),
        status => Err(Malformed::Unknown("status", status)),
    }
}
