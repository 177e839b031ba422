//! The bounds on work in flight, on results and on the age of keys.

use std::{assert_matches, future::ready, time::UNIX_EPOCH};

use idem_core::{Ending, Error, ErrorCode, Settings, Uuid, runtime::Runtime};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_guard_at_its_limit_refuses_new_work_and_still_answers_duplicates() {
    let rig = Rig::with(Settings::builder().max_in_flight(1)).await;
    let pay = |key| rig.run(rig.charge.call(SCOPE, key, &1));
    executed(pay("done").await);
    let freed = rig.charge.call(SCOPE, "freed", &1).claim().await.unwrap();
    let idem_core::Claimed::Won(freed) = freed else { panic!("{freed:?}") };
    freed.finish(Ending::NotExecuted).await;

    let work = rig.start().await;
    assert_matches!(pay("new").await, Err(Error::Overloaded { limit: 1 }));
    assert_eq!(code(pay("freed").await), ErrorCode::Overloaded);
    assert_eq!(replayed(pay("done").await), 1);
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);

    executed(work.end(Ok(0)).await);
    executed(pay("new").await);
}

#[tokio::test(start_paused = true)]
async fn a_result_over_the_limit_reaches_its_caller_and_is_never_made_again() {
    let rig = Rig::with(Settings::builder().max_result_bytes(10)).await;
    let run = |key, len| rig.charge.call(SCOPE, key, &1).run(move |_| ready(Ok("x".repeat(len))));

    // A short string takes two bytes more than its length.
    executed(run("fits", 8).await);
    assert_eq!(replayed(run("fits", 0).await).len(), 8);
    assert_eq!(executed(run("over", 9).await).len(), 9);
    assert_matches!(run("over", 0).await, Err(Error::ResultNotKept { succeeded: true, .. }));
}

/// A UUIDv7 made at the rig's present time.
pub(crate) fn timed_key(rig: &Rig) -> Uuid {
    let millis = rig.clock.system_time().duration_since(UNIX_EPOCH).unwrap().as_millis();
    uuid::Builder::from_unix_timestamp_millis(millis.try_into().unwrap(), &[7; 10]).into_uuid()
}

#[tokio::test(start_paused = true)]
async fn an_old_timed_key_replays_while_it_has_a_record_and_is_then_refused() {
    let rig = Rig::with(Settings::builder().refuse_expired_keys(true)).await;
    let key = timed_key(&rig).to_string();
    let pay = || rig.run(rig.charge.call(SCOPE, &key, &1));
    rig.clock.advance(RETENTION.saturating_sub(MILLI));
    assert_eq!(executed(pay().await), 1);
    rig.clock.advance(RETENTION / 2);
    assert_eq!(replayed(pay().await), 1);

    rig.clock.advance(RETENTION / 2);
    assert_matches!(pay().await, Err(Error::KeyExpired { retention: RETENTION, .. }));
    assert_eq!(code(pay().await), ErrorCode::KeyExpired);
}

#[tokio::test(start_paused = true)]
async fn a_key_expires_in_any_spelling_but_only_if_it_is_timed_and_that_was_asked_for() {
    let rig = Rig::with(Settings::builder().refuse_expired_keys(true)).await;
    let (old, lenient) = (timed_key(&rig), rig.peer(|guard| guard).await);
    rig.clock.advance(RETENTION);
    for key in [old.to_string(), format!("{old:X}"), old.simple().to_string()] {
        assert_eq!(code(rig.run(rig.charge.call(SCOPE, key, &1)).await), ErrorCode::KeyExpired);
    }

    let from_the_future = "ffffffff-ffff-7000-8000-000000000000";
    let version_1 = "00000000-0000-1000-8000-000000000000";
    for key in [from_the_future, version_1, "00000000-0000-4000-8000-000000000000", KEY] {
        executed(rig.run(rig.charge.call(SCOPE, key, &1)).await);
    }
    executed(lenient.run(lenient.charge.call(SCOPE, old.to_string(), &1)).await);
}

#[tokio::test(start_paused = true)]
async fn a_timed_key_expires_when_it_is_passed_as_a_uuid() {
    let rig = Rig::with(Settings::builder().refuse_expired_keys(true)).await;
    let key = timed_key(&rig);
    executed(rig.run(rig.charge.call(SCOPE, key, &1)).await);
    rig.clock.advance(RETENTION);
    assert_eq!(code(rig.run(rig.charge.call(SCOPE, key, &1)).await), ErrorCode::KeyExpired);
}

#[tokio::test(start_paused = true)]
async fn a_withdrawal_does_not_revive_an_expired_key() {
    let rig = Rig::with(Settings::builder().refuse_expired_keys(true)).await;
    let key = timed_key(&rig).to_string();
    let pay = || rig.run(rig.charge.call(SCOPE, &key, &1));
    executed(pay().await);

    rig.clock.advance(RETENTION.saturating_sub(SECOND));
    rig.store.outage(idem_testkit::Fault::HoldBack);
    assert_eq!(code(pay().await), ErrorCode::StoreError);
    rig.pass(2 * SECOND).await;
    rig.store.heal();
    rig.pass(2 * SECOND).await;
    assert_eq!(code(pay().await), ErrorCode::KeyExpired);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_expires_while_its_claim_is_on_its_way_does_not_run_again() {
    let rig = Rig::with(Settings::builder().refuse_expired_keys(true)).await;
    let key = timed_key(&rig).to_string();
    let pay = || rig.run(rig.charge.call(SCOPE, &key, &1));
    executed(pay().await);

    rig.clock.advance(RETENTION.saturating_sub(MILLI));
    rig.store.inject(idem_testkit::Method::Insert, idem_testkit::Fault::Stall, 1);
    let (retry, ()) = tokio::join!(pay(), async {
        rig.pass(MILLI).await;
        rig.store.heal();
    });
    assert_eq!(code(retry), ErrorCode::KeyExpired);
}
