//! The checks for a [`LockProvider`].
//!
//! [`lock_conformance!`](crate::lock_conformance) runs them all. They expect a healthy server,
//! and can't see what a restart or a failover does to locks and tokens: test that yourself.
//!
//! The [parent module](super) has examples.
#![allow(clippy::missing_panics_doc, reason = "to panic on a fault is what each check is for")]

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use idem_core::{
    RecordId,
    lock::{FencingToken, LockProvider, Owner},
    store::{Lifetime, Namespace},
};
use parking_lot::Mutex;

use super::{
    SLACK,
    factory::Factory,
    fresh_id, race,
    timing::{BRIEF, HOUR, WAITS, drop_after, outlive, watch_end},
};

/// Where the checks get their providers.
#[derive(Debug)]
pub struct Backend(Factory<Arc<dyn LockProvider>>);

impl Backend {
    /// Providers come from `factory`. If they can share a server, have them share it.
    pub fn new<P: LockProvider>(factory: impl AsyncFn(Namespace) -> P + 'static) -> Self {
        Self(Factory::new(factory, |provider| Arc::new(provider)))
    }

    async fn lock(&self) -> Lock {
        Lock { provider: self.0.fresh().await, id: fresh_id() }
    }
}

/// One lock, on a provider whose errors fail the check.
#[derive(Clone)]
struct Lock {
    provider: Arc<dyn LockProvider>,
    id: RecordId,
}

impl Lock {
    fn at(&self, id: RecordId) -> Self {
        Self { id, ..self.clone() }
    }

    async fn acquire(&self, owner: Owner, ttl: Duration) -> Option<FencingToken> {
        self.provider.acquire(&self.id, owner, ttl).await.expect("acquire failed")
    }

    async fn renew(&self, owner: Owner, ttl: Duration) -> bool {
        self.provider.renew(&self.id, owner, ttl).await.expect("renew failed")
    }

    async fn release(&self, owner: Owner) -> bool {
        self.provider.release(&self.id, owner).await.expect("release failed")
    }

    /// Gives a free lock to a new owner.
    async fn take(&self, ttl: Duration) -> (Owner, FencingToken) {
        let owner = stranger();
        (owner, self.acquire(owner, ttl).await.expect("a free lock should be granted"))
    }

    async fn assert_held(&self, reason: &str) {
        assert_eq!(self.acquire(stranger(), HOUR).await, None, "the lock should be held {reason}");
    }

    async fn watch_lapse(&self, ttl: Duration, sent: Instant) {
        watch_end(ttl, sent, async || self.acquire(stranger(), HOUR).await.is_some()).await;
    }
}

fn stranger() -> Owner {
    Owner(rand::random())
}

/// A lock is held from its grant to its release.
pub async fn a_lock_is_held_until_released(backend: &Backend) {
    let lock = backend.lock().await;
    assert!(!lock.release(stranger()).await, "a free lock can't be released");
    assert!(!lock.renew(stranger(), HOUR).await, "a free lock can't be renewed");
    let (owner, _) = lock.take(Lifetime::MAX).await;
    lock.assert_held("after its grant").await;
    assert!(lock.renew(owner, Lifetime::MAX).await, "the owner should renew");
    assert!(lock.release(owner).await, "the owner should release");
    assert!(!lock.release(owner).await, "a second release finds nothing");
    assert!(!lock.renew(owner, HOUR).await, "a released lock can't be renewed");
    lock.take(HOUR).await;
}

/// An owner that is one bit off can neither take, renew nor release.
pub async fn only_the_owner_touches_a_lock(backend: &Backend) {
    let lock = backend.lock().await;
    let (owner, _) = lock.take(HOUR).await;
    for other in (0..128).map(|bit| Owner(owner.0 ^ (1 << bit))) {
        assert_eq!(lock.acquire(other, BRIEF).await, None, "another owner took the lock");
        assert!(!lock.renew(other, BRIEF).await, "another owner renewed the lock");
        assert!(!lock.release(other).await, "another owner released the lock");
    }
    outlive(BRIEF).await;
    assert!(lock.release(owner).await, "other owners' calls should change nothing");
}

/// An acquire that is sent twice gets one token, and adds no time.
pub async fn a_repeated_acquire_finds_its_first_copy(backend: &Backend) {
    let lock = backend.lock().await;
    let (owner, token) = lock.take(HOUR).await;
    assert!(lock.renew(owner, HOUR).await, "the owner should renew");
    let repeated = lock.acquire(owner, BRIEF).await;
    assert_eq!(repeated, Some(token), "a repeated acquire should get the first token");
    outlive(BRIEF).await;
    lock.assert_held("for as long as it was first told").await;
}

/// Ids that are one bit apart, and namespaces, have locks of their own.
pub async fn locks_are_apart(backend: &Backend) {
    let lock = backend.lock().await;
    lock.take(HOUR).await;
    for byte in 0..32 {
        let mut id = *lock.id.as_bytes();
        id[byte] ^= 0x20;
        lock.at(RecordId::from_bytes(id)).take(HOUR).await;
    }
    backend.lock().await.at(lock.id).take(HOUR).await;
}

/// A lock lasts as long as it was told to, and losing tries add nothing.
pub async fn a_lock_lasts_for_its_ttl(backend: &Backend) {
    // The shortest, one that isn't whole milliseconds, and one that isn't whole seconds.
    for ttl in [1_000, 1_500, 1_400_000].map(Duration::from_micros) {
        let (lock, sent) = (backend.lock().await, Instant::now());
        lock.take(ttl).await;
        lock.watch_lapse(ttl, sent).await;
    }
}

/// A renewal counts from its own time, whether that makes the lock shorter or longer.
pub async fn a_renewal_sets_the_ttl(backend: &Backend) {
    let lock = backend.lock().await;
    let (owner, _) = lock.take(HOUR).await;
    let sent = Instant::now();
    assert!(lock.renew(owner, BRIEF * 3).await, "the owner should renew");
    lock.watch_lapse(BRIEF * 3, sent).await;

    // A slow machine may let the lock lapse first. Then try with more time.
    let (lock, mut ttl) = (lock.at(fresh_id()), BRIEF * 2);
    loop {
        let sent = Instant::now();
        if lock.renew(lock.take(ttl).await.0, HOUR).await {
            break;
        }
        assert!(sent.elapsed() + SLACK >= ttl, "the owner should renew");
        ttl *= 2;
    }
    outlive(ttl).await;
    lock.assert_held("after its renewal").await;
}

/// An owner whose lock lapsed can't get it back, or disturb the next holder.
pub async fn a_lapsed_lock_is_never_revived(backend: &Backend) {
    let lock = backend.lock().await;
    let (late, _) = lock.take(BRIEF).await;
    outlive(BRIEF).await;
    assert!(!lock.renew(late, HOUR).await, "a lapsed lock was revived");
    assert!(!lock.release(late).await, "a lapsed lock was still there to release");

    lock.take(HOUR).await;
    assert!(!lock.renew(late, BRIEF).await, "a late owner renewed its successor's lock");
    assert!(!lock.release(late).await, "a late owner released its successor's lock");
    lock.assert_held("by the successor").await;
}

/// Each holder's token is above the last, after a release and after a lapse.
pub async fn tokens_rise_across_holders_and_expiry(backend: &Backend) {
    let lock = backend.lock().await;
    let mut tokens = Vec::new();
    for turn in 0..200 {
        let lapses = turn % 50 == 25;
        let (owner, token) = lock.take(if lapses { BRIEF } else { HOUR }).await;
        tokens.push(token);
        if lapses {
            outlive(BRIEF).await;
        } else {
            lock.release(owner).await;
        }
    }
    assert_rising(&tokens);
}

/// Of many who try at once, one gets the lock.
pub async fn racing_acquires_have_one_winner(backend: &Backend) {
    let first = backend.lock().await;
    for round in 0..40 {
        let racers = vec![first.at(fresh_id()); 12].into_iter();
        let racers = racers.map(|lock| async move { lock.acquire(stranger(), HOUR).await });
        let winners = race(round, racers).await.into_iter().flatten().count();
        assert_eq!(winners, 1, "exactly one racing acquire should win");
    }
}

/// Holders that come and go never overlap, and their tokens are in their order.
pub async fn holders_take_turns_in_token_order(backend: &Backend) {
    let lock = backend.lock().await;
    for round in 0..4 {
        let log = Arc::new(Mutex::new(Vec::new()));
        let racers = vec![(lock.clone(), log.clone()); 6].into_iter();
        let racers = racers.map(|(lock, log)| async move {
            for owner in [(); 30].map(|()| stranger()) {
                let Some(token) = lock.acquire(owner, HOUR).await else { continue };
                log.lock().push(token);
                tokio::task::yield_now().await;
                assert_eq!(log.lock().last(), Some(&token), "two holders overlapped");
                assert!(lock.release(owner).await, "the owner should release");
            }
        });
        race(round, racers).await;
        assert_rising(&log.lock());
    }
}

/// A dropped acquire leaves no lock without an end, and its reply reaches nobody else.
pub async fn a_dropped_acquire_strands_no_lock(backend: &Backend) {
    let first = backend.lock().await;
    let held = first.at(fresh_id());
    held.take(HOUR).await;
    let locks = [(); WAITS].map(|()| first.at(fresh_id()));
    for (waits, lock) in (1..).zip(&locks) {
        drop_after(waits, lock.provider.acquire(&lock.id, stranger(), BRIEF)).await;
        held.assert_held("after another lock's call was dropped").await;
    }
    // A dropped call may still be on its way, so only the suite's patience bounds this.
    for lock in &locks {
        while lock.acquire(stranger(), HOUR).await.is_none() {
            outlive(BRIEF).await;
        }
    }
}

#[track_caller]
fn assert_rising(tokens: &[FencingToken]) {
    assert!(!tokens.is_empty(), "a free lock should be granted");
    assert!(tokens.is_sorted_by(|a, b| a < b), "tokens should rise: {tokens:?}");
}

/// Makes a module with one test for each [lock check](crate::conformance::lock).
///
/// It takes what [`store_conformance!`](crate::store_conformance) does, with a factory of providers.
///
/// ```test_harness,no_run
/// idem_testkit::lock_conformance!(conformance, async |_| idem_core::memory::MemoryLocks::new());
/// ```
#[macro_export]
macro_rules! lock_conformance {
    ($(#[$attribute:meta])* $module:ident, $factory:expr $(,)?) => {
        $crate::__conformance_tests!(lock, [$(#[$attribute])*], $module, $factory, [
            a_lock_is_held_until_released,
            only_the_owner_touches_a_lock,
            a_repeated_acquire_finds_its_first_copy,
            locks_are_apart,
            a_lock_lasts_for_its_ttl,
            a_renewal_sets_the_ttl,
            a_lapsed_lock_is_never_revived,
            tokens_rise_across_holders_and_expiry,
            racing_acquires_have_one_winner,
            holders_take_turns_in_token_order,
            a_dropped_acquire_strands_no_lock,
        ]);
    };
}
