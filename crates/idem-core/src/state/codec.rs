//! Records as bytes. `docs/formats.md` gives the layout, and golden tests pin it.

use std::time::Duration;

use bytes::{Buf, BufMut, TryGetError};
use twox_hash::XxHash3_64;

use super::{AttemptId, Fence, Finished, Open, Phase, Record, Terms};
use crate::{Fingerprint, fingerprint::Version, payload::Encoding};

const FORMAT: u8 = 1;

/// The format and the checksum.
const HEAD: usize = 5;

const RUNNING: u8 = 1;
const UNKNOWN: u8 = 2;
const RECONCILING: u8 = 3;
const RELEASED: u8 = 4;
const SUCCEEDED: u8 = 5;
const FAILED: u8 = 6;

/// Why bytes are not a record.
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

/// Seals `bytes`, which starts with [`HEAD`] bytes of room, with the format and a checksum.
fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    let checksum = checksum(&bytes[HEAD..]);
    bytes[0] = FORMAT;
    bytes[1..HEAD].copy_from_slice(&checksum);
    bytes
}

/// A store that truncates or mangles a value must cause an error, not a wrong replay.
fn checksum(body: &[u8]) -> [u8; 4] {
    let [.., a, b, c, d] = XxHash3_64::oneshot(body).to_be_bytes();
    [a, b, c, d]
}

impl<'a> Record<'a> {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let start = |size, state| {
            let mut bytes = Vec::with_capacity(HEAD + 1 + size);
            bytes.extend_from_slice(&[0, 0, 0, 0, 0, state]);
            bytes
        };
        seal(match self {
            Self::Open(open) => {
                let state = match open.phase {
                    Phase::Running => RUNNING,
                    Phase::Unknown => UNKNOWN,
                    Phase::Reconciling(_) => RECONCILING,
                };
                let mut bytes = start(102 + open.operation.len() + open.note.len(), state);
                put_open(&mut bytes, open);
                bytes
            }
            Self::Released(fence) => {
                let mut bytes = start(8, RELEASED);
                bytes.put_u64(fence.0);
                bytes
            }
            Self::Finished(finished) => {
                let state = if finished.succeeded { SUCCEEDED } else { FAILED };
                let mut bytes = start(34 + finished.payload.len(), state);
                put_fingerprint(&mut bytes, &finished.fingerprint);
                bytes.push(finished.encoding as u8);
                bytes.extend_from_slice(finished.payload);
                bytes
            }
        })
    }

    pub(crate) fn decode(mut bytes: &'a [u8]) -> Result<Self, Malformed> {
        let bytes = &mut bytes;
        match bytes.try_get_u8()? {
            FORMAT => {}
            format => return Err(Malformed::Unknown("format", format)),
        }
        if bytes.try_get_u32()?.to_be_bytes() != checksum(bytes) {
            return Err(Malformed::Corrupt);
        }
        match bytes.try_get_u8()? {
            RUNNING => get_open(Phase::Running, bytes),
            UNKNOWN => get_open(Phase::Unknown, bytes),
            RECONCILING => get_open(Phase::Reconciling(bytes.try_get_u128()?), bytes),
            RELEASED => Ok(Self::Released(Fence(bytes.try_get_u64()?))),
            state @ (SUCCEEDED | FAILED) => Ok(Self::Finished(Finished {
                succeeded: state == SUCCEEDED,
                fingerprint: get_fingerprint(bytes)?,
                encoding: get_encoding(bytes)?,
                payload: bytes,
            })),
            state => Err(Malformed::Unknown("state", state)),
        }
    }
}

fn put_open(bytes: &mut Vec<u8>, Open { phase, terms, operation, note }: &Open<'_>) {
    if let Phase::Reconciling(token) = phase {
        bytes.put_u128(*token);
    }
    put_fingerprint(bytes, &terms.fingerprint);
    bytes.put_u128(terms.attempt.0);
    bytes.put_u64(terms.fence.0);
    for time in [terms.lease, terms.retention, terms.elapsed] {
        bytes.put_u64(u64::try_from(time.as_millis()).unwrap_or(u64::MAX));
    }
    bytes.put_u32(terms.reconciles);
    bytes.push(u8::try_from(operation.len()).expect("an operation's name was checked"));
    bytes.extend_from_slice(operation.as_bytes());
    bytes.extend_from_slice(note.as_bytes());
}

fn get_open<'a>(phase: Phase, bytes: &mut &'a [u8]) -> Result<Record<'a>, Malformed> {
    let terms = Terms {
        fingerprint: get_fingerprint(bytes)?,
        attempt: AttemptId(bytes.try_get_u128()?),
        fence: Fence(bytes.try_get_u64()?),
        lease: Duration::from_millis(bytes.try_get_u64()?),
        retention: Duration::from_millis(bytes.try_get_u64()?),
        elapsed: Duration::from_millis(bytes.try_get_u64()?),
        reconciles: bytes.try_get_u32()?,
    };
    let operation_len = bytes.try_get_u8()?.into();
    let texts = str::from_utf8(bytes).ok().and_then(|text| text.split_at_checked(operation_len));
    let (operation, note) = texts.filter(|_| operation_len > 0).ok_or(Malformed::Corrupt)?;
    Ok(Record::Open(Open { phase, terms, operation, note }))
}

fn put_fingerprint(bytes: &mut Vec<u8>, fingerprint: &Fingerprint) {
    bytes.push(fingerprint.version as u8);
    bytes.extend_from_slice(&fingerprint.digest);
}

fn get_fingerprint(bytes: &mut &[u8]) -> Result<Fingerprint, Malformed> {
    let version = match bytes.try_get_u8()? {
        0 => Version::Custom,
        1 => Version::V1,
        version => return Err(Malformed::Unknown("fingerprint's version", version)),
    };
    let mut digest = [0; 32];
    bytes.try_copy_to_slice(&mut digest)?;
    Ok(Fingerprint { version, digest })
}

fn get_encoding(bytes: &mut &[u8]) -> Result<Encoding, Malformed> {
    match bytes.try_get_u8()? {
        0 => Ok(Encoding::NotKept),
        1 => Ok(Encoding::Raw),
        2 => Ok(Encoding::MessagePack),
        3 => Ok(Encoding::Ron),
        encoding => Err(Malformed::Unknown("result's encoding", encoding)),
    }
}
