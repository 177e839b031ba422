//! A record as a Redis string: eight bytes of revision, one of lifetime, and the record's own.

use std::time::Duration;

use bytes::{Buf, Bytes};
use idem_core::store::{Entry, Lifetime, Revision, StoreErrorKind, Stored};

use crate::{fault::Fault, programs::Found};

const LIFETIME_AT: usize = 8;
const UNRESOLVED: u8 = b'U';
const EXPIRES: u8 = b'E';
const KEPT: u8 = b'K';

/// Where an unresolved record differs from the others: an offset, and the byte there.
pub(super) const UNRESOLVED_MARK: (usize, u8) = (LIFETIME_AT, UNRESOLVED);

/// An unresolved record's time to live. What is gone of it is the age, by the server's clock.
const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

/// The bytes that a value at this revision starts with.
pub(super) fn token(revision: Revision) -> [u8; LIFETIME_AT] {
    revision.0.to_be_bytes()
}

/// The bytes that go before the entry's own, and the key's time to live.
pub(super) fn header(entry: &Entry<'_>) -> ([u8; LIFETIME_AT + 1], Option<Duration>) {
    let (lifetime, ttl) = match entry.lifetime {
        Lifetime::Unresolved => (UNRESOLVED, Some(CENTURY)),
        Lifetime::Expires(ttl) => (EXPIRES, Some(ttl)),
        Lifetime::Kept => (KEPT, None),
    };
    let mut header = [lifetime; LIFETIME_AT + 1];
    header[..LIFETIME_AT].copy_from_slice(&token(entry.revision));
    (header, ttl)
}

/// Whether [`decode`] needs the key's time to live for this value.
pub(super) fn has_age(value: &[u8]) -> bool {
    value.get(LIFETIME_AT) == Some(&UNRESOLVED)
}

pub(super) fn decode(Found { value, ttl }: Found) -> Result<Stored, Fault> {
    let mut bytes = Bytes::from(value);
    let (revision, age) = match (bytes.try_get_u64(), bytes.try_get_u8()) {
        // A live owner would have restored a missing time to live, so that counts as old.
        (Ok(revision), Ok(UNRESOLVED)) => {
            (revision, Some(CENTURY.saturating_sub(ttl.unwrap_or_default())))
        }
        (Ok(revision), Ok(EXPIRES | KEPT)) => (revision, None),
        _ => return Err(Fault::new(StoreErrorKind::Corrupt, "the key's value is not a record")),
    };
    Ok(Stored { revision: Revision(revision), bytes, age })
}
