//! Renewal, lapses and owners that come back late.

use std::time::Duration;

use idem_core::{
    Ending, ErrorCode, Origin, Payload, Recording, Settings, reconcile::Status,
    store::StoreErrorKind,
};
use idem_testkit::{Fault, Method};

use crate::rig::*;

fn success(value: usize) -> Ending {
    Ending::Succeeded(Payload::encode(&value).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_nobody_renews_lapses_into_unknown() {
    let rig = Rig::new().await;
    let _crashed = rig.claim().await;
    rig.clock.advance(LEASE.saturating_sub(MILLI));
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);
    rig.clock.advance(MILLI);
    assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);
    assert_eq!(rig.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_lease_has_the_length_that_its_owner_chose() {
    let rig = Rig::new().await;
    let settings = Settings::builder().lease(SECOND).build().unwrap();
    let hasty = rig.peer(|guard| guard.settings(settings)).await;
    let _claim = rig.claim().await;
    rig.clock.advance(29 * SECOND);
    assert_eq!(code(hasty.pay().await), ErrorCode::KeyConflict);
}

#[tokio::test(start_paused = true)]
async fn the_calendar_has_no_say_in_a_lease() {
    let rig = Rig::new().await;
    let _claim = rig.claim().await;
    rig.clock.set_system_time(std::time::UNIX_EPOCH + 100_000 * RETENTION);
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);
}

#[tokio::test(start_paused = true)]
async fn a_lease_renews_itself_up_to_its_cap_and_then_the_work_is_told() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.pass(Duration::from_mins(15)).await;
    assert_eq!(rig.store.calls(Method::Replace), 90);
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);
    assert_eq!(rig.unresolved().await.age, Duration::from_mins(15));
    assert!(!work.attempt.cancellation().is_cancelled());

    rig.pass(LEASE).await;
    assert!(work.attempt.cancellation().is_cancelled());
    assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);
    assert_eq!((rig.heard("LeaseLost"), rig.store.calls(Method::Replace)), (1, 90));

    assert!(work.end(Ok(1)).await.unwrap().is_recorded());
    assert_eq!(replayed(rig.pay().await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lease_survives_any_one_faulty_renewal() {
    let unavailable = Fault::Fail(StoreErrorKind::Unavailable);
    for fault in [
        unavailable,
        Fault::LoseReply,
        Fault::Hang,
        Fault::ApplyThenHang,
        Fault::ApplyTwice,
        Fault::HoldBack,
    ] {
        let rig = Rig::new().await;
        let work = rig.start().await;
        rig.store.inject(Method::Replace, fault, 1);
        rig.pass(3 * LEASE).await;
        assert_eq!(rig.unresolved().await.status, Status::Running, "{fault:?}");
        assert!(!work.attempt.cancellation().is_cancelled(), "{fault:?}");

        executed(work.end(Ok(1)).await);
        assert_eq!(rig.store.deliver_held().await.unwrap(), 0);
        assert_eq!(replayed(rig.pay().await), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_ends_during_a_renewal_is_recorded() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.store.inject(Method::Replace, Fault::ApplyThenHang, 1);
    rig.pass(LEASE / 3).await;
    assert_eq!(rig.store.calls(Method::Replace), 1);
    assert!(work.end(Ok(1)).await.unwrap().is_recorded());
}

#[tokio::test(start_paused = true)]
async fn work_is_told_when_an_outage_outlasts_its_lease() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.store.outage(Fault::Hang);
    rig.pass(LEASE.saturating_sub(MILLI)).await;
    assert!(!work.attempt.cancellation().is_cancelled());
    rig.pass(MILLI).await;
    assert!(work.attempt.cancellation().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn work_is_told_after_a_pause_longer_than_its_lease() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.clock.advance(LEASE);
    idle().await;
    assert!(work.attempt.cancellation().is_cancelled());
    assert_eq!(rig.store.calls(Method::Replace), 0);
}

#[tokio::test(start_paused = true)]
async fn a_late_owner_records_its_result_if_nobody_resolved_the_record() {
    let rig = Rig::new().await;
    let late = rig.claim().await;
    rig.clock.advance(2 * RETENTION);
    rig.guard.resolve(&rig.unresolved().await, Ending::Unknown).await.unwrap();

    assert_eq!(late.finish(success(7)).await, Recording::Recorded);
    assert_eq!(replayed(rig.pay().await), 7);
}

#[tokio::test(start_paused = true)]
async fn a_late_owner_is_refused_after_a_resolution_and_keeps_its_value() {
    let rig = Rig::new().await;
    let late = rig.start().await;
    rig.clock.advance(LEASE);
    rig.guard.resolve(&rig.unresolved().await, success(9)).await.unwrap();

    let outcome = late.end(Ok(7)).await.unwrap();
    assert_eq!((outcome.value, outcome.origin), (7, Origin::Executed(Recording::Refused)));
    assert!(!outcome.is_recorded());
    assert_eq!((replayed(rig.pay().await), rig.heard("SaveRefused")), (9, 1));
}

#[tokio::test(start_paused = true)]
async fn no_ending_of_a_late_owner_touches_its_successor() {
    for ending in [success(7), Ending::NotExecuted, Ending::Unknown] {
        let rig = Rig::built(|guard| guard.rerun_unknown("charge")).await;
        let late = rig.claim().await;
        rig.clock.advance(LEASE);
        let successor = rig.start().await;
        let before = rig.bytes().await;

        assert_eq!(late.finish(ending).await, Recording::Refused);
        assert_eq!((rig.bytes().await, successor.attempt.fence().get()), (before, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_owner_does_not_bring_back_a_record_that_was_resolved_and_expired() {
    let rig = Rig::new().await;
    let late = rig.claim().await;
    rig.clock.advance(LEASE);
    rig.guard.resolve(&rig.unresolved().await, success(9)).await.unwrap();
    rig.clock.advance(RETENTION);

    assert_eq!(late.finish(success(7)).await, Recording::Refused);
    assert!(rig.guard.inspect(&rig.id()).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn an_owner_writes_back_a_record_that_the_store_lost() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.lose_record().await;
    rig.pass(LEASE / 3).await;
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);

    rig.lose_record().await;
    assert!(work.end(Ok(1)).await.unwrap().is_recorded());
    assert_eq!(replayed(rig.pay().await), 1);
}

#[tokio::test(start_paused = true)]
async fn an_owner_whose_lost_record_was_claimed_again_is_told_at_its_next_renewal() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.lose_record().await;
    let _other = rig.claim().await;
    rig.pass(LEASE / 3).await;
    assert!(work.attempt.cancellation().is_cancelled());
}

/// Tokio makes every timer pending once a task has used up its budget for one poll.
#[tokio::test]
async fn work_that_is_always_ready_still_renews_its_lease() {
    let store = idem_testkit::FaultyStore::new(idem_core::memory::MemoryStore::new());
    let settings = Settings::builder().lease(3 * SECOND).build().unwrap();
    let guard = idem_core::Guard::builder(store.clone()).settings(settings).build();

    let (operation, began) = (guard.operation("import"), std::time::Instant::now());
    let call = operation.call(SCOPE, KEY, &()).run(async |attempt| {
        // A loaded machine may miss the renewal, but then the work must be told.
        let is_served =
            || store.calls(Method::Replace) > 0 || attempt.cancellation().is_cancelled();
        while !is_served() && began.elapsed() < 10 * SECOND {
            tokio::task::consume_budget().await;
        }
        Ok(is_served())
    });
    assert!(executed(call.await), "the lease lapsed without a renewal or a word to the work");
}

#[tokio::test(start_paused = true)]
async fn a_lease_counts_from_when_its_claim_was_sent() {
    let rig = Rig::new().await;
    rig.store.inject(Method::Insert, Fault::Stall, 1);
    let (work, ()) = tokio::join!(rig.start(), async {
        rig.store.wait_for_calls(Method::Insert, 1).await;
        rig.pass(4 * SECOND).await;
        rig.store.heal();
    });
    rig.store.inject_until_healed(Method::Replace, Fault::Hang);

    rig.pass(25 * SECOND).await;
    assert!(!work.attempt.cancellation().is_cancelled());
    rig.pass(SECOND).await;
    assert!(work.attempt.cancellation().is_cancelled());
}
