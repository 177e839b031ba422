//! Claims and saves on a store that fails, hangs, repeats and delays.

use std::assert_matches;

use idem_core::{
    Ending, Error, ErrorCode, Failure, Origin, Recording, reconcile::Snapshot,
    store::StoreErrorKind,
};
use idem_testkit::{Fault, Method};

use crate::rig::*;

const DOWN: Fault = Fault::Fail(StoreErrorKind::Unavailable);

#[tokio::test(start_paused = true)]
async fn with_the_store_down_nothing_runs_and_nothing_needs_withdrawing() {
    for kind in [StoreErrorKind::Unavailable, StoreErrorKind::Full, StoreErrorKind::Misconfigured] {
        let rig = Rig::new().await;
        rig.store.outage(Fault::Fail(kind));
        let error = rig.pay().await.unwrap_err();
        assert_matches!(&error, Error::Store(error) if error.kind() == kind);
        assert_eq!((error.code(), error.retry_after()), (ErrorCode::StoreError, Some(SECOND)));
        assert_eq!((rig.runs(), rig.guard.in_flight()), (0, 0));

        rig.store.heal();
        assert_eq!(executed(rig.pay().await), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_call_ends_at_its_deadline() {
    let rig = Rig::new().await;
    rig.store.inject(Method::Insert, Fault::Hang, 1);
    let call = rig.spawn_pay().await;
    rig.pass(STORE_TIMEOUT.saturating_sub(MILLI)).await;
    assert!(!call.is_finished());
    rig.pass(MILLI).await;
    let answer = join(call).await;
    assert_matches!(answer, Err(Error::Store(error)) if error.kind() == StoreErrorKind::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn a_claim_without_a_reply_starts_no_work_and_strands_no_key() {
    for fault in [Fault::LoseReply, Fault::Hang, Fault::ApplyThenHang, Fault::HoldBack] {
        for is_takeover in [false, true] {
            let rig = Rig::new().await;
            if is_takeover {
                rig.claim().await.finish(Ending::NotExecuted).await;
            }
            rig.store.inject(if is_takeover { Method::Replace } else { Method::Insert }, fault, 1);
            let call = rig.spawn_pay().await;
            rig.pass(STORE_TIMEOUT).await;
            assert_eq!(code(join(call).await), ErrorCode::StoreError, "{fault:?}");
            assert_eq!((rig.runs(), rig.guard.in_flight()), (0, 0), "{fault:?}");

            assert_eq!(rig.store.deliver_held().await.unwrap(), 0, "it landed once withdrawn");
            assert_eq!(executed(rig.pay().await), 1, "{fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_delayed_claim_that_beats_its_withdrawal_is_still_withdrawn() {
    let rig = Rig::new().await;
    rig.store.inject(Method::Insert, Fault::HoldBack, 1);
    rig.store.outage(DOWN);
    assert_eq!(code(rig.pay().await), ErrorCode::StoreError);
    assert_eq!(rig.store.deliver_held().await.unwrap(), 1);
    rig.pass(2 * LEASE).await;

    rig.store.heal();
    rig.pass(2 * SECOND).await;
    assert_eq!(executed(rig.pay().await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_while_it_claims_is_withdrawn() {
    let rig = Rig::new().await;
    rig.store.inject(Method::Insert, Fault::ApplyThenHang, 1);
    rig.spawn_pay().await.abort();
    idle().await;
    assert_matches!(rig.guard.inspect(&rig.id()).await, Ok(Some(Snapshot::Released(_))));
    assert_eq!(executed(rig.pay().await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_withdrawal_never_frees_the_key_of_another_attempt() {
    let rig = Rig::new().await;
    let withdraw = async || {
        let before = rig.bytes().await;
        rig.store.inject(Method::Insert, Fault::LoseReply, 1);
        assert_eq!(code(rig.pay().await), ErrorCode::StoreError);
        idle().await;
        assert_eq!(rig.bytes().await, before);
    };
    let work = rig.start().await;
    withdraw().await;
    _ = work.end(Err("timed out".into())).await;
    withdraw().await;
    let result = idem_core::Payload::encode(&1).unwrap();
    rig.guard.resolve(&rig.unresolved().await, Ending::Succeeded(result)).await.unwrap();
    withdraw().await;
    assert_eq!(rig.guard.in_flight(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_finds_its_own_copy_has_won() {
    let rig = Rig::new().await;
    rig.store.outage(Fault::ApplyTwice);
    _ = rig.start().await.end(Err(Failure::not_executed("busy"))).await;
    assert_eq!(rig.pay().await.unwrap().origin, Origin::Executed(Recording::Recorded));
    assert_eq!(replayed(rig.pay().await), 2);
}

#[tokio::test(start_paused = true)]
async fn a_save_that_fails_once_is_recorded_before_the_caller_hears() {
    for fault in [DOWN, Fault::LoseReply, Fault::HoldBack] {
        let rig = Rig::new().await;
        rig.store.inject(Method::Replace, fault, 1);
        assert!(rig.pay().await.unwrap().is_recorded(), "{fault:?}");
        assert_eq!(replayed(rig.pay().await), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deferred_save_gives_the_caller_its_value_and_lands_later() {
    for fault in [DOWN, Fault::Hang] {
        let rig = Rig::new().await;
        rig.store.inject_until_healed(Method::Replace, fault);
        let call = rig.spawn_pay().await;
        rig.pass(STORE_TIMEOUT).await;
        let outcome = join(call).await.unwrap();
        assert_eq!((outcome.value, outcome.origin), (1, Origin::Executed(Recording::Pending)));
        assert!(!outcome.is_recorded());

        assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);
        rig.pass(LEASE).await;
        assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);

        rig.store.heal();
        rig.pass(2 * STORE_TIMEOUT).await;
        assert_eq!((replayed(rig.pay().await), rig.guard.in_flight()), (1, 0));
        assert_eq!((rig.heard("SaveDeferred"), rig.heard("SaveSettled")), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deferred_save_backs_off_and_gives_up_after_the_retention() {
    let rig = Rig::new().await;
    rig.store.inject_until_healed(Method::Replace, DOWN);
    executed(rig.pay().await);
    rig.pass(60 * SECOND).await;
    assert!((30..80).contains(&rig.store.calls(Method::Replace)));

    rig.clock.advance(RETENTION);
    idle().await;
    assert_eq!(rig.guard.in_flight(), 0);
    assert!(rig.events().last().unwrap().ends_with("recorded: false }"));
    assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_while_it_saves_is_still_recorded() {
    let rig = Rig::new().await;
    rig.store.inject(Method::Replace, Fault::Hang, 1);
    rig.spawn_pay().await.abort();
    idle().await;
    assert_eq!(replayed(rig.pay().await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_release_whose_reply_was_lost_does_not_free_the_next_attempt() {
    let rig = Rig::new().await;
    let first = rig.start().await;
    rig.store.inject(Method::Replace, Fault::ApplyThenHang, 1);
    let first = first.release(Err(Failure::not_executed("busy"))).await;
    let _second = rig.start().await;

    rig.pass(2 * STORE_TIMEOUT).await;
    assert_eq!(code(join(first).await), ErrorCode::NotExecuted);
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);
}

#[tokio::test(start_paused = true)]
async fn a_takeover_of_a_record_that_expires_meanwhile_starts_afresh() {
    let rig = Rig::new().await;
    rig.claim().await.finish(Ending::NotExecuted).await;
    rig.clock.advance(RETENTION.saturating_sub(MILLI));
    rig.store.inject(Method::Replace, Fault::Stall, 1);
    let call = rig.spawn_pay().await;
    rig.clock.advance(MILLI);
    rig.store.heal();
    assert_eq!(executed(join(call).await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_the_store_cannot_take_still_ends_its_record() {
    let rig = Rig::new().await;
    rig.store.inject(Method::Replace, Fault::Fail(StoreErrorKind::TooLarge), 1);
    assert_eq!(executed(rig.pay().await), 1);
    assert_matches!(rig.pay().await, Err(Error::ResultNotKept { succeeded: true, .. }));
}
