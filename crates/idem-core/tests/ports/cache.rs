//! Cache regions, and the memory cache's limit.

use std::{assert_matches, time::Duration};

use idem_core::{
    Guard, Settings,
    cache::{CacheError, CacheProvider, Invalidated, Lookup, Put, Region, Written},
    memory::{MemoryCache, MemoryStore},
    runtime::Runtime,
};
use idem_testkit::FakeClock;

use crate::{
    flaky::{Flaky, Trouble},
    secret, secs,
};

const UPSERT: Put<'_> = Put::upsert(secs(60));
const IF_ABSENT: Put<'_> = Put::if_absent(secs(60));

fn rig() -> (Region<u32>, Flaky<MemoryCache>) {
    let provider = Flaky::new(MemoryCache::new(1 << 20));
    (Region::new("rates", provider.clone()), provider)
}

async fn value(region: &Region<u32>, key: &str) -> Option<u32> {
    match region.get(key).await {
        Lookup::Hit(cached) => Some(cached.value),
        Lookup::Miss => None,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn an_entry_keeps_its_metadata_until_it_expires() {
    let clock = FakeClock::new();
    let region = Region::on("rates", MemoryCache::on(clock.clone(), 1 << 20), clock.clone());
    let now = clock.system_time();
    let Written::Applied(written) = region.put("k", &7, UPSERT.revision("r1")).await else {
        panic!("the write should apply");
    };
    let facts = (written.stored_at(), written.expires_at(), written.revision());
    assert_eq!(facts, (now, now + secs(60), Some("r1")));

    clock.advance(secs(59));
    assert_matches!(region.get("k").await, Lookup::Hit(hit) if hit.metadata == written);
    clock.advance(secs(1));
    assert_eq!(value(&region, "k").await, None);
}

#[tokio::test]
async fn a_negative_entry_has_its_reason_and_counts_as_present() {
    let (region, _) = rig();
    assert!(region.put_negative("k", "delisted", IF_ABSENT).await.is_applied());

    assert_matches!(region.put("k", &7, IF_ABSENT).await, Written::Exists);
    assert_matches!(region.get("k").await, Lookup::Negative(why) if why.value == "delisted");
    assert!(region.put("k", &7, UPSERT).await.is_applied());
    assert_eq!(value(&region, "k").await, Some(7));
    assert_matches!(region.invalidate("k").await, Invalidated::Removed);
    assert_matches!(region.invalidate("k").await, Invalidated::Absent);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_never_a_miss_and_writes_say_what_may_have_happened() {
    for (trouble, is_unknown) in
        [(Trouble::Down, false), (Trouble::Hang, true), (Trouble::LoseReply, true)]
    {
        let (region, provider) = rig();
        provider.next(4, trouble);
        assert_matches!(region.get("k").await, Lookup::Unavailable(CacheError::Provider(_)));
        for put in [UPSERT, IF_ABSENT] {
            let written = region.put("k", &7, put).await;
            assert_matches!(
                (written, is_unknown),
                (Written::Unknown(_), true) | (Written::NotApplied(_), false)
            );
        }
        assert_matches!(
            (region.invalidate("k").await, is_unknown),
            (Invalidated::Unknown(_), true) | (Invalidated::NotApplied(_), false)
        );
    }
}

#[tokio::test]
async fn an_insert_tells_its_own_first_copy_from_an_equal_write() {
    let provider = Flaky::new(MemoryCache::new(1 << 20));
    let region = Region::on("rates", provider.clone(), FakeClock::new());
    provider.next(2, Trouble::SendTwice);
    assert!(region.put("k", &7, IF_ABSENT).await.is_applied());
    assert_matches!(region.put("k", &7, IF_ABSENT).await, Written::Exists);
}

#[tokio::test]
async fn a_bad_write_is_refused_before_the_provider_sees_it() {
    let (region, provider) = rig();
    for ttl in [Duration::ZERO, Duration::MAX] {
        let written = region.put("k", &7, Put::upsert(ttl)).await;
        assert_matches!(written, Written::NotApplied(CacheError::InvalidTtl(_)));
    }
    let region = region.with_settings(Settings::builder().max_result_bytes(3).build().unwrap());
    let written = region.put("k", &7, UPSERT.revision("abc")).await;
    assert_matches!(written, Written::NotApplied(CacheError::TooLarge { size: 6, limit: 3 }));
    assert_eq!(provider.ids(), []);
}

#[tokio::test]
async fn names_and_secrets_keep_regions_apart() {
    let (plain, provider) = rig();
    let guard = Guard::builder(MemoryStore::new()).secret(secret()).build();
    assert!(guard.cache_region("rates", provider.clone()).put("k", &7, UPSERT).await.is_applied());

    assert_eq!(value(&plain, "k").await, None);
    assert_eq!(value(&guard.cache_region("fees", provider), "k").await, None);
    assert_eq!(value(&plain.with_secret(&secret()), "k").await, Some(7));
}

const GOLDEN_ID: &str = "64cd1d3f0a3aba69b798541288c97b80caf4b7d0592b411fcff25cec7c971e17";
const GOLDEN_VALUE: &str =
    "0165fcb142200000000000000009000001941f297c00000001941f2a66600100000002723102230137";
const GOLDEN_NEGATIVE: &str =
    "01b09c9d3f210000000000000009000001941f297c00000001941f2a666000027304676f6e65";

#[tokio::test]
async fn the_stored_form_is_pinned() {
    let (provider, id) = (MemoryCache::new(1 << 20), GOLDEN_ID.parse().unwrap());
    let region = Region::on("rates", provider.clone(), FakeClock::new());
    for golden in [GOLDEN_VALUE, GOLDEN_NEGATIVE] {
        let written = match golden {
            GOLDEN_VALUE => region.put("k", &7, UPSERT.revision("r1")).await,
            _ => region.put_negative("k", "gone", UPSERT).await,
        };
        assert!(written.is_applied());
        let (ours, golden) =
            (provider.get(&id).await.unwrap().unwrap(), hex::decode(golden).unwrap());
        // Past the checksum and the random writer, the bytes are the same.
        assert_eq!((ours[0], ours[5], &ours[14..]), (1, golden[5], &golden[14..]));

        let read = format!("{:?}", region.get("k").await);
        provider.upsert(&id, &golden, secs(60)).await.unwrap();
        assert_eq!(format!("{:?}", region.get("k").await), read);
    }
}

#[tokio::test]
async fn a_damaged_entry_or_one_of_another_type_is_unavailable() {
    let (region, provider) = rig();
    let (id, golden) = (GOLDEN_ID.parse().unwrap(), hex::decode(GOLDEN_VALUE).unwrap());
    let is_unreadable = |lookup| matches!(lookup, Lookup::Unavailable(CacheError::Unreadable(_)));
    for at in 0..golden.len() {
        let mut flipped = golden.clone();
        flipped[at] ^= 2;
        for damaged in [&flipped[..], &golden[..at]] {
            provider.upsert(&id, damaged, secs(60)).await.unwrap();
            assert!(is_unreadable(region.get("k").await));
        }
    }
    assert!(Region::new("rates", provider).put("k", &"text", UPSERT).await.is_applied());
    assert!(is_unreadable(region.get("k").await));
}

#[tokio::test]
async fn a_full_memory_cache_evicts_and_keeps_to_its_limit() {
    let provider = MemoryCache::new(10_000);
    let region = Region::new("pages", provider.clone());
    for page in 0..1000 {
        let key = page.to_string();
        assert!(region.put(&key, &"x".repeat(66), IF_ABSENT).await.is_applied());
        assert_matches!(region.get(&key).await, Lookup::Hit(_));
    }
    assert_eq!(provider.len(), 100, "each entry has 100 bytes");

    let written = region.put("huge", &"x".repeat(10_000), UPSERT).await;
    assert_matches!(written, Written::NotApplied(_));
    assert_eq!(provider.len(), 100, "an entry that can never fit evicts nothing");
}
