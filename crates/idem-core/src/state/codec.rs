//! Records as bytes. `docs/formats.md` gives the layout, and golden tests pin it.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::{AttemptId, Fence, Finished, Open, Phase, Record, Terms};
use crate::format::{
    Malformed, get_encoding, get_fingerprint, put_fingerprint, seal, start, unseal,
};

const RUNNING: u8 = 1;
const UNKNOWN: u8 = 2;
const RECONCILING: u8 = 3;
const RELEASED: u8 = 4;
const SUCCEEDED: u8 = 5;
const FAILED: u8 = 6;

impl<'a> Record<'a> {
    pub(crate) fn encode(&self) -> Vec<u8> {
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
        match unseal(bytes)? {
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
