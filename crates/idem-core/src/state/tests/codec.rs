//! Records as bytes, and bytes that are not records.

use std::time::Duration;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use twox_hash::XxHash3_64;

use super::{open, request, seeded};
use crate::{
    Fingerprint,
    format::Malformed,
    payload::Encoding,
    state::{AttemptId, Fence, Finished, Open, Phase, Record, Terms},
};

fn sealed(body: &[u8]) -> Vec<u8> {
    [&[1], &XxHash3_64::oneshot(body).to_be_bytes()[4..], body].concat()
}

fn body(record: &Record<'_>) -> Vec<u8> {
    record.encode().split_off(5)
}

fn finished() -> Record<'static> {
    let (fingerprint, encoding) = (request(1), Encoding::Raw);
    Record::Finished(Finished { fingerprint, succeeded: true, encoding, payload: b"" })
}

#[test]
fn a_record_is_written_into_one_allocation_of_its_own_size() {
    let Record::Finished(empty) = finished() else { unreachable!() };
    for record in [
        Record::Open(open(Phase::Reconciling(1))),
        Record::Released(Fence::FIRST),
        Record::Finished(Finished { payload: b"receipt", ..empty }),
    ] {
        let bytes = record.encode();
        assert_eq!(bytes.capacity(), bytes.len(), "{record:?}");
    }
}

prop_compose! {
    fn terms()(
        fingerprint in select(vec![request(7), Fingerprint::of_bytes(b"")]),
        (attempt, fence, times, reconciles) in any::<(u128, u64, [u64; 3], u32)>(),
    ) -> Terms {
        let [lease, retention, elapsed] = times.map(Duration::from_millis);
        let (attempt, fence) = (AttemptId(attempt), Fence(fence));
        Terms { fingerprint, attempt, fence, lease, retention, elapsed, reconciles }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_record_round_trips_and_no_change_to_its_bytes_is_accepted(
        terms in terms(),
        (operation, note) in ("[aé😀]{1,60}", "[aé\0]{0,100}"),
        encoding in select(&[Encoding::NotKept, Encoding::Raw, Encoding::Value][..]),
        (token, succeeded, payload) in any::<(u128, bool, Vec<u8>)>(),
        (place, flip) in (any::<Index>(), 1..=u8::MAX),
    ) {
        let open = |phase| Record::Open(Open { phase, terms, operation: &operation, note: &note });
        let fingerprint = terms.fingerprint;
        for record in [
            open(Phase::Running),
            open(Phase::Unknown),
            open(Phase::Reconciling(token)),
            Record::Released(terms.fence),
            Record::Finished(Finished { fingerprint, succeeded, encoding, payload: &payload }),
        ] {
            let mut bytes = record.encode();
            prop_assert_eq!(Record::decode(&bytes), Ok(record));

            let at = place.index(bytes.len());
            prop_assert!(Record::decode(&bytes[..at]).is_err());
            prop_assert!(Record::decode(&[&bytes[..], &[flip]].concat()).is_err());
            bytes[at] ^= flip;
            prop_assert!(Record::decode(&bytes).is_err());
        }
    }

    #[test]
    fn any_body_under_a_valid_checksum_is_refused_or_round_trips(
        state in 0..8u8,
        fields in vec(0..4u8, 0..130),
    ) {
        if let Ok(record) = Record::decode(&sealed(&[&[state], &fields[..]].concat())) {
            let bytes = record.encode();
            prop_assert_eq!(Record::decode(&bytes), Ok(record));
        }
    }
}

#[test]
fn a_number_from_a_newer_release_is_named() {
    for (at, name) in [(0, "state"), (1, "fingerprint's version"), (34, "result's encoding")] {
        let mut body = body(&finished());
        body[at] = 99;
        assert_eq!(Record::decode(&sealed(&body)), Err(Malformed::Unknown(name, 99)));
    }
}

#[test]
fn a_short_body_is_corrupt_even_under_a_valid_checksum() {
    let bare = |phase| Record::Open(Open { note: "", ..open(phase) });
    let released = Record::Released(Fence(1));
    for record in [bare(Phase::Running), bare(Phase::Reconciling(9)), released, finished()] {
        let body = body(&record);
        for len in 0..body.len() {
            assert_eq!(Record::decode(&sealed(&body[..len])), Err(Malformed::Corrupt));
        }
    }
}

#[test]
fn a_name_must_be_text_and_not_empty() {
    let fixed = &body(&Record::Open(open(Phase::Running)))[..86];
    assert!(Record::decode(&sealed(&[fixed, b"\x01a"].concat())).is_ok());
    for texts in [&b"\x00note"[..], b"\x01\xff", "\x01é".as_bytes(), b"\x01a\xff"] {
        assert_eq!(Record::decode(&sealed(&[fixed, texts].concat())), Err(Malformed::Corrupt));
    }
}

/// Downstream systems keep these texts, and reconcilers look them up.
#[test]
fn a_fence_and_an_attempt_print_as_documented() {
    assert_eq!((Fence(12).get(), Fence(12).to_string()), (12, "12".into()));
    assert_eq!(AttemptId(0xab).to_string(), "000000000000000000000000000000ab");
}
