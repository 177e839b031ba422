//! First calls, replays and mismatches.

use std::{future::ready, time::Duration};

use idem_core::{
    Call, Claimed, Ending, Error, ErrorCode, Fingerprint, Origin, Payload, Recording, Scope,
};
use idem_testkit::Method;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_retry_gets_the_first_result_marked_as_a_replay() {
    let rig = Rig::new().await;
    let (first, retry) = (rig.pay().await.unwrap(), rig.pay().await.unwrap());

    assert_eq!((first.value, first.origin), (1, Origin::Executed(Recording::Recorded)));
    assert_eq!((retry.value, retry.origin), (1, Origin::Replayed));
    assert!(first.is_recorded() && retry.is_recorded());
    assert_eq!((first.id, retry.id), (rig.id(), rig.id()));
    assert_eq!(replayed(rig.peer(|guard| guard).await.pay().await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_first_call_costs_two_round_trips_and_a_replay_one() {
    let rig = Rig::new().await;
    executed(rig.pay().await);
    assert_eq!((rig.store.calls(Method::Insert), rig.store.total_calls()), (1, 2));
    replayed(rig.pay().await);
    assert_eq!(rig.store.total_calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn each_part_of_an_identity_keeps_calls_apart() {
    let rig = Rig::new().await;
    let refund = rig.guard.operation("refund");
    let calls = [
        rig.call(),
        refund.call(SCOPE, KEY, &REQUEST),
        rig.charge.call("acct_2", KEY, &REQUEST),
        rig.charge.call(Scope::shared_by_all_callers(), KEY, &REQUEST),
        rig.charge.call(SCOPE, "ORDER-7", &REQUEST),
        rig.charge.call(SCOPE, "order-7 ", &REQUEST),
        rig.charge.call("acct_1o", "rder-7", &REQUEST),
    ];
    for (run, call) in (1..).zip(calls) {
        assert_eq!(executed(rig.run(call).await), run);
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_of_running_work_is_refused_at_once() {
    let rig = Rig::new().await;
    let _claim = rig.claim().await;
    let error = rig.pay().await.unwrap_err();
    assert_eq!((error.code(), error.retry_after()), (ErrorCode::KeyConflict, Some(SECOND)));

    rig.clock.advance(Duration::from_millis(29_999));
    assert_eq!(rig.pay().await.unwrap_err().retry_after(), Some(MILLI));
    assert_eq!(rig.runs(), 0);
}

async fn assert_mismatch(rig: &Rig) {
    let before = rig.bytes().await;
    let error = rig.run(rig.charge.call(SCOPE, KEY, &1201)).await.unwrap_err();
    let Error::Mismatch { id, stored, given } = error else { panic!("{error:?}") };
    assert_eq!(id, rig.id());
    assert_eq!([stored, given], [REQUEST, 1201].map(|request| Fingerprint::of(&request).unwrap()));
    assert_eq!(rig.bytes().await, before);
}

#[tokio::test(start_paused = true)]
async fn another_request_is_a_mismatch_in_every_bound_state() {
    let result = Payload::encode(&1).unwrap();
    for ending in [
        Ending::Succeeded(result.clone()),
        Ending::Failed(result),
        Ending::Succeeded(Payload::not_kept("")),
        Ending::Unknown,
    ] {
        let rig = Rig::built(|guard| guard.rerun_unknown("charge")).await;
        let claim = rig.claim().await;
        assert_mismatch(&rig).await;
        rig.clock.advance(LEASE);
        assert_mismatch(&rig).await;
        claim.finish(ending).await;
        assert_mismatch(&rig).await;
        assert_eq!(rig.runs(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fingerprint_is_compared_under_its_version() {
    let rig = Rig::new().await;
    executed(rig.pay().await);
    let ours = Fingerprint::of(&REQUEST).unwrap();
    let call = |fingerprint| rig.run(rig.charge.call_fingerprinted(SCOPE, KEY, fingerprint));

    assert_eq!(replayed(call(ours).await), 1);
    let custom = Fingerprint::from_digest(*ours.digest());
    assert_eq!(code(call(custom).await), ErrorCode::ResponseMismatch);
}

#[tokio::test(start_paused = true)]
async fn retention_counts_from_completion_and_replays_do_not_extend_it() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.pass(20 * SECOND).await;
    executed(work.end(Ok(1)).await);

    rig.clock.advance(RETENTION.saturating_sub(MILLI));
    assert_eq!(replayed(rig.pay().await), 1);
    rig.clock.advance(MILLI);
    assert_eq!(executed(rig.run(rig.charge.call(SCOPE, KEY, "another request")).await), 2);
}

#[tokio::test(start_paused = true)]
async fn an_operation_can_have_its_own_retention() {
    let rig = Rig::new().await;
    let brief = rig.charge.with_retention(SECOND);
    executed(rig.run(brief.call(SCOPE, KEY, &REQUEST)).await);
    assert_eq!(replayed(rig.pay().await), 1);
    rig.clock.advance(SECOND);
    assert_eq!(executed(rig.pay().await), 2);
}

#[tokio::test(start_paused = true)]
async fn a_hook_decides_on_replays_and_only_on_replays() {
    let rig = Rig::new().await;
    let deny = || rig.call().authorize_replay(|_| ready(false));
    assert_eq!(executed(rig.run(deny()).await), 1);
    assert_eq!(code(rig.run(deny()).await), ErrorCode::ReplayDenied);

    let allow =
        rig.call().authorize_replay(|replay| ready(replay.payload.decode().ok() == Some(1)));
    assert_eq!(replayed(rig.run(allow).await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_denied_caller_does_not_see_the_summary_of_a_result_that_was_not_kept() {
    let rig = Rig::new().await;
    rig.claim().await.finish(Ending::Failed(Payload::not_kept("402"))).await;
    let denied = rig.run(rig.call().authorize_replay(|_| ready(false))).await;
    assert_eq!(code(denied), ErrorCode::ReplayDenied);

    let error = rig.pay().await.unwrap_err();
    let Error::ResultNotKept { succeeded: false, summary, .. } = error else { panic!("{error:?}") };
    assert_eq!(summary.into_raw().unwrap(), "402");
}

#[tokio::test(start_paused = true)]
async fn an_adapter_replays_its_own_bytes() {
    let rig = Rig::new().await;
    let mut claim = rig.claim().await;
    let bytes = claim.keep_alive(ready(&b"\0\xff"[..])).await;
    assert_eq!(claim.finish(Ending::Failed(Payload::raw(bytes))).await, Recording::Recorded);

    let Ok(Claimed::Replay(replay)) = rig.call().claim().await else { panic!("no replay") };
    assert_eq!((replay.id, replay.succeeded), (rig.id(), false));
    assert_eq!(replay.payload.into_raw().unwrap(), bytes);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_not_valid_never_reaches_the_store() {
    let rig = Rig::new().await;
    for (call, expected) in [
        (rig.charge.call("", KEY, &1), ErrorCode::ScopeMissing),
        (rig.charge.call(String::new(), KEY, &1), ErrorCode::ScopeMissing),
        (rig.charge.call(SCOPE, "", &1), ErrorCode::KeyInvalid),
        (rig.charge.call(SCOPE, [b'k'; 256], &1), ErrorCode::KeyInvalid),
        (rig.charge.call(SCOPE, KEY, &crate::results::Unserializable), ErrorCode::RequestInvalid),
        (rig.call().note("n".repeat(Call::MAX_NOTE_LEN + 1)), ErrorCode::RequestInvalid),
    ] {
        assert_eq!(code(rig.run(call).await), expected);
    }
    assert_eq!((rig.store.total_calls(), rig.runs()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn the_longest_key_note_and_name_are_taken() {
    let rig = Rig::new().await;
    let (name, note) = ("o".repeat(255), "é".repeat(Call::MAX_NOTE_LEN / 2));
    let operation = rig.guard.operation(&name);
    let _claim = operation.call(SCOPE, [0xff; 255], &1).note(&note).claim().await.unwrap();

    let record = rig.guard.unresolved().next().await.unwrap().unwrap();
    assert_eq!((record.operation, record.note), (name, note));
}

/// What `tokio::spawn` asks of a future, an axum handler does too.
#[tokio::test(start_paused = true)]
async fn every_entry_point_can_be_spawned_with_borrowed_arguments() {
    let rig = Rig::new().await;
    let task = tokio::spawn(async move {
        let (account, items) = (String::from(SCOPE), vec!["tea"]);
        let token = idem_core::CancellationToken::new();
        let first = rig
            .guard
            .operation("order")
            .call(&account, idem_core::keys::composite(&items)?, &items[..])
            .cancel_on(&token)
            .authorize_replay(|_| async { !account.is_empty() })
            .run(async |attempt| Ok(format!("{} {}", items[0], attempt.fence())))
            .await?;

        rig.strand().await;
        let mut records = rig.guard.unresolved();
        while let Some(record) = records.next().await {
            rig.guard.reconcile(record?.clone()).await?;
        }
        rig.guard.resolve(&rig.unresolved().await, Ending::NotExecuted).await?;
        rig.guard.verify_secret().await?;
        rig.guard.drain(SECOND).await?;
        Ok::<_, idem_core::BoxError>(first.value)
    });
    assert_eq!(join(task).await.unwrap(), "tea 1");
}
