//! The checks for a [`CacheProvider`].
//!
//! [`cache_conformance!`](crate::cache_conformance) runs them all. They expect a healthy server
//! with 16 MiB to spare, so that it evicts nothing. That an outage is an error, and not an absent
//! entry, you must test yourself.
//!
//! The [parent module](super) has examples.
#![allow(clippy::missing_panics_doc, reason = "to panic on a fault is what each check is for")]

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use idem_core::{
    Bytes, RecordId,
    cache::CacheProvider,
    store::{Lifetime, Namespace},
};

use super::{
    factory::Factory,
    fresh_id, race,
    timing::{BRIEF, HOUR, WAITS, drop_after, outlive, watch_end},
};

/// Where the checks get their providers.
#[derive(Debug)]
pub struct Backend(Factory<Arc<dyn CacheProvider>>);

impl Backend {
    /// Providers come from `factory`. If they can share a server, have them share it.
    pub fn new<P: CacheProvider>(factory: impl AsyncFn(Namespace) -> P + 'static) -> Self {
        Self(Factory::new(factory, |provider| Arc::new(provider)))
    }

    async fn slot(&self) -> Slot {
        Slot { provider: self.0.fresh().await, id: fresh_id() }
    }
}

/// One id, on a provider whose errors fail the check.
#[derive(Clone)]
struct Slot {
    provider: Arc<dyn CacheProvider>,
    id: RecordId,
}

impl Slot {
    fn at(&self, id: RecordId) -> Self {
        Self { id, ..self.clone() }
    }

    async fn get(&self) -> Option<Bytes> {
        self.provider.get(&self.id).await.expect("get failed")
    }

    async fn upsert(&self, bytes: &[u8], ttl: Duration) {
        self.provider.upsert(&self.id, bytes, ttl).await.expect("upsert failed");
    }

    async fn insert(&self, bytes: &[u8], ttl: Duration) -> Option<Bytes> {
        self.provider.insert(&self.id, bytes, ttl).await.expect("insert failed")
    }

    async fn remove(&self) -> bool {
        self.provider.remove(&self.id).await.expect("remove failed")
    }

    async fn assert_holds(&self, bytes: &[u8], reason: &str) {
        assert!(self.get().await.as_deref() == Some(bytes), "get should return {reason}");
    }
}

/// An upsert writes over what is there, and a remove takes it away.
pub async fn an_entry_lasts_from_upsert_to_remove(backend: &Backend) {
    let slot = backend.slot().await;
    assert_eq!(slot.get().await, None, "an unknown id should be absent");
    assert!(!slot.remove().await, "an unknown id has nothing to remove");
    slot.upsert(b"the first value", HOUR).await;
    slot.upsert(b"second", Lifetime::MAX).await;
    slot.assert_holds(b"second", "the latest upsert").await;
    assert!(slot.remove().await, "a remove should find the entry");
    assert_eq!(slot.get().await, None, "a removed entry should be absent");
}

/// A losing insert returns the entry, and changes neither it nor its time.
pub async fn an_insert_never_overwrites(backend: &Backend) {
    let slot = backend.slot().await;
    assert_eq!(slot.insert(b"first", Lifetime::MAX).await, None, "an insert under a free id");
    let found = slot.insert(b"second", BRIEF).await;
    assert_eq!(found.as_deref(), Some(&b"first"[..]), "a second insert should lose");
    outlive(BRIEF).await;
    slot.assert_holds(b"first", "the first insert").await;
}

/// Empty, binary and 2 MiB values come back as they were written.
pub async fn values_come_back_intact(backend: &Backend) {
    let first = backend.slot().await;
    let mut large = vec![0; 2 << 20];
    rand::fill(&mut large[..]);
    for bytes in [Vec::new(), (0..=255).collect(), large] {
        let slot = first.at(fresh_id());
        slot.upsert(&bytes, HOUR).await;
        slot.assert_holds(&bytes, "every byte").await;
        let found = slot.insert(b"other", HOUR).await;
        assert!(found.as_deref() == Some(&bytes), "a losing insert should return every byte");
    }
}

/// Ids that are one bit apart, and namespaces, have entries of their own.
pub async fn entries_are_apart(backend: &Backend) {
    let slot = backend.slot().await;
    slot.upsert(b"ours", HOUR).await;
    let mut others = vec![backend.slot().await.at(slot.id)];
    for byte in 0..32 {
        let mut id = *slot.id.as_bytes();
        id[byte] ^= 0x20;
        others.push(slot.at(RecordId::from_bytes(id)));
    }
    for other in others {
        assert_eq!(other.insert(b"theirs", HOUR).await, None, "an insert under a free id");
        other.remove().await;
    }
    slot.assert_holds(b"ours", "what others could not touch").await;
}

/// An entry lives as long as its latest write said, and reading it adds nothing.
pub async fn an_entry_lives_for_its_ttl(backend: &Backend) {
    let slot = backend.slot().await;
    let is_gone = async || slot.get().await.is_none();
    // The shortest, one that isn't whole milliseconds, and one that isn't whole seconds.
    for ttl in [1_000, 1_500, 400_000].map(Duration::from_micros) {
        let sent = Instant::now();
        slot.insert(b"inserted", ttl).await;
        watch_end(ttl, sent, is_gone).await;

        slot.upsert(b"lasting", HOUR).await;
        let sent = Instant::now();
        slot.upsert(b"shortened", ttl).await;
        watch_end(ttl, sent, is_gone).await;
    }
    slot.upsert(b"brief", BRIEF).await;
    slot.upsert(b"extended", HOUR).await;
    outlive(BRIEF).await;
    slot.assert_holds(b"extended", "an entry whose time was extended").await;
}

/// An insert and a remove take an expired entry for absent.
pub async fn an_expired_entry_is_absent(backend: &Backend) {
    let inserted = backend.slot().await;
    let removed = inserted.at(fresh_id());
    inserted.upsert(b"old", BRIEF).await;
    removed.upsert(b"old", BRIEF).await;
    outlive(BRIEF).await;
    assert_eq!(inserted.insert(b"new", HOUR).await, None, "an insert after expiry");
    assert!(!removed.remove().await, "a remove after expiry should find nothing");
}

/// Of many inserts at once one applies, and the others see it.
pub async fn racing_inserts_have_one_winner(backend: &Backend) {
    let first = backend.slot().await;
    for round in 0..40 {
        let slot = first.at(fresh_id());
        let racers = (0u8..).zip(vec![slot.clone(); 12]);
        let racers = racers.map(|(racer, slot)| async move { slot.insert(&[racer], HOUR).await });
        let seen: Vec<_> = race(round, racers).await.into_iter().flatten().collect();
        assert_eq!(seen.len(), 11, "all racing inserts but one should lose");
        let winner = slot.get().await.expect("the winner should be there");
        assert!(seen.iter().all(|bytes| *bytes == winner), "losers should see the winner");
    }
}

/// The reply to a dropped call never reaches the next caller.
pub async fn a_dropped_call_leaves_the_cache_usable(backend: &Backend) {
    let slot = backend.slot().await;
    slot.upsert(b"ours", HOUR).await;
    let (provider, other) = (&slot.provider, &fresh_id());
    for waits in 1..=WAITS {
        drop_after(waits, provider.upsert(other, b"theirs", HOUR)).await;
        slot.assert_holds(b"ours", "its own reply").await;
        drop_after(waits, provider.get(other)).await;
        slot.assert_holds(b"ours", "its own reply").await;
    }
}

/// Makes a module with one test for each [cache check](crate::conformance::cache).
///
/// It takes what [`store_conformance!`](crate::store_conformance) does, with a factory of providers.
///
/// ```test_harness,no_run
/// use idem_core::memory::MemoryCache;
///
/// idem_testkit::cache_conformance!(conformance, async |_| MemoryCache::new(16 << 20));
/// ```
#[macro_export]
macro_rules! cache_conformance {
    ($(#[$attribute:meta])* $module:ident, $factory:expr $(,)?) => {
        $crate::__conformance_tests!(cache, [$(#[$attribute])*], $module, $factory, [
            an_entry_lasts_from_upsert_to_remove,
            an_insert_never_overwrites,
            values_come_back_intact,
            entries_are_apart,
            an_entry_lives_for_its_ttl,
            an_expired_entry_is_absent,
            racing_inserts_have_one_winner,
            a_dropped_call_leaves_the_cache_usable,
        ]);
    };
}
