//! The claim, the work's writes and the result commit together.

use std::{
    assert_matches,
    future::pending,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use idem_core::{
    Claimed, Ending, EndingKind, Error, Failure, Guard, Operation, Outcome, Payload,
    identity::Secret,
    memory::MemoryStore,
    observe::{CallOutcome, Event},
    store::{Inserted, Lifetime, Store},
    transaction::TransactionClaim,
};
use idem_sql::{Isolation, SqlStore};
use sqlx::Connection;

use crate::fixture::{Db, Fixture, entry, eventually, fresh_id, operation, report};

test_on!(any: [postgres, mysql, sqlite] [
    work_commits_once_and_then_replays,
    an_error_rolls_back_and_a_retry_runs,
    a_panic_or_a_dropped_call_rolls_back,
    a_final_failure_is_recorded_with_the_writes_undone,
    racing_duplicates_on_two_nodes_make_one_order,
    a_duplicate_is_in_progress_or_waits_for_the_result,
    a_replay_does_not_wait_for_an_open_transaction,
    a_nested_transaction_is_a_savepoint,
    work_is_stopped_at_its_time_limit,
    both_modes_share_their_records,
    an_expired_key_runs_again,
    a_pool_of_one_serves_both_modes,
    the_secret_the_replay_hook_and_the_observers_apply,
]);

test_on!(servers: [postgres, mysql] [
    a_duplicate_on_another_node_is_in_progress_whatever_its_request,
    an_open_transaction_stalls_no_other_key,
    transactions_leave_a_connection_to_the_batches,
]);

pub(crate) async fn place<DB: Db>(
    db: &Fixture<DB>,
    (store, operation): &(SqlStore<DB>, Operation),
    key: &str,
    cents: i64,
) -> Result<Outcome<i64>, Error> {
    let order = async |tx: &mut DB::Connection, _| {
        DB::run(tx, &db.order(cents)).await?;
        Ok(cents)
    };
    operation.call("alice", key, &cents).transact(store, order).await
}

/// Claims `key` as `place` would for 5 cents, and writes that order.
pub(crate) async fn hold<DB: Db>(
    db: &Fixture<DB>,
    (store, operation): &(SqlStore<DB>, Operation),
    key: &str,
) -> TransactionClaim<SqlStore<DB>> {
    let claimed = operation.call("alice", key, &5_i64).claim_in(store).await.unwrap();
    let Claimed::Won(mut claim) = claimed else { panic!("the key should be free") };
    DB::run(&mut claim, &db.order(5)).await.unwrap();
    claim
}

/// One that commits, one that undoes the work, and one that rolls back.
pub(crate) fn endings() -> [Ending; 3] {
    [five(), Ending::Failed(Payload::encode(&()).unwrap()), Ending::NotExecuted]
}

pub(crate) fn five() -> Ending {
    Ending::Succeeded(Payload::encode(&5).unwrap())
}

async fn other_node<DB: Db>(db: &Fixture<DB>) -> (SqlStore<DB>, Operation) {
    let store = db.store().await;
    (store.clone(), operation(&store))
}

fn patient<DB: Db>((store, operation): &(SqlStore<DB>, Operation)) -> (SqlStore<DB>, Operation) {
    (store.clone(), operation.with_wait(Duration::from_mins(1)))
}

async fn work_commits_once_and_then_replays<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let first = place(&db, &shop, "a", 5).await.unwrap();
    assert!(first.is_recorded() && !first.is_replay());
    let retry = place(&db, &other_node(&db).await, "a", 5).await.unwrap();
    assert!(retry.is_replay() && retry.value == 5);
    assert_matches!(place(&db, &shop, "a", 6).await, Err(Error::Mismatch { .. }));
    assert_eq!(db.orders().await, [5]);
    assert_eq!(shop.1.guard().in_flight(), 0);
}

async fn an_error_rolls_back_and_a_retry_runs<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let failed = shop.1.call("alice", "a", &7).transact(&shop.0, async |tx, _| {
        DB::run(tx, &db.order(7)).await?;
        Ok(DB::run(tx, &db.order(-1)).await?)
    });
    assert_matches!(failed.await, Err(Error::NotExecuted { .. }));
    // Nothing binds the key, so even another request runs.
    assert!(!place(&db, &other_node(&db).await, "a", 5).await.unwrap().is_replay());
    assert_eq!(db.orders().await, [5]);
}

async fn a_panic_or_a_dropped_call_rolls_back<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let panics = shop.1.call("alice", "a", &7).transact(&shop.0, async |tx, _| -> Result<(), _> {
        DB::run(tx, &db.order(7)).await?;
        panic!("the work is broken");
    });
    assert!(AssertUnwindSafe(panics).catch_unwind().await.is_err());
    drop(hold(&db, &shop, "a").await);
    assert!(!place(&db, &patient(&shop), "a", 6).await.unwrap().is_replay());
    assert_eq!(db.orders().await, [6]);
    assert!(shop.1.guard().unresolved().next().await.is_none());
}

async fn a_final_failure_is_recorded_with_the_writes_undone<DB: Db>(db: Fixture<DB>) {
    let (store, operation) = db.shop().await;
    for is_retry in [false, true] {
        let refused = operation.call("alice", "a", &7).transact_fallible(&store, async |tx, _| {
            DB::run(tx, &db.order(7)).await?;
            DB::run(tx, &db.order(-1)).await.map_err(|_| Failure::Final("negative".to_owned()))
        });
        let refused = refused.await.unwrap();
        assert_eq!((refused.is_replay(), refused.value), (is_retry, Err("negative".into())));
    }
    assert_eq!(db.orders().await, [0; 0]);
}

async fn racing_duplicates_on_two_nodes_make_one_order<DB: Db>(db: Fixture<DB>) {
    let nodes = [patient(&db.shop().await), patient(&other_node(&db).await)];
    for cents in 1..=10 {
        let key = cents.to_string();
        let calls = nodes.iter().cycle().take(8).map(|node| place(&db, node, &key, cents));
        let outcomes: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();
        assert_eq!(outcomes.iter().filter(|outcome| !outcome.is_replay()).count(), 1);
        assert!(outcomes.iter().all(|outcome| outcome.value == cents));
    }
    assert_eq!(db.orders().await, (1..=10).collect::<Vec<_>>());
}

async fn a_duplicate_is_in_progress_or_waits_for_the_result<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let (here, there) = (patient(&shop), patient(&other_node(&db).await));
    // The first call of a guard writes, which on SQLite would wait for the transaction.
    place(&db, &there, "warm", 1).await.unwrap();
    let claim = hold(&db, &shop, "a").await;
    assert_matches!(place(&db, &shop, "a", 5).await, Err(Error::InProgress { .. }));

    let finish = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        claim.finish(five()).await.unwrap();
    };
    let (near, far, ()) =
        tokio::join!(place(&db, &here, "a", 5), place(&db, &there, "a", 5), finish);
    assert!(near.unwrap().is_replay() && far.unwrap().is_replay());
    assert_eq!(db.orders().await, [1, 5]);
}

async fn a_replay_does_not_wait_for_an_open_transaction<DB: Db>(db: Fixture<DB>) {
    db.shop().await;
    let store = db.builder().open(db.pool(2).await).await.unwrap();
    let shop = (store.clone(), operation(&store));
    place(&db, &shop, "done", 1).await.unwrap();
    for _ in 0..5 {
        // Writes before and after the transaction begins, so that a batch comes to wait for it.
        let writes = async {
            loop {
                _ = store.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await.unwrap();
            }
        };
        let replay = async {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let claim = hold(&db, &shop, "a").await;
            tokio::time::sleep(Duration::from_millis(20)).await;
            assert!(place(&db, &shop, "done", 1).await.unwrap().is_replay());
            claim.finish(Ending::NotExecuted).await.unwrap();
        };
        tokio::select! {
            () = writes => {}
            () = replay => {}
        }
    }
}

async fn a_nested_transaction_is_a_savepoint<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    for (ending, orders) in [(Ending::NotExecuted, &[][..]), (five(), &[5, 6])] {
        let mut claim = hold(&db, &shop, "a").await;
        let mut kept = claim.begin().await.unwrap();
        DB::run(&mut kept, &db.order(6)).await.unwrap();
        kept.commit().await.unwrap();
        DB::run(&mut claim.begin().await.unwrap(), &db.order(7)).await.unwrap();
        claim.finish(ending).await.unwrap();
        assert_eq!(db.orders().await, orders);
    }
}

async fn work_is_stopped_at_its_time_limit<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let brief = shop.1.settings().to_builder().renew_for(Duration::ZERO);
    let brief = shop.1.with_settings(brief.lease(Duration::from_millis(200)).build().unwrap());
    let stuck = brief.call("alice", "a", &7).transact(&shop.0, async |tx, _| -> Result<(), _> {
        DB::run(tx, &db.order(7)).await?;
        pending().await
    });
    assert!(report(&stuck.await.unwrap_err()).contains("held its transaction for 200ms"));
    place(&db, &patient(&shop), "a", 5).await.unwrap();
    assert_eq!(db.orders().await, [5]);
}

async fn both_modes_share_their_records<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let call = |key| shop.1.call("alice", key, &5_i64);
    call("done").run(async |_| Ok(5)).await.unwrap();
    assert!(place(&db, &shop, "done", 5).await.unwrap().is_replay());

    call("lost").run(async |_| Err::<i64, _>("timed out".into())).await.unwrap_err();
    assert_matches!(place(&db, &shop, "lost", 5).await, Err(Error::OutcomeUnknown { .. }));

    call("freed").run(async |_| Err::<i64, _>(Failure::not_executed("busy"))).await.unwrap_err();
    let claim = hold(&db, &shop, "freed").await;
    assert_eq!(claim.attempt().fence().get(), 2);
    claim.finish(five()).await.unwrap();
    assert_eq!(call("freed").run(async |_| Ok(0)).await.unwrap().value, 5);
    assert_eq!(db.orders().await, [5]);
}

async fn an_expired_key_runs_again<DB: Db>(db: Fixture<DB>) {
    let (store, operation) = db.shop().await;
    let shop = (store, operation.with_retention(Duration::from_millis(50)));
    place(&db, &shop, "a", 5).await.unwrap();
    eventually(async || !place(&db, &shop, "a", 5).await.unwrap().is_replay()).await;
    assert_eq!(db.orders().await, [5, 5]);
}

async fn a_pool_of_one_serves_both_modes<DB: Db>(db: Fixture<DB>) {
    db.shop().await;
    let pool = db.pool(1).await;
    let store =
        db.builder().purge_every(Duration::from_millis(20)).open(pool.clone()).await.unwrap();
    let shop = (store.clone(), operation(&store));
    join_all((1..=12_i64).map(async |cents| {
        if cents % 2 == 0 {
            return place(&db, &shop, &cents.to_string(), cents).await.unwrap();
        }
        let work = async |_| {
            DB::run(&mut *pool.acquire().await?, &db.order(cents)).await?;
            Ok(cents)
        };
        shop.1.call("alice", cents.to_string(), &cents).run(work).await.unwrap()
    }))
    .await;
    assert_eq!(db.orders().await, (1..=12).collect::<Vec<_>>());
    pool.close().await;
}

async fn the_secret_the_replay_hook_and_the_observers_apply<DB: Db>(db: Fixture<DB>) {
    let (store, _) = db.shop().await;
    let seen = Arc::new(Mutex::new((Vec::new(), Vec::new())));
    let log = Arc::clone(&seen);
    let guard = Guard::builder(store.clone()).observer(move |event: &Event<'_>| match event {
        Event::Called { outcome, .. } => log.lock().unwrap().0.push(*outcome),
        Event::Executed { ending, .. } => log.lock().unwrap().1.push(*ending),
        _ => {}
    });
    let shop = (store.clone(), guard.build().operation("order"));
    place(&db, &shop, "a", -1).await.unwrap_err();
    place(&db, &shop, "a", 5).await.unwrap();
    let denied = shop.1.call("alice", "a", &5_i64).authorize_replay(async |_| false);
    assert_matches!(denied.claim_in(&store).await, Err(Error::ReplayDenied { .. }));
    let calls = vec![CallOutcome::Miss, CallOutcome::Miss, CallOutcome::Error];
    assert_eq!(
        *seen.lock().unwrap(),
        (calls, vec![EndingKind::NotExecuted, EndingKind::Succeeded])
    );

    let keyed = Guard::builder(store.clone()).secret(Secret::new([7; 32]).unwrap()).build();
    let keyed = place(&db, &(store.clone(), keyed.operation("order")), "a", 5).await;
    assert_matches!(keyed, Err(Error::SecretMismatch { .. }));
    let stranger = Guard::new(MemoryStore::builder().namespace("other".parse().unwrap()).build());
    let stranger = place(&db, &(store, stranger.operation("order")), "a", 5).await;
    assert!(report(&stranger.unwrap_err()).contains("use one store"));
    assert_eq!(db.orders().await, [5]);
}

async fn a_duplicate_on_another_node_is_in_progress_whatever_its_request<DB: Db>(db: Fixture<DB>) {
    let (shop, (store, operation)) = (db.shop().await, other_node(&db).await);
    let levels = [Isolation::ReadCommitted, Isolation::RepeatableRead, Isolation::Serializable];
    for level in levels {
        let (key, other) = (format!("{level:?}"), (store.with_isolation(level), operation.clone()));
        let claim = hold(&db, &(shop.0.with_isolation(level), shop.1.clone()), &key).await;
        for cents in [5, 6] {
            assert_matches!(place(&db, &other, &key, cents).await, Err(Error::InProgress { .. }));
        }
        claim.finish(five()).await.unwrap();
        assert!(place(&db, &other, &key, 5).await.unwrap().is_replay());
    }
    assert_eq!(db.orders().await, [5; 3]);
}

async fn an_open_transaction_stalls_no_other_key<DB: Db>(db: Fixture<DB>) {
    let (shop, other) = (db.shop().await, other_node(&db).await);
    // The transaction writes over an expired row, which the purge must then pass by.
    let held = shop.1.record_id("alice", "a").unwrap();
    _ = shop
        .0
        .insert(&held, entry(b"", Lifetime::Expires(Duration::from_millis(1))))
        .await
        .unwrap();
    eventually(async || shop.0.get(&held).await.unwrap().is_none()).await;
    let (over_expired, over_nothing) = (hold(&db, &shop, "a").await, hold(&db, &shop, "b").await);

    let rivals = ["a", "b"].map(async |key| {
        let id = shop.1.record_id("alice", key).unwrap();
        other.0.insert(&id, entry(b"rival", Lifetime::Kept)).await.unwrap()
    });
    let neighbours = async {
        let inserts =
            (0..100).map(async |_| other.0.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await);
        assert!(join_all(inserts).await.into_iter().all(|done| done.unwrap() == Inserted::Applied));
        place(&db, &other, "c", 1).await.unwrap();
        assert_eq!(other.0.purge(100.try_into().unwrap()).await.unwrap(), 0);
        over_expired.finish(five()).await.unwrap();
        over_nothing.finish(Ending::NotExecuted).await.unwrap();
    };
    let (rivals, ()) = tokio::join!(join_all(rivals), neighbours);
    assert_matches!(rivals[..], [Inserted::Exists(_), Inserted::Applied]);
}

async fn transactions_leave_a_connection_to_the_batches<DB: Db>(db: Fixture<DB>) {
    db.shop().await;
    let store = db.builder().open(db.pool(2).await).await.unwrap();
    let shop = (store.clone(), operation(&store));
    let claim = hold(&db, &shop, "a").await;
    let batch = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let inserted = store.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await;
        assert_eq!(inserted.unwrap(), Inserted::Applied);
        claim.finish(five()).await.unwrap();
    };
    let second = hold(&db, &shop, "b");
    tokio::join!(second, batch).0.finish(five()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_serialization_failure_is_not_executed_and_a_retry_runs() {
    let db = Fixture::<sqlx::Postgres>::new();
    let (store, operation) = db.shop().await;
    let shop = (store.with_isolation(Isolation::Serializable), operation);
    let mut claims = [hold(&db, &shop, "a").await, hold(&db, &shop, "b").await];
    // Each reads the table that the other has written to.
    for claim in &mut claims {
        sqlx::Postgres::run(claim, &format!("TABLE {}_orders", db.table)).await.unwrap();
    }
    let [first, second] = claims;
    first.finish(five()).await.unwrap();
    assert_matches!(second.finish(five()).await, Err(Error::NotExecuted { .. }));
    assert!(!place(&db, &patient(&shop), "b", 6).await.unwrap().is_replay());
    assert_eq!(db.orders().await, [5, 6]);
}

/// Fails to compile if the call's future, around a closure that borrows, is not `Send`.
#[tokio::test]
async fn a_call_can_run_on_a_spawned_task() {
    let db = Fixture::<sqlx::Sqlite>::new();
    let (store, operation) = db.shop().await;
    let task = tokio::spawn(async move {
        let name = String::from("alice");
        let call = operation.call(&name, "a", &());
        call.transact(&store, async |tx, _| {
            Ok(sqlx::query_scalar("SELECT upper(?)").bind(&name).fetch_one(tx).await?)
        })
        .await
    });
    let outcome: Outcome<String> = task.await.unwrap().unwrap();
    assert_eq!(outcome.value, "ALICE");
}
