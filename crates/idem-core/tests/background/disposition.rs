use idem_core::{
    Ending, ErrorCode, Failure, Guard, Operation, RecordId, Settings,
    disposition::{Cause, Disposition},
    identity::Secret,
    memory::MemoryStore,
    reconcile::Unresolved,
    store::{Entry, Lifetime, Revision, Store, StoreErrorKind},
};
use idem_testkit::{Fault, FaultyStore, Method};

type Answer = Result<u32, Failure<String>>;

#[derive(Debug, PartialEq)]
enum Fate {
    Ack,
    Redeliver(Cause),
    DeadLetter(Cause),
}

const UNKNOWN: Cause = Cause::Error(ErrorCode::OutcomeUnknown);

async fn deliver(operation: &Operation, body: &str, work: impl Future<Output = Answer>) -> Fate {
    match Disposition::of(&operation.call("scope", "key", body).run_fallible(|_| work).await) {
        Disposition::Ack => Fate::Ack,
        Disposition::Redeliver(reason) => Fate::Redeliver(reason.cause),
        Disposition::DeadLetter(reason) => Fate::DeadLetter(reason.cause),
    }
}

async fn never() -> Answer {
    std::future::ready(()).await;
    panic!("the work ran")
}

fn ship() -> Operation {
    Guard::new(MemoryStore::new()).operation("ship")
}

#[tokio::test]
async fn finished_work_and_its_duplicate_are_acknowledged_and_a_mismatch_is_not() {
    let ship = ship();
    assert_eq!(deliver(&ship, "a", async { Ok(1) }).await, Fate::Ack);
    assert_eq!(deliver(&ship, "a", never()).await, Fate::Ack);
    let mismatch = Cause::Error(ErrorCode::ResponseMismatch);
    assert_eq!(deliver(&ship, "b", never()).await, Fate::DeadLetter(mismatch));
}

#[tokio::test]
async fn a_final_failure_is_set_aside_with_its_error_each_time() {
    let ship = ship();
    for _ in 0..2 {
        let fail = |_| async { Answer::Err(Failure::Final("no such street".into())) };
        let result = ship.call("scope", "key", "a").run_fallible(fail).await;
        let Disposition::DeadLetter(reason) = Disposition::of(&result) else { panic!() };
        assert_eq!(reason.cause.as_str(), "IDEMPOTENCY.FINAL_FAILURE");
        assert_eq!(reason.record, ship.record_id("scope", "key").ok());
        assert!(reason.detail.contains("no such street"), "{reason:?}");
    }
}

#[tokio::test]
async fn a_result_that_was_not_kept_still_decides() {
    let settings = Settings::builder().max_result_bytes(0).build().unwrap();
    let (good, bad) = (ship().with_settings(settings), ship().with_settings(settings));
    deliver(&good, "a", async { Ok(1) }).await;
    deliver(&bad, "a", async { Err(Failure::Final("no".into())) }).await;
    assert_eq!(deliver(&good, "a", never()).await, Fate::Ack);
    assert_eq!(deliver(&bad, "a", never()).await, Fate::DeadLetter(Cause::FinalFailure));
}

#[tokio::test]
async fn work_that_did_not_run_or_still_runs_is_redelivered() {
    let ship = ship();
    let busy = deliver(&ship, "a", async { Err(Failure::not_executed("busy")) }).await;
    assert_eq!(busy, Fate::Redeliver(Cause::Error(ErrorCode::NotExecuted)));

    let outer = deliver(&ship, "a", async {
        let duplicate = deliver(&ship, "a", never()).await;
        assert_eq!(duplicate, Fate::Redeliver(Cause::Error(ErrorCode::KeyConflict)));
        Ok(1)
    });
    assert_eq!(Box::pin(outer).await, Fate::Ack);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_acknowledged_until_the_store_has_the_result() {
    let store = FaultyStore::new(MemoryStore::new());
    let ship = Guard::new(store.clone()).operation("ship");
    let down = Fault::Fail(StoreErrorKind::Unavailable);

    store.outage(down);
    let store_error = Cause::Error(ErrorCode::StoreError);
    assert_eq!(deliver(&ship, "a", never()).await, Fate::Redeliver(store_error));

    store.heal();
    store.inject_until_healed(Method::Replace, down);
    assert_eq!(deliver(&ship, "a", async { Ok(1) }).await, Fate::Redeliver(Cause::NotYetRecorded));

    store.heal();
    ship.guard().drain(ship.settings().lease()).await.unwrap();
    assert_eq!(deliver(&ship, "a", never()).await, Fate::Ack);
}

#[tokio::test]
async fn an_unknown_outcome_is_set_aside_once_a_reconciler_had_its_chance() {
    let settled = Guard::builder(MemoryStore::new()).rerun_unknown("ship").build();
    let in_doubt = Guard::builder(MemoryStore::new())
        .reconciler("ship", |_: Unresolved| async { Ok(Ending::Unknown) })
        .build();
    for (ship, fate) in [
        (settled.operation("ship"), Fate::Ack),
        (in_doubt.operation("ship"), Fate::DeadLetter(UNKNOWN)),
        (ship(), Fate::DeadLetter(UNKNOWN)),
    ] {
        let first = deliver(&ship, "a", async { Err("timed out".into()) }).await;
        assert_eq!(first, Fate::Redeliver(UNKNOWN));
        assert_eq!(deliver(&ship, "a", async { Ok(1) }).await, fate);
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_ends_after_it_was_declared_not_executed_is_not_redelivered() {
    let ship = ship();
    let late = deliver(&ship, "a", async {
        let pause = ship.settings().renew_for() + 2 * ship.settings().lease();
        tokio::time::sleep(pause).await;
        let record = ship.guard().unresolved().next().await.unwrap().unwrap();
        ship.guard().resolve(&record, Ending::NotExecuted).await.unwrap();
        Ok(1)
    });
    assert_eq!(late.await, Fate::DeadLetter(Cause::EndedTooLate));
}

#[tokio::test]
async fn a_consumer_with_the_wrong_secret_sets_nothing_aside() {
    let store = MemoryStore::new();
    deliver(&Guard::new(store.clone()).operation("ship"), "a", async { Ok(1) }).await;
    let other = Guard::builder(store).secret(Secret::new([7; 32]).unwrap()).build();
    let fate = deliver(&other.operation("ship"), "a", never()).await;
    assert_eq!(fate, Fate::Redeliver(Cause::Error(ErrorCode::SecretMismatch)));
}

#[tokio::test]
async fn an_unreadable_record_sets_its_own_message_aside_and_a_check_value_none() {
    let unreadable = Cause::Error(ErrorCode::RecordUnreadable);
    let check_value = RecordId::from_bytes(*b"idem.secret-check.v1\0\0\0\0\0\0\0\0\0\0\0\0");
    for (id, fate) in [
        (ship().record_id("scope", "key").unwrap(), Fate::DeadLetter(unreadable)),
        (check_value, Fate::Redeliver(unreadable)),
    ] {
        let store = MemoryStore::new();
        let junk = Entry { revision: Revision(1), bytes: b"\xff", lifetime: Lifetime::Kept };
        _ = store.insert(&id, junk).await.unwrap();
        assert_eq!(deliver(&Guard::new(store).operation("ship"), "a", never()).await, fate);
    }
}
