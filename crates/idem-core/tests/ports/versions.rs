//! Key versions.

use std::{
    assert_matches,
    num::NonZeroU16,
    time::{Duration, UNIX_EPOCH},
};

use idem_core::{
    Error, ErrorCode, Fingerprint, Guard, Settings,
    memory::MemoryStore,
    store::{Entry, Lifetime, Revision, Store, StoreErrorKind},
    versions::{Change, Status, Strategy, Versions},
};
use idem_testkit::{FakeClock, Fault, FaultyStore, Method};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use crate::{secret, secs};

fn open(store: impl Store, strategy: Strategy, max_versions: u16) -> Versions {
    let versions = Guard::new(store).operation("quote").versions().with_strategy(strategy);
    versions.with_max_versions(NonZeroU16::new(max_versions).unwrap())
}

async fn record(versions: &Versions, request: u8) -> Result<(u64, Change), Error> {
    let (key, fingerprint) =
        (versions.key("acct", "key")?, Fingerprint::from_digest([request; 32]));
    let recorded = key.record(fingerprint, &request, Status::Succeeded).await?;
    Ok((recorded.number, recorded.change))
}

async fn list(versions: &Versions) -> Vec<(u64, u8)> {
    let listed = versions.key("acct", "key").unwrap().list().await.unwrap();
    listed.iter().map(|version| (version.number, version.response.decode().unwrap())).collect()
}

#[tokio::test]
async fn a_version_is_found_as_the_latest_or_by_its_number() {
    let versions = open(MemoryStore::new(), Strategy::Append, 2);
    let key = versions.key("acct", "key").unwrap();
    assert_eq!(key.latest().await.unwrap(), None);
    for request in 1..=3 {
        record(&versions, request).await.unwrap();
    }

    assert_eq!(key.latest().await.unwrap().unwrap().number, 3);
    assert_eq!(key.get(2).await.unwrap().unwrap().fingerprint, Fingerprint::from_digest([2; 32]));
    assert_eq!((key.get(1).await.unwrap(), key.get(4).await.unwrap()), (None, None));
}

#[tokio::test]
async fn a_conflict_names_the_version_and_both_fingerprints() {
    let versions = Guard::new(MemoryStore::new()).operation("quote").versions();
    record(&versions, 1).await.unwrap();

    let error = record(&versions, 2).await.unwrap_err();

    assert_eq!(error.code().as_str(), "IDEMPOTENCY.VERSION_CONFLICT");
    let Error::VersionConflict { latest: 1, stored, given, .. } = error else { panic!("{error}") };
    assert_eq!((stored.digest()[0], given.digest()[0]), (1, 2));
    assert_eq!(list(&versions).await, [(1, 1)]);
}

#[tokio::test]
async fn the_same_request_adds_a_version_only_if_it_says_something_new() {
    for strategy in [Strategy::Reject, Strategy::Overwrite, Strategy::Append] {
        let versions = open(MemoryStore::new(), strategy, 10);
        assert_eq!(record(&versions, 1).await.unwrap(), (1, Change::Added));
        assert_eq!(record(&versions, 1).await.unwrap(), (1, Change::Unchanged));
        let key = versions.key("acct", "key").unwrap();
        for (response, status) in [(1, Status::Failed), (2, Status::Failed)] {
            key.record(Fingerprint::from_digest([1; 32]), &response, status).await.unwrap();
        }
        assert_eq!(list(&versions).await, [(1, 1), (2, 1), (3, 2)]);
    }
}

#[tokio::test]
async fn a_history_is_apart_from_other_identities_and_from_the_guards_record() {
    let guard = Guard::new(MemoryStore::new());
    let (quote, order) = (guard.operation("quote"), guard.operation("order").versions());
    record(&quote.versions(), 1).await.unwrap();

    assert_eq!(list(&order).await, []);
    assert_eq!(quote.versions().key("other", "key").unwrap().latest().await.unwrap(), None);
    assert!(!quote.call("acct", "key", &1).run(async |_| Ok(())).await.unwrap().is_replay());
    assert_matches!(order.key("", "key"), Err(Error::ScopeMissing));
    assert_matches!(order.key("acct", ""), Err(Error::KeyInvalid(_)));
}

#[tokio::test(start_paused = true)]
async fn a_history_lasts_for_the_retention_after_its_latest_version_or_for_good() {
    let quote = || Guard::new(MemoryStore::new()).operation("quote").with_retention(secs(10));
    let expiring = quote().versions().with_strategy(Strategy::Append);
    let kept = quote().versions().without_expiry();
    record(&kept, 1).await.unwrap();
    for request in [1, 2] {
        record(&expiring, request).await.unwrap();
        tokio::time::sleep(secs(9)).await;
    }
    assert_eq!(list(&expiring).await.len(), 2);
    tokio::time::sleep(secs(1)).await;
    assert_eq!((list(&expiring).await.len(), list(&kept).await.len()), (0, 1));
}

#[tokio::test]
async fn clearing_deletes_only_the_history_that_was_seen() {
    let store = FaultyStore::new(MemoryStore::new());
    let versions = open(store.clone(), Strategy::Append, 10);
    let key = versions.key("acct", "key").unwrap();
    record(&versions, 1).await.unwrap();
    store.inject(Method::Delete, Fault::Stall, 1);
    let (raced, ()) = tokio::join!(biased; key.clear(), async {
        record(&versions, 2).await.unwrap();
        store.heal();
    });

    assert_eq!(raced.unwrap_err().code(), ErrorCode::RecordChanged);
    assert_eq!((key.clear().await.unwrap(), key.clear().await.unwrap()), (true, false));
    assert_eq!(list(&versions).await, []);
}

#[tokio::test]
async fn a_response_over_the_limit_is_refused() {
    let settings = Settings::builder().max_result_bytes(0).build().unwrap();
    let versions = Guard::new(MemoryStore::new()).operation("q").with_settings(settings).versions();
    let error = record(&versions, 1).await.unwrap_err();
    assert_eq!(error.to_string(), "the response has 3 bytes, and the limit is 0");
    assert_eq!(list(&versions).await, []);
}

#[tokio::test]
async fn a_secret_hides_fingerprints_and_another_secret_is_refused() {
    let store = MemoryStore::new();
    let keyed = Guard::builder(store.clone()).secret(secret()).build().operation("q").versions();
    record(&keyed, 1).await.unwrap();
    let stored = store.get(&keyed.key("acct", "key").unwrap().id()).await.unwrap().unwrap();
    assert!(!stored.bytes.windows(32).any(|bytes| bytes == [1; 32]));

    let plain = Guard::new(store).operation("q").versions();
    let read = plain.key("acct", "key").unwrap().list().await;
    assert_eq!(read.unwrap_err().code(), ErrorCode::SecretMismatch);
    assert_eq!(record(&plain, 1).await.unwrap_err().code(), ErrorCode::SecretMismatch);
}

/// Our write lands and its reply is lost; then others write `later` versions before we ask again.
async fn lose_a_reply(later: u8) -> (Result<(u64, Change), Error>, Vec<(u64, u8)>) {
    let store = FaultyStore::new(MemoryStore::new());
    let ours = open(store.clone(), Strategy::Append, 1);
    let theirs = open(store.inner().clone(), Strategy::Append, 1);
    record(&ours, 0).await.unwrap();
    store.inject(Method::Replace, Fault::LoseReply, 1);
    store.inject(Method::Replace, Fault::Stall, 1);
    let (result, ()) = tokio::join!(record(&ours, 1), async {
        store.wait_for_calls(Method::Replace, 2).await;
        for request in 0..later {
            record(&theirs, 100 + request).await.unwrap();
        }
        store.heal();
    });
    (result, list(&ours).await)
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_counts_once_even_if_it_is_pruned_meanwhile() {
    for (later, latest) in [(0, (2, 1)), (1, (3, 100)), (31, (33, 130))] {
        let (result, listed) = lose_a_reply(later).await;
        assert_eq!((result.unwrap(), listed), ((2, Change::Added), vec![latest]));
    }
}

#[tokio::test]
async fn a_write_whose_fate_cannot_be_told_says_so_and_is_not_made_again() {
    let (result, listed) = lose_a_reply(32).await;
    assert_matches!(result, Err(Error::Store(error)) if error.may_have_applied());
    assert_eq!(listed, [(34, 131)]);
}

#[tokio::test]
async fn an_outage_after_a_lost_reply_still_says_that_the_write_may_have_applied() {
    let store = FaultyStore::new(MemoryStore::new());
    let versions = open(store.clone(), Strategy::Append, 10);
    record(&versions, 0).await.unwrap();
    store.inject(Method::Replace, Fault::LoseReply, 1);
    store.inject_until_healed(Method::Replace, Fault::Fail(StoreErrorKind::Unavailable));

    assert_matches!(record(&versions, 1).await, Err(Error::Store(e)) if e.may_have_applied());
    store.heal();
    assert_eq!(record(&versions, 1).await.unwrap(), (2, Change::Unchanged));
}

const GOLDEN: &str = "\
    01201bfc191003000000000000000d000000000000000c000000000000000b00000000000000010007070707\
    0707070707070707070707070707070707070707070707070707070701000001941f297c0002000000047302\
    6f6b000000000000000200070707070707070707070707070707070707070707070707070707070707070702\
    000001941f297c00020000000473026f6b000000000000000300070707070707070707070707070707070707\
    070707070707070707070707070703000001941f297c00020000000473026f6b";

async fn holding(bytes: &[u8]) -> Versions {
    let store = MemoryStore::new();
    let id = "0e42ba5bc2aed5bb63f5546523e218d77690888fdeee827b38e3aac80fe30ec0".parse().unwrap();
    let entry = Entry { revision: Revision(1), bytes, lifetime: Lifetime::Kept };
    _ = store.insert(&id, entry).await.unwrap();
    open(store, Strategy::Append, 10)
}

#[tokio::test]
async fn the_stored_form_is_pinned() {
    let golden = hex::decode(GOLDEN).unwrap();
    let versions = holding(&golden).await;
    let listed = versions.key("acct", "key").unwrap().list().await.unwrap();
    let date = UNIX_EPOCH + Duration::from_hours(20_089 * 24);
    let facts: Vec<_> = listed.iter().map(|v| (v.number, v.status, v.recorded_at)).collect();
    let statuses = [Status::Pending, Status::Succeeded, Status::Failed];
    assert_eq!(facts, [(1, statuses[0], date), (2, statuses[1], date), (3, statuses[2], date)]);

    let store = MemoryStore::new();
    let versions = Guard::builder_on(store.clone(), FakeClock::new()).build().operation("quote");
    let versions = versions.versions();
    let key = versions.key("acct", "key").unwrap();
    for status in statuses {
        key.record(Fingerprint::from_digest([7; 32]), "ok", status).await.unwrap();
    }
    assert_eq!(key.list().await.unwrap(), listed);
    // Past the checksum and the three random writers, the bytes are the same.
    let written = store.get(&key.id()).await.unwrap().unwrap().bytes;
    assert_eq!((written[0], &written[5..7], &written[31..]), (1, &golden[5..7], &golden[31..]));
}

#[tokio::test]
async fn a_damaged_history_is_an_error_and_is_never_overwritten() {
    let golden = hex::decode(GOLDEN).unwrap();
    for at in 0..golden.len() {
        let mut flipped = golden.clone();
        flipped[at] ^= 2;
        for damaged in [&flipped[..], &golden[..at]] {
            let versions = holding(damaged).await;
            assert_eq!(record(&versions, 1).await.unwrap_err().code(), ErrorCode::RecordUnreadable);
            assert!(versions.key("acct", "key").unwrap().list().await.is_err());
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::with_cases(128) })]

    #[test]
    fn a_history_keeps_to_its_limit_and_its_numbers_only_rise(
        max_versions in 1..6u16,
        calls in vec((
            select(&[Strategy::Reject, Strategy::Overwrite, Strategy::Append][..]),
            0..4u8,
            select(&[Fault::Pass, Fault::LoseReply, Fault::ApplyTwice, Fault::HoldBack][..]),
        ), 1..40),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            let (store, mut latest) = (FaultyStore::new(MemoryStore::new()), (0, u8::MAX));
            for (strategy, request, fault) in calls {
                let versions = open(store.clone(), strategy, max_versions);
                store.heal();
                store.inject(Method::Replace, fault, 1);
                let is_new = latest.1 != request;
                let is_rejected = is_new && latest.0 > 0 && strategy == Strategy::Reject;
                if is_new && !is_rejected {
                    latest = (latest.0 + 1, request);
                }
                let number = record(&versions, request).await.ok().map(|(number, _)| number);
                assert_eq!(number, (!is_rejected).then_some(latest.0));
                assert_eq!(store.deliver_held().await.unwrap(), 0);

                let listed = list(&versions).await;
                assert!(listed.len() <= max_versions.into());
                assert!(listed.is_sorted_by(|a, b| a.0 < b.0));
                assert_eq!(listed.last(), Some(&latest));
            }
        });
    }
}
