//! The four ways in which work ends.

use std::{assert_matches, error::Error as _, future::ready, io};

use idem_core::{
    Ending, Error, ErrorCode, Failure, Payload,
    reconcile::{Snapshot, Status},
};
use serde::{Deserialize, Serialize};

use crate::rig::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Declined {
    Funds { short_by: u32 },
}

#[tokio::test(start_paused = true)]
async fn a_final_failure_is_replayed_with_its_type() {
    let rig = Rig::new().await;
    let declined = || Declined::Funds { short_by: 5 };
    let first = rig.call().run_fallible(|_| ready(Err::<u32, _>(Failure::Final(declined()))));
    assert_eq!(executed(first.await), Err(declined()));
    assert_eq!(replayed(rig.call().run_fallible(|_| ready(Ok(1))).await), Err(declined()));
}

#[tokio::test(start_paused = true)]
async fn a_failure_never_replays_as_a_success_of_the_same_type() {
    let rig = Rig::new().await;
    rig.claim().await.finish(Ending::Failed(Payload::encode(&7).unwrap())).await;
    assert_eq!(replayed(rig.call().run_fallible(|_| ready(Ok(1))).await), Err(7));
    assert_eq!(code(rig.pay().await), ErrorCode::RecordUnreadable);
}

#[tokio::test(start_paused = true)]
async fn work_that_was_not_executed_runs_again_with_a_higher_fence_and_the_same_derived_keys() {
    let rig = Rig::new().await;
    let mut attempts = Vec::new();
    for fence in 1..=3 {
        let work = rig.start().await;
        assert_eq!((work.attempt.fence().get(), work.attempt.record_id()), (fence, rig.id()));
        assert_eq!(work.attempt.derived_key("psp"), rig.id().derived_key("psp"));
        assert!(!attempts.contains(&work.attempt.id()));
        attempts.push(work.attempt.id());

        let error = work.end(Err(Failure::not_executed("busy"))).await.unwrap_err();
        assert_eq!(error.code(), ErrorCode::NotExecuted);
        assert_eq!(error.source().unwrap().to_string(), "busy");
    }
}

#[tokio::test(start_paused = true)]
async fn a_freed_key_takes_another_request() {
    let rig = Rig::new().await;
    rig.claim().await.finish(Ending::NotExecuted).await;
    assert_eq!(executed(rig.run(rig.charge.call(SCOPE, KEY, "corrected")).await), 1);
    assert_eq!(code(rig.pay().await), ErrorCode::ResponseMismatch);
}

#[tokio::test(start_paused = true)]
async fn a_released_record_expires_like_a_result() {
    let rig = Rig::new().await;
    rig.claim().await.finish(Ending::NotExecuted).await;
    rig.clock.advance(RETENTION.saturating_sub(MILLI));
    let record = rig.guard.inspect(&rig.id()).await.unwrap();
    assert_matches!(record, Some(Snapshot::Released(fence)) if fence.get() == 1);

    rig.clock.advance(MILLI);
    assert_eq!(rig.claim().await.attempt().fence().get(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unclassified_error_is_unknown_and_never_expires() {
    let rig = Rig::new().await;
    let error = rig.start().await.end(Err(io::Error::other("reset").into())).await.unwrap_err();
    assert!(error.source().unwrap().is::<io::Error>());
    assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);

    rig.clock.advance(1000 * RETENTION);
    rig.store.inner().cleanup();
    let error = rig.pay().await.unwrap_err();
    assert_matches!(error, Error::OutcomeUnknown { fence, source: None, .. } if fence.get() == 1);
    assert_eq!(rig.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_reaches_the_caller_and_is_unknown_at_once() {
    for is_before_its_future in [true, false] {
        let rig = Rig::new().await;
        let caller = rig.clone();
        let task = tokio::spawn(async move {
            let work = |_| {
                assert!(!is_before_its_future, "boom");
                async { panic!("boom") }
            };
            caller.call().run::<(), _, _>(work).await
        });
        assert_eq!(task.await.unwrap_err().into_panic().downcast_ref(), Some(&"boom"));
        assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_call_whose_work_began_leaves_it_unknown() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    work.task.abort();
    idle().await;
    assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);
    assert_eq!((rig.runs(), rig.guard.in_flight()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn dropping_a_claim_leaves_it_unknown() {
    let rig = Rig::new().await;
    drop(rig.claim().await);
    idle().await;
    assert_eq!(rig.unresolved().await.status, Status::Unknown);
}

#[tokio::test(start_paused = true)]
async fn an_ending_is_saved_even_if_its_future_is_never_polled() {
    let rig = Rig::new().await;
    drop(rig.claim().await.finish(Ending::Succeeded(Payload::encode(&9).unwrap())));
    idle().await;
    assert_eq!(replayed(rig.pay().await), 9);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_never_polled_claims_nothing() {
    let rig = Rig::new().await;
    drop(rig.call().run(|_| ready(Ok(0))));
    idle().await;
    assert_eq!(rig.store.total_calls(), 0);
}
