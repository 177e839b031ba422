//! Duplicates that wait, and cancellation.

use idem_core::{CancellationToken, Ending, ErrorCode, Failure, Payload, Settings};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn waiters_in_the_same_process_wake_without_polling() {
    let rig = Rig::waiting(LEASE).await;
    let work = rig.start().await;
    let waiters = [rig.spawn_pay().await, rig.spawn_pay().await];
    rig.store.reset_calls();
    rig.pass(9 * SECOND).await;
    assert_eq!(rig.store.total_calls(), 0);

    executed(work.end(Ok(7)).await);
    for waiter in waiters {
        assert_eq!(replayed(join(waiter).await), 7);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_in_another_process_backs_off() {
    let rig = Rig::waiting(LEASE).await;
    let claim = rig.peer(|guard| guard).await.claim().await;
    let waiter = rig.spawn_pay().await;
    rig.pass(10 * SECOND).await;
    assert!((20..50).contains(&rig.store.total_calls()), "{}", rig.store.total_calls());

    claim.finish(Ending::Succeeded(Payload::encode(&7).unwrap())).await;
    rig.pass(SECOND / 2).await;
    assert_eq!(replayed(join(waiter).await), 7);
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_its_bound() {
    let rig = Rig::new().await;
    let _work = rig.start().await;
    let peer = rig.peer(|guard| guard).await;
    for mut rig in [rig, peer] {
        rig.charge = rig.charge.with_wait(2 * SECOND);
        let waiter = rig.spawn_pay().await;
        rig.pass((2 * SECOND).saturating_sub(MILLI)).await;
        assert!(!waiter.is_finished());
        rig.pass(MILLI).await;
        assert_eq!(code(join(waiter).await), ErrorCode::KeyConflict);
    }
}

#[tokio::test(start_paused = true)]
async fn one_waiter_takes_over_a_freed_key_and_the_rest_get_its_result() {
    let rig = Rig::waiting(LEASE).await;
    let work = rig.start().await;
    let waiters = [rig.spawn_pay().await, rig.spawn_pay().await, rig.spawn_pay().await];
    _ = work.end(Err(Failure::not_executed("busy"))).await;
    for waiter in waiters {
        assert_eq!(join(waiter).await.unwrap().value, 2);
    }
    assert_eq!(rig.runs(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_hears_that_the_work_was_dropped() {
    let rig = Rig::waiting(LEASE).await;
    let work = rig.start().await;
    let waiter = rig.spawn_pay().await;
    work.task.abort();
    rig.pass(10 * MILLI).await;
    assert_eq!(code(join(waiter).await), ErrorCode::OutcomeUnknown);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_hears_that_the_lease_was_lost() {
    let rig = Rig::with(Settings::builder().wait(10 * LEASE).renew_for(MILLI)).await;
    let _work = rig.start().await;
    let waiter = rig.spawn_pay().await;
    rig.pass(LEASE).await;
    assert_eq!(code(join(waiter).await), ErrorCode::OutcomeUnknown);
}

#[tokio::test(start_paused = true)]
async fn a_mismatch_does_not_wait() {
    let rig = Rig::waiting(LEASE).await;
    let _work = rig.start().await;
    assert_eq!(code(rig.run(rig.charge.call(SCOPE, KEY, &1)).await), ErrorCode::ResponseMismatch);
}

#[tokio::test(start_paused = true)]
async fn waiters_past_the_limit_are_refused_until_one_leaves() {
    let rig = Rig::with(Settings::builder().wait(LEASE).max_waiters(1)).await;
    let work = rig.start().await;
    let seated = rig.spawn_pay().await;
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);

    seated.abort();
    idle().await;
    let next = rig.spawn_pay().await;
    executed(work.end(Ok(7)).await);
    assert_eq!(replayed(join(next).await), 7);
}

#[tokio::test(start_paused = true)]
async fn a_token_ends_a_wait_and_leaves_the_work_alone() {
    let rig = Rig::waiting(LEASE).await;
    let (work, token) = (rig.start().await, CancellationToken::new());
    let (answer, ()) = tokio::join!(rig.run(rig.call().cancel_on(&token)), async {
        idle().await;
        token.cancel();
    });
    assert_eq!(code(answer), ErrorCode::Cancelled);
    assert!(!work.attempt.cancellation().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_already_cancelled_claims_nothing() {
    let (rig, token) = (Rig::new().await, CancellationToken::new());
    token.cancel();
    assert_eq!(code(rig.run(rig.call().cancel_on(&token)).await), ErrorCode::Cancelled);
    assert_eq!(rig.store.total_calls(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_token_reaches_the_work_which_still_says_how_it_ended() {
    let (rig, token) = (Rig::new().await, CancellationToken::new());
    let call = rig.call().cancel_on(&token).run(async |attempt| {
        assert!(!attempt.cancellation().is_cancelled());
        token.cancel();
        attempt.cancellation().cancelled().await;
        Ok(7)
    });
    assert_eq!(executed(soon(call).await), 7);
    assert_eq!(replayed(rig.pay().await), 7);
}

#[tokio::test(start_paused = true)]
async fn a_lost_lease_does_not_cancel_the_token_of_the_caller() {
    let (rig, token) = (Rig::new().await, CancellationToken::new());
    let call = rig.call().cancel_on(&token).run(async |attempt| {
        idle().await;
        rig.clock.advance(LEASE);
        attempt.cancellation().cancelled().await;
        Ok(())
    });
    executed(soon(call).await);
    assert!(!token.is_cancelled());
}
