//! Draining, and work that outlives its caller.

use futures_util::FutureExt;
use idem_core::store::StoreErrorKind;
use idem_testkit::{Fault, Method};
use tokio::sync::oneshot;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_idle_guard_drains_at_once() {
    let rig = Rig::new().await;
    executed(rig.pay().await);
    assert_eq!(rig.guard.drain(SECOND).now_or_never(), Some(Ok(())));
    assert_eq!(rig.clock.sleepers(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_work_and_then_for_its_deferred_save() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    let mut drain = Box::pin(rig.guard.drain(LEASE));
    assert!(drain.as_mut().now_or_never().is_none());

    rig.store.inject_until_healed(Method::Replace, Fault::Fail(StoreErrorKind::Unavailable));
    executed(work.end(Ok(7)).await);
    assert!(drain.as_mut().now_or_never().is_none());

    rig.store.heal();
    rig.pass(SECOND).await;
    soon(drain).await.unwrap();
    assert_eq!(replayed(rig.pay().await), 7);
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_runs_out_of_time_says_what_is_left() {
    let rig = Rig::new().await;
    let _work = rig.start().await;
    rig.store.inject(Method::Insert, Fault::Hang, 1);
    let _claiming = rig.spawn_pay().await;
    let (drained, ()) = tokio::join!(soon(rig.guard.drain(SECOND)), rig.pass(SECOND));
    assert_eq!(drained.unwrap_err().in_flight, 2);
}

#[tokio::test(start_paused = true)]
async fn detached_work_is_recorded_after_its_caller_leaves() {
    let rig = Rig::new().await;
    let (caller, (end, ending)) = (rig.clone(), oneshot::channel());
    let call = async move { caller.call().run(|_| async { Ok(ending.await?) }).await };
    assert!(rig.guard.detach(call).now_or_never().is_none());
    rig.pass(2 * LEASE).await;
    assert_eq!(rig.unresolved().await.status, idem_core::reconcile::Status::Running);

    end.send(7).unwrap();
    soon(rig.guard.drain(SECOND)).await.unwrap();
    assert_eq!(replayed(rig.pay().await), 7);
}

#[tokio::test(start_paused = true)]
async fn detached_work_gives_its_result_to_a_caller_that_stays() {
    let rig = Rig::new().await;
    let caller = rig.clone();
    assert_eq!(executed(rig.guard.detach(async move { caller.pay().await }).await), 1);
}

#[test]
fn a_claim_that_outlives_its_runtime_is_dropped_without_freeing_its_key() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let rig = runtime().block_on(Rig::new());
    let claim = runtime().block_on(rig.claim());
    drop(claim);

    assert_eq!(rig.guard.in_flight(), 0);
    assert_eq!(code(runtime().block_on(rig.pay())), idem_core::ErrorCode::KeyConflict);
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_a_detached_call_that_has_yet_to_claim() {
    let rig = Rig::new().await;
    let caller = rig.clone();
    drop(rig.guard.detach(async move { caller.pay().await }));
    soon(rig.guard.drain(SECOND)).await.unwrap();
    assert_eq!(rig.runs(), 1, "its work would begin after the drain");
}
