//! What stored values share: a format number, a checksum, a kind, and some fields.
//!
//! `docs/formats.md` gives the layout, and golden tests pin it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut, Bytes, TryGetError};
use twox_hash::XxHash3_64;

use crate::{Fingerprint, fingerprint::Version, payload::Encoding};

const FORMAT: u8 = 1;

/// The format and the checksum.
const HEAD: usize = 5;

/// Why bytes are not what was stored.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("its {0} is {1}, which this release does not know")]
    Unknown(&'static str, u8),
    #[error("it is corrupt")]
    Corrupt,
}

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self::Corrupt
    }
}

/// Starts a value of `kind`, with room for `size` more bytes. Finish it with [`seal`].
pub(crate) fn start(size: usize, kind: u8) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(HEAD + 1 + size);
    bytes.extend_from_slice(&[FORMAT, 0, 0, 0, 0, kind]);
    bytes
}

/// Fills in the checksum.
pub(crate) fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    let checksum = checksum(&bytes[HEAD..]);
    bytes[1..HEAD].copy_from_slice(&checksum);
    bytes
}

/// Checks the format and the checksum of contiguous `bytes`, and returns the kind.
pub(crate) fn unseal(bytes: &mut impl Buf) -> Result<u8, Malformed> {
    match bytes.try_get_u8()? {
        FORMAT => {}
        format => return Err(Malformed::Unknown("format", format)),
    }
    if bytes.try_get_u32()?.to_be_bytes() != checksum(bytes.chunk()) {
        return Err(Malformed::Corrupt);
    }
    Ok(bytes.try_get_u8()?)
}

/// A store that truncates or mangles a value must cause an error, not a wrong replay.
fn checksum(body: &[u8]) -> [u8; 4] {
    let [.., a, b, c, d] = XxHash3_64::oneshot(body).to_be_bytes();
    [a, b, c, d]
}

pub(crate) fn put_fingerprint(bytes: &mut Vec<u8>, fingerprint: &Fingerprint) {
    bytes.push(fingerprint.version as u8);
    bytes.extend_from_slice(&fingerprint.digest);
}

pub(crate) fn get_fingerprint(bytes: &mut impl Buf) -> Result<Fingerprint, Malformed> {
    let version = match bytes.try_get_u8()? {
        0 => Version::Custom,
        1 => Version::V1,
        version => return Err(Malformed::Unknown("fingerprint's version", version)),
    };
    let mut digest = [0; 32];
    bytes.try_copy_to_slice(&mut digest)?;
    Ok(Fingerprint { version, digest })
}

pub(crate) fn get_encoding(bytes: &mut impl Buf) -> Result<Encoding, Malformed> {
    match bytes.try_get_u8()? {
        0 => Ok(Encoding::NotKept),
        1 => Ok(Encoding::Raw),
        2 => Ok(Encoding::Value),
        encoding => Err(Malformed::Unknown("result's encoding", encoding)),
    }
}

/// `date` as it will be read back: in whole milliseconds since 1970.
pub(crate) fn as_stored(date: SystemTime) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(unix_millis(date))
}

pub(crate) fn put_date(bytes: &mut Vec<u8>, date: SystemTime) {
    bytes.put_u64(unix_millis(date));
}

pub(crate) fn get_date(bytes: &mut impl Buf) -> Result<SystemTime, Malformed> {
    UNIX_EPOCH.checked_add(Duration::from_millis(bytes.try_get_u64()?)).ok_or(Malformed::Corrupt)
}

fn unix_millis(date: SystemTime) -> u64 {
    u64::try_from(date.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis())
        .unwrap_or(u64::MAX)
}

/// Writes `field` after its length.
pub(crate) fn put_sized(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.put_u32(u32::try_from(field.len()).expect("a field's size was checked"));
    bytes.extend_from_slice(field);
}

pub(crate) fn get_sized(bytes: &mut Bytes) -> Result<Bytes, Malformed> {
    let len = bytes.try_get_u32()? as usize;
    (len <= bytes.len()).then(|| bytes.split_to(len)).ok_or(Malformed::Corrupt)
}
