//! Settling unknown outcomes: by a reconciler, and by hand.

use std::{
    assert_matches, collections::HashSet, error::Error as _, future::ready, num::NonZeroUsize,
};

use idem_core::{
    BoxError, Ending, EndingKind, Error, ErrorCode, Payload, Recording, Settings,
    reconcile::{Snapshot, Status, Unresolved},
    store::StoreErrorKind,
};
use idem_testkit::{Fault, Method};
use tokio::sync::{mpsc, oneshot};

use crate::rig::*;

type Question = (Unresolved, oneshot::Sender<Result<Ending, BoxError>>);

fn result(value: usize) -> Payload {
    Payload::encode(&value).unwrap()
}

async fn answering(ending: Ending) -> Rig {
    Rig::built(|guard| guard.reconciler("charge", move |_| ready(Ok(ending.clone())))).await
}

/// A rig whose reconciler puts its questions to the test.
pub(crate) async fn asking() -> (Rig, mpsc::UnboundedReceiver<Question>) {
    let (ask, questions) = mpsc::unbounded_channel();
    let reconciler = move |record| {
        let (reply, answer) = oneshot::channel();
        ask.send((record, reply)).unwrap();
        async { answer.await.expect("the reconciler panics") }
    };
    (Rig::built(|guard| guard.reconciler("charge", reconciler)).await, questions)
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_gets_the_answer_of_the_reconciler() {
    let rig = answering(Ending::Succeeded(result(9))).await;
    rig.strand().await;
    assert_eq!((replayed(rig.pay().await), replayed(rig.pay().await)), (9, 9));
    assert_eq!(rig.heard("Reconciled"), 1);

    let rig = answering(Ending::Failed(result(9))).await;
    rig.strand().await;
    assert_eq!(replayed(rig.call().run_fallible(|_| ready(Ok(()))).await), Err(9));

    let rig = answering(Ending::NotExecuted).await;
    rig.strand().await;
    assert_eq!(rig.start().await.attempt.fence().get(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_is_still_unknown_is_asked_about_again() {
    let rig = answering(Ending::Unknown).await;
    rig.strand().await;
    for reconciles in 1..=3 {
        rig.clock.advance(SECOND);
        assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);
        let record = rig.unresolved().await;
        assert_eq!((record.status, record.reconciles), (Status::Unknown, reconciles));
        assert_eq!((record.age, record.note.as_str()), (reconciles * SECOND, "order 7"));
    }
    assert_eq!(rig.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_sees_the_attempt_and_acts_alone() {
    let (rig, mut questions) = asking().await;
    let crashed = rig.claim().await;
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);
    rig.clock.advance(LEASE);
    let duplicate = rig.spawn_pay().await;

    let ((record, reply), attempt) = (questions.try_recv().unwrap(), crashed.attempt());
    assert_eq!((record.id, record.attempt), (rig.id(), attempt.id()));
    assert_eq!((record.fence, record.age), (attempt.fence(), LEASE));
    assert_eq!((&*record.operation, &*record.note), ("charge", "order 7"));
    assert_eq!(record.derived_key("psp"), attempt.derived_key("psp"));

    rig.pass(3 * LEASE).await;
    assert_eq!(rig.unresolved().await.status, Status::Reconciling);
    assert_eq!(code(rig.pay().await), ErrorCode::KeyConflict);
    assert_eq!(code(rig.guard.reconcile(record).await), ErrorCode::RecordChanged);
    assert!(questions.is_empty());

    reply.send(Ok(Ending::Succeeded(result(9)))).unwrap();
    assert_eq!(replayed(join(duplicate).await), 9);
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_that_fails_panics_or_is_dropped_leaves_the_record_unknown() {
    let (rig, mut questions) = asking().await;
    rig.strand().await;

    let duplicate = rig.spawn_pay().await;
    questions.try_recv().unwrap().1.send(Err("provider down".into())).unwrap();
    let error = join(duplicate).await.unwrap_err();
    assert_eq!(error.source().unwrap().to_string(), "provider down");

    let duplicate = rig.spawn_pay().await;
    drop(questions.try_recv().unwrap());
    assert_eq!(code(join(duplicate).await), ErrorCode::OutcomeUnknown);

    rig.spawn_pay().await.abort();
    idle().await;
    let record = rig.unresolved().await;
    assert_eq!((record.status, record.reconciles, rig.runs()), (Status::Unknown, 3, 1));
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_that_loses_its_lease_is_dropped() {
    let (rig, mut questions) = asking().await;
    rig.strand().await;
    let duplicate = rig.spawn_pay().await;
    rig.clock.advance(LEASE);
    assert_eq!(code(join(duplicate).await), ErrorCode::OutcomeUnknown);
    assert!(questions.try_recv().unwrap().1.is_closed());
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_returns_during_a_reconciliation_has_the_last_word() {
    let (rig, mut questions) = asking().await;
    let late = rig.claim().await;
    rig.clock.advance(LEASE);
    let duplicate = rig.spawn_pay().await;

    assert_eq!(late.finish(Ending::Succeeded(result(7))).await, Recording::Recorded);
    questions.try_recv().unwrap().1.send(Ok(Ending::NotExecuted)).unwrap();
    assert_eq!((replayed(join(duplicate).await), rig.runs()), (7, 0));
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_whose_start_got_no_reply_hands_the_record_back() {
    let rig = answering(Ending::Succeeded(result(9))).await;
    rig.strand().await;
    rig.store.inject(Method::Replace, Fault::LoseReply, 1);
    assert_eq!(code(rig.pay().await), ErrorCode::StoreError);
    idle().await;
    assert_eq!((rig.unresolved().await.status, rig.heard("Reconciled")), (Status::Unknown, 0));
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_cannot_be_saved_at_once_starts_no_work_and_lands_later() {
    let rig = answering(Ending::NotExecuted).await;
    rig.strand().await;
    rig.store.inject(Method::Replace, Fault::Pass, 1);
    rig.store.inject(Method::Replace, Fault::Fail(StoreErrorKind::Unavailable), 3);
    assert_eq!((code(rig.pay().await), rig.runs()), (ErrorCode::StoreError, 1));
    rig.pass(SECOND).await;
    assert_eq!((executed(rig.pay().await), rig.heard("Reconciled")), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn only_the_operation_that_opted_in_is_run_again() {
    let rig = Rig::built(|guard| guard.rerun_unknown("refund")).await;
    let record = rig.strand().await;
    assert_eq!(code(rig.pay().await), ErrorCode::OutcomeUnknown);
    assert_eq!(rig.guard.reconcile(record).await.unwrap(), EndingKind::Unknown);

    let peer = rig.peer(|guard| guard.rerun_unknown("charge")).await;
    assert_eq!(executed(peer.pay().await), 2);
}

#[tokio::test(start_paused = true)]
async fn a_record_is_resolved_only_as_it_was_read_and_without_a_live_lease() {
    let rig = Rig::new().await;
    let claim = rig.claim().await;
    let resolve = async |record| rig.guard.resolve(record, Ending::NotExecuted).await;
    let running = rig.unresolved().await;
    assert_eq!(code(resolve(&running).await), ErrorCode::KeyConflict);

    rig.clock.advance(LEASE);
    let lapsed = rig.unresolved().await;
    claim.finish(Ending::Succeeded(result(7))).await;
    assert_eq!(code(resolve(&lapsed).await), ErrorCode::RecordChanged);
    assert_eq!(replayed(rig.pay().await), 7);

    rig.clock.advance(RETENTION);
    assert_eq!(code(resolve(&lapsed).await), ErrorCode::RecordChanged);
}

#[tokio::test(start_paused = true)]
async fn a_resolved_record_has_the_retention_that_its_owner_chose() {
    let rig = Rig::with(Settings::builder().retention(3 * RETENTION)).await;
    let (record, operator) = (rig.strand().await, rig.peer(|guard| guard).await);
    operator.guard.resolve(&record, Ending::Succeeded(result(9))).await.unwrap();

    rig.clock.advance(2 * RETENTION);
    let Ok(Some(Snapshot::Finished(replay))) = rig.guard.inspect(&rig.id()).await else { panic!() };
    assert_eq!(replay.payload, result(9));
    rig.clock.advance(RETENTION);
    assert_eq!(rig.guard.purge(NonZeroUsize::MAX).await.unwrap(), 2, "with the warm-up's record");
}

#[tokio::test(start_paused = true)]
async fn a_listing_has_every_unresolved_record_and_goes_on_after_a_bad_one() {
    let rig = Rig::new().await;
    let (mut claims, mut expected) = (Vec::new(), HashSet::new());
    for number in 0..600 {
        let key = format!("open-{number}");
        expected.insert(rig.charge.record_id(SCOPE, &key).unwrap());
        claims.push(rig.charge.call(SCOPE, key, &1).claim().await.unwrap());
        executed(rig.run(rig.charge.call(SCOPE, format!("done-{number}"), &1)).await);
    }
    rig.plant(b"garbage").await;

    let (mut listing, mut listed, mut bad) = (rig.guard.unresolved(), HashSet::new(), Vec::new());
    while let Some(record) = listing.next().await {
        match record {
            Ok(record) => _ = listed.insert(record.id),
            Err(error) => bad.extend(error.record_id()),
        }
    }
    assert_eq!((listed, bad), (expected, vec![rig.id()]));
}

#[tokio::test(start_paused = true)]
async fn a_listing_ends_after_a_store_error() {
    let rig = Rig::new().await;
    rig.strand().await;
    rig.store.inject(Method::Unresolved, Fault::LoseReply, 1);
    let mut listing = rig.guard.unresolved();
    assert_matches!(listing.next().await, Some(Err(Error::Store(_))));
    assert!(listing.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_token_ends_the_wait_for_a_reconciler() {
    let ((rig, _questions), token) = (asking().await, idem_core::CancellationToken::new());
    rig.strand().await;
    let (answer, ()) = tokio::join!(rig.run(rig.call().cancel_on(&token)), async {
        idle().await;
        token.cancel();
    });
    assert_eq!(code(answer), ErrorCode::Cancelled);
}
