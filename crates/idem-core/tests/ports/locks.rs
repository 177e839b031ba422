//! A lock's life: the wait, renewals, loss and release.

use std::{assert_matches, future::pending, time::Duration};

use futures_util::future::try_join_all;
use idem_core::{
    Error, ErrorCode, Guard, Operation, Settings,
    lock::{LockProvider, Locks, Owner},
    memory::{MemoryLocks, MemoryStore},
    metrics::Metrics,
    runtime::Backoff,
    store::Namespace,
};
use idem_testkit::FakeClock;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    flaky::{Flaky, Trouble},
    secret, secs,
};

pub(crate) struct Rig {
    pub(crate) guard: Guard,
    pub(crate) charge: Operation,
    pub(crate) locks: Locks,
    pub(crate) provider: Flaky<MemoryLocks>,
    pub(crate) metrics: Metrics,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let (provider, metrics) = (Flaky::new(MemoryLocks::new()), Metrics::new());
        let guard = Guard::builder(MemoryStore::new()).observer(metrics.clone()).build();
        let (charge, locks) = (guard.operation("charge"), guard.locks(provider.clone()));
        Self { guard, charge, locks, provider, metrics }
    }

    /// Gives the lock on `account` to someone else, if it is free.
    pub(crate) async fn occupy(&self, ttl: Duration) -> bool {
        let id = self.locks.resource_id("account");
        self.provider.inner.acquire(&id, Owner(7), ttl).await.unwrap().is_some()
    }

    /// Asserts that the lock on `account` is free once background work has ended.
    pub(crate) async fn assert_released(&self) {
        self.guard.drain(secs(10)).await.unwrap();
        assert!(self.occupy(secs(1)).await, "the lock should be free");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lock_renews_itself_and_is_released_after_its_work() {
    let rig = Rig::new();
    let work = async |lock: idem_core::lock::Lock| {
        sleep(secs(600)).await;
        assert!(lock.is_held() && !lock.lost().is_cancelled() && !rig.occupy(secs(1)).await);
        lock
    };
    let (lock, tenure) = rig.locks.hold("account", work).await.unwrap();

    assert!(!tenure.was_lost && !lock.is_held() && lock.lost().is_cancelled());
    rig.assert_released().await;
}

#[tokio::test(start_paused = true)]
async fn renewals_stop_at_the_cap_and_the_holder_is_told() {
    let rig = Rig::new();
    let settings = Settings::builder().lease(secs(30)).renew_for(secs(60)).build().unwrap();
    let (locks, started) = (rig.locks.clone().with_settings(settings), Instant::now());

    let ((), first) = locks.hold("account", async |l| l.lost().cancelled().await).await.unwrap();
    let ((), second) = locks.hold("account", async |_| ()).await.unwrap();

    assert_eq!(started.elapsed(), secs(90));
    assert!(first.was_lost && second.token > first.token);
    assert_eq!(rig.metrics.snapshot().total.lost_locks, 1);
}

#[tokio::test(start_paused = true)]
async fn a_lock_outlives_failed_renewals_and_is_lost_to_an_outage() {
    for trouble in [Trouble::Down, Trouble::Hang, Trouble::LoseReply] {
        for (failures, is_lost) in [(1, false), (100, true)] {
            let rig = Rig::new();
            let held = rig.locks.hold("account", async |lock| {
                rig.provider.next(failures, trouble);
                timeout(secs(31), lock.lost().cancelled()).await.is_ok()
            });
            let (was_told, tenure) = held.await.unwrap();
            assert_eq!((was_told, tenure.was_lost), (is_lost, is_lost));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lock_that_the_provider_forgot_is_lost_and_its_successor_keeps_it() {
    for work_time in [secs(0), secs(11)] {
        let rig = Rig::new();
        let held = rig.locks.hold("account", async |lock| {
            let id = rig.locks.resource_id("account");
            rig.provider.inner.release(&id, lock.owner()).await.unwrap();
            assert!(rig.occupy(secs(3600)).await);
            sleep(work_time).await;
            lock.is_held()
        });
        let (seemed_held, tenure) = held.await.unwrap();

        assert!(tenure.was_lost);
        assert_eq!(seemed_held, work_time.is_zero());
        assert!(rig.locks.hold("account", async |_| ()).await.is_err());
    }
}

#[tokio::test]
async fn a_holder_knows_of_a_lapse_straight_after_a_pause() {
    let clock = FakeClock::new();
    let guard = Guard::builder_on(MemoryStore::new(), clock.clone()).build();
    let locks = guard.locks(MemoryLocks::on(clock.clone())).with_ttl(secs(5));
    let held = locks.hold("account", async |lock| {
        clock.advance(secs(5));
        (lock.is_held(), lock.lost().is_cancelled())
    });
    let (seen, tenure) = held.await.unwrap();
    assert_eq!((seen, tenure.was_lost), ((false, true), true));
}

#[tokio::test(start_paused = true)]
async fn a_busy_lock_is_tried_a_set_number_of_times_with_growing_pauses() {
    let rig = Rig::new();
    rig.occupy(secs(3600)).await;
    let locks = rig.locks.clone().with_retries(4, Backoff::new(secs(1), secs(4)));

    let mut waits = Vec::new();
    for _ in 0..5 {
        let error = locks.hold("account", async |_| ()).await.unwrap_err();
        assert_eq!(error.code(), ErrorCode::LockAcquisitionFailed);
        let Error::LockUnavailable { attempts: 5, waited, .. } = error else { panic!("{error}") };
        assert!((5_500..=11_010).contains(&waited.as_millis()), "1 + 2 + 4 + 4 s, less jitter");
        waits.push(waited);
    }

    assert!(waits.iter().any(|wait| *wait != waits[0]), "the pauses should vary");
    let counts = rig.metrics.snapshot().total;
    assert_eq!((counts.lock_retries, counts.lock_failures, rig.provider.ids().len()), (20, 5, 25));
}

#[tokio::test(start_paused = true)]
async fn a_release_hands_the_lock_to_one_waiter_without_a_pause() {
    let (rig, started) = (Rig::new(), Instant::now());
    let locks = rig.locks.clone().with_retries(1, Backoff::new(secs(3600), secs(3600)));

    try_join_all((0..20).map(|_| locks.hold("account", |_| sleep(secs(1))))).await.unwrap();

    assert_eq!(started.elapsed(), secs(20));
    assert_eq!(rig.provider.ids().len(), 20 + 19 + 20, "first tries, second tries and releases");
}

#[tokio::test(start_paused = true)]
async fn waiters_past_the_limit_are_refused_at_once() {
    let rig = Rig::new();
    rig.occupy(secs(1)).await;
    let locks = rig.locks.with_settings(Settings::builder().max_waiters(1).build().unwrap());
    let hold = || locks.hold("account", async |_| ());

    let (first, second) = tokio::join!(biased; hold(), hold());

    assert!(first.is_ok());
    assert_matches!(second, Err(Error::LockUnavailable { attempts: 1, .. }));
}

#[tokio::test(start_paused = true)]
async fn a_failed_acquire_runs_nothing_and_strands_no_lock() {
    for trouble in [Trouble::Down, Trouble::Hang, Trouble::LoseReply] {
        let rig = Rig::new();
        rig.provider.next(1, trouble);
        let held = rig.locks.hold("account", async |_| panic!("the work ran")).await;
        assert_eq!(held.unwrap_err().code(), ErrorCode::StoreError);
        rig.assert_released().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_acquire_that_is_sent_twice_gets_the_lock() {
    let rig = Rig::new();
    rig.provider.next(1, Trouble::SendTwice);
    rig.locks.hold("account", async |_| ()).await.unwrap();
    assert_eq!(rig.metrics.snapshot().total.lock_retries, 0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_release_is_tried_again_in_the_background() {
    let rig = Rig::new();
    rig.locks.hold("account", async |_| rig.provider.next(3, Trouble::Down)).await.unwrap();
    rig.assert_released().await;
}

#[tokio::test(start_paused = true)]
async fn dropped_work_releases_its_lock() {
    let rig = Rig::new();
    timeout(secs(45), rig.locks.hold("account", |_| pending::<()>())).await.unwrap_err();
    rig.assert_released().await;
}

#[tokio::test]
async fn a_guard_with_another_secret_takes_no_lock() {
    let (store, provider) = (MemoryStore::new(), MemoryLocks::new());
    Guard::new(store.clone()).locks(provider.clone()).hold("account", async |_| ()).await.unwrap();

    let locks = Guard::builder(store).secret(secret()).build().locks(provider);
    let error = locks.hold("account", async |_| ()).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::SecretMismatch);
}

/// Two releases that disagree on these would not exclude one another.
#[tokio::test]
async fn the_digests_of_locks_are_pinned() {
    let store = || MemoryStore::builder().namespace(Namespace::new("shop").unwrap()).build();
    let provider = Flaky::new(MemoryLocks::new());
    let (plain, keyed) = (Guard::new(store()), Guard::builder(store()).secret(secret()).build());
    for guard in [&plain, &keyed] {
        guard.locks(provider.clone()).hold("account", async |_| ()).await.unwrap();
    }
    let (charge, locks) = (plain.operation("charge"), plain.locks(provider.clone()));
    charge.call("acct", "key", &1).locked(&locks).run(async |_, _| Ok(())).await.unwrap();

    let ids: Vec<_> = provider.ids().iter().step_by(2).map(ToString::to_string).collect();
    assert_eq!(
        ids,
        [
            "ec213968ac43a999ac1009e0523a40fa5c9fc70392a3b256293aa866d8580c27",
            "fde2515f755d720730e6bde2ccc61f72f7d9fbaa86db19af63989d5fc4300046",
            "fa5004e5f1d0565b351ab7d0bb44c046768bdca2dec2d3a9b47e75afa5cace2d"
        ]
    );
}
