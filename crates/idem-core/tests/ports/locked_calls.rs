//! The distributed guard.

use std::{future::pending, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::join_all};
use idem_core::{
    CancellationToken, Error, ErrorCode, Failure, Guard,
    lock::{Locked, LockedCall},
    memory::{MemoryLocks, MemoryStore},
    runtime::Backoff,
};
use idem_testkit::{Fault, FaultyStore, Method};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::{flaky::Trouble, locks::Rig, secs};

impl Rig {
    fn call(&self, amount: u32) -> LockedCall<'_> {
        self.charge.call("acct", "key", &amount).locked(&self.locks).on("account")
    }

    async fn pay(&self, amount: u32) -> Result<Locked<u32>, Error> {
        self.call(amount).run(async |_, _| Ok(amount)).await
    }

    async fn assert_unclaimed(&self) {
        let outcome = self.charge.call("acct", "key", &"other").run(async |a| Ok(a.fence().get()));
        assert_eq!(outcome.await.unwrap().value, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_has_no_lock_and_no_token() {
    let rig = Rig::new();
    let first = rig.call(5).run(async |_, lock| Ok(lock.token().0)).await.unwrap();
    let retry = rig.call(5).run(async |_, _| Ok(0)).await.unwrap();

    assert_eq!(first.lock.map(|tenure| tenure.token.0), Some(first.outcome.value));
    assert_eq!((retry.lock, retry.outcome.value), (None, first.outcome.value));
    rig.assert_released().await;
}

#[tokio::test(start_paused = true)]
async fn a_settled_key_is_answered_while_the_lock_is_busy() {
    let rig = Rig::new();
    rig.pay(5).await.unwrap();
    rig.occupy(secs(3600)).await;
    let started = Instant::now();

    assert!(rig.pay(5).await.unwrap().outcome.is_replay());
    assert_eq!(rig.pay(6).await.unwrap_err().code(), ErrorCode::ResponseMismatch);
    assert!(started.elapsed().is_zero());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn different_operations_on_one_resource_take_turns() {
    let (store, provider) = (MemoryStore::new(), MemoryLocks::new());
    let log = Arc::new(Mutex::new(Vec::new()));
    let tasks = (0..24).map(|n| {
        let (guard, log) = (Guard::new(store.clone()), log.clone());
        let pause = secs(1) / 500;
        let locks = guard.locks(provider.clone()).with_retries(100_000, Backoff::new(pause, pause));
        tokio::spawn(async move {
            let operation = guard.operation(["charge", "refund"][n % 2]);
            let call = operation.call("acct", format!("key-{}", n / 4), &()).locked(&locks);
            let work = |_, lock: idem_core::lock::Lock| async move {
                log.lock().push(lock.token());
                sleep(pause).await;
                assert_eq!(log.lock().last(), Some(&lock.token()), "two holders overlapped");
                Ok(())
            };
            call.on("account").run(work).await.unwrap();
        })
    });
    join_all(tasks).await.into_iter().for_each(Result::unwrap);

    assert_eq!(log.lock().len(), 12, "each of 6 keys runs once for each operation");
    assert!(log.lock().is_sorted_by(|a, b| a < b));
}

#[tokio::test(start_paused = true)]
async fn by_default_only_duplicates_wait_for_one_another() {
    let rig = Rig::new();
    let pay = async |key| {
        let started = Instant::now();
        let call = rig.charge.call("acct", key, &5).locked(&rig.locks);
        let locked = call.run(|_, _| sleep(secs(1)).map(Ok)).await.unwrap();
        (locked.outcome.is_replay(), started.elapsed() > secs(1))
    };
    let ends = tokio::join!(biased; pay("a"), pay("b"), pay("a"));
    assert_eq!((ends.0, ends.1, ends.2.0), ((false, false), (false, false), true));
}

#[tokio::test(start_paused = true)]
async fn failing_to_get_the_lock_leaves_the_key_unclaimed() {
    let rig = Rig::new();
    rig.occupy(secs(3600)).await;

    assert_eq!(rig.pay(5).await.unwrap_err().code(), ErrorCode::LockAcquisitionFailed);
    rig.provider.next(1, Trouble::Down);
    assert_eq!(rig.pay(5).await.unwrap_err().code(), ErrorCode::StoreError);

    assert_eq!(rig.metrics.snapshot().total.errors, 2);
    rig.assert_unclaimed().await;
}

#[tokio::test(start_paused = true)]
async fn an_invalid_call_takes_no_lock() {
    let rig = Rig::new();
    let call = rig.charge.call("acct", "", &5).locked(&rig.locks);
    assert_eq!(call.run(async |_, _| Ok(())).await.unwrap_err().code(), ErrorCode::KeyInvalid);
    assert_eq!(rig.provider.ids(), []);
}

#[tokio::test(start_paused = true)]
async fn cancellation_ends_the_wait_for_the_lock() {
    let (rig, token, started) = (Rig::new(), CancellationToken::new(), Instant::now());
    rig.occupy(secs(3600)).await;
    let call = rig.charge.call("acct", "key", &5).cancel_on(&token).locked(&rig.locks);

    let cancel = sleep(secs(1)).map(|()| token.cancel());
    let (result, ()) = tokio::join!(call.on("account").run(async |_, _| Ok(())), cancel);

    assert_eq!((result.unwrap_err().code(), started.elapsed()), (ErrorCode::Cancelled, secs(1)));
    rig.assert_unclaimed().await;
}

#[tokio::test(start_paused = true)]
async fn the_lock_is_released_after_each_kind_of_failure() {
    for failure in [Failure::Final(402), Failure::not_executed("busy"), "timeout".into()] {
        let rig = Rig::new();
        let result = rig.call(5).run_fallible(async |_, _| Err::<(), _>(failure)).await;
        assert!(result.map_or(true, |locked| locked.outcome.value == Err(402)));
        rig.assert_released().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_releases_the_lock_and_not_the_key() {
    let rig = Rig::new();
    let run = rig.call(5).run::<(), _, _>(async |_, _| panic!("midway"));
    AssertUnwindSafe(run).catch_unwind().await.unwrap_err();

    rig.assert_released().await;
    assert_eq!(rig.pay(5).await.unwrap_err().code(), ErrorCode::OutcomeUnknown);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_releases_the_lock_and_not_the_key() {
    let rig = Rig::new();
    timeout(secs(1), rig.call(5).run::<(), _, _>(|_, _| pending())).await.unwrap_err();

    rig.assert_released().await;
    assert_eq!(rig.pay(5).await.unwrap_err().code(), ErrorCode::OutcomeUnknown);
}

#[tokio::test(start_paused = true)]
async fn work_that_loses_its_lock_is_cancelled_and_still_recorded() {
    let rig = Rig::new();
    let run = rig.call(5).run(async |attempt, _| {
        rig.provider.next(100, Trouble::Down);
        attempt.cancellation().cancelled().await;
        Ok(5)
    });
    let locked = timeout(secs(31), run).await.unwrap().unwrap();
    assert!(locked.lock.unwrap().was_lost && locked.outcome.is_recorded());
}

#[tokio::test(start_paused = true)]
async fn work_does_not_begin_under_a_lock_that_lapsed_during_the_claim() {
    let (rig, store) = (Rig::new(), FaultyStore::new(MemoryStore::new()));
    let guard = Guard::new(store.clone());
    let charge = guard.operation("charge");
    let locks = guard.locks(rig.provider.clone()).with_ttl(secs(1));
    let pay = |key| charge.call("acct", key, &5).locked(&locks).run(async |_, _| Ok(()));
    pay("first").await.unwrap();

    store.inject(Method::Insert, Fault::Stall, 1);
    let outage = async {
        rig.provider.next(100, Trouble::Down);
        sleep(secs(2)).await;
        rig.provider.next(0, Trouble::Down);
        store.heal();
    };
    let (result, ()) = tokio::join!(biased; pay("key"), outage);

    assert_eq!(result.unwrap_err().code(), ErrorCode::NotExecuted);
    assert!(!pay("key").await.unwrap().outcome.is_replay());
}
