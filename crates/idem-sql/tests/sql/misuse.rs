//! Work that mishandles its transaction, and other users of the pool that leave one open.

use std::time::Duration;

use futures_util::FutureExt;
use idem_core::{
    Ending, Error, Payload,
    store::{Inserted, Lifetime, Store},
};
use idem_harness::Service;
use sqlx::{Connection, Postgres, Sqlite};

use crate::{
    fixture::{Db, Fixture, entry, eventually, fresh_id, operation, report},
    transactions::{five, hold, place},
};

test_on!(any: [postgres, mysql, sqlite] [
    a_nested_transaction_left_open_commits_nothing,
    writes_after_the_transaction_has_ended_are_never_repeated,
    a_transaction_left_open_in_the_pool_swallows_no_record,
]);

test_on!(servers: [postgres, mysql] [work_that_commits_by_itself_does_not_run_again]);

fn endings() -> [Ending; 3] {
    [five(), Ending::Failed(Payload::encode(&()).unwrap()), Ending::NotExecuted]
}

async fn a_nested_transaction_left_open_commits_nothing<DB: Db>(db: Fixture<DB>) {
    db.shop().await;
    let store = db.builder().open(db.pool(1).await).await.unwrap();
    let shop = (store.clone(), operation(&store).with_wait(Duration::from_mins(1)));
    for ending in endings() {
        let mut claim = hold(&db, &shop, "a").await;
        std::mem::forget(claim.begin().await.unwrap());
        match claim.finish(ending.clone()).await {
            Ok(()) => assert_eq!(ending, Ending::NotExecuted),
            Err(error) => assert!(report(&error).contains("left a nested transaction open")),
        }
        assert_eq!(db.orders().await, [0; 0]);
    }
    place(&db, &shop, "a", 6).await.unwrap();
    assert_eq!(db.orders().await, [6]);
}

/// A deadlock on MySQL and a full disk on SQLite end it as `ROLLBACK` does. So does sqlx on a
/// server, when a nested `begin` is cancelled.
async fn writes_after_the_transaction_has_ended_are_never_repeated<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let cases = [false, true].into_iter().flat_map(|by_sqlx| endings().map(|end| (by_sqlx, end)));
    for (cents, (by_sqlx, ending)) in (10..).zip(cases) {
        let key = cents.to_string();
        let mut claim = hold(&db, &shop, &key).await;
        if by_sqlx && DB::SERVICE.is_some() {
            // A `begin` that gets its answer at once is not cancelled.
            while claim.begin().now_or_never().is_some() {}
        } else {
            DB::run(&mut claim, "ROLLBACK").await.unwrap();
        }
        _ = DB::run(&mut claim, &db.order(cents)).await;
        let finished = claim.finish(ending.clone()).await;
        let has_escaped = db.orders().await.contains(&cents);
        let retry = place(&db, &shop, &key, 5).await;

        assert_eq!(has_escaped, DB::SERVICE == Some(Service::Postgres), "{by_sqlx} {ending:?}");
        if has_escaped {
            assert!(matches!(finished, Err(Error::OutcomeUnknown { .. })), "{finished:?}");
            assert!(matches!(retry, Err(Error::OutcomeUnknown { .. })), "{retry:?}");
        } else {
            assert_eq!(finished.is_ok(), ending == Ending::NotExecuted);
            assert!(matches!(finished, Ok(()) | Err(Error::NotExecuted { .. })), "{finished:?}");
            assert!(!retry.unwrap().is_replay());
        }
    }
}

async fn work_that_commits_by_itself_does_not_run_again<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let mut claim = hold(&db, &shop, "a").await;
    DB::run(&mut claim, "COMMIT").await.unwrap();
    drop(claim);
    assert!(matches!(place(&db, &shop, "a", 5).await, Err(Error::InProgress { .. })));

    let mut claim = hold(&db, &shop, "b").await;
    DB::run(&mut claim, "COMMIT").await.unwrap();
    claim.finish(five()).await.unwrap();
    assert!(place(&db, &shop, "b", 5).await.unwrap().is_replay());
    assert_eq!(db.orders().await, [5, 5]);
}

#[tokio::test]
async fn work_on_sqlite_cannot_commit_by_itself() {
    let db = Fixture::<Sqlite>::new();
    let shop = db.shop().await;
    let mut claim = hold(&db, &shop, "a").await;
    Sqlite::run(&mut claim, "COMMIT").await.unwrap_err();
    assert!(matches!(claim.finish(five()).await, Err(Error::NotExecuted { .. })));
    place(&db, &shop, "a", 6).await.unwrap();
    assert_eq!(db.orders().await, [6]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn work_that_ignores_an_error_on_postgres_is_no_success() {
    let db = Fixture::<Postgres>::new();
    let shop = db.shop().await;
    let mut claim = hold(&db, &shop, "a").await;
    Postgres::run(&mut claim, &db.order(-1)).await.unwrap_err();
    assert!(matches!(claim.finish(five()).await, Err(Error::NotExecuted { .. })));
    place(&db, &shop, "a", 6).await.unwrap();
    assert_eq!(db.orders().await, [6]);
}

/// On MySQL, a cancelled `Pool::begin` leaves a connection in this state.
async fn a_transaction_left_open_in_the_pool_swallows_no_record<DB: Db>(db: Fixture<DB>) {
    let own = db.store().await;
    let lent = db.builder().open(db.pool(1).await).await.unwrap();
    for (records, store) in (1..).zip([own, lent]) {
        let pool = store.pool();
        DB::run(&mut pool.acquire().await.unwrap(), "BEGIN").await.unwrap();
        eventually(async || pool.num_idle() == 1).await;
        let inserted = store.insert(&fresh_id(), entry(b"", Lifetime::Unresolved)).await;
        assert_eq!(inserted.unwrap(), Inserted::Applied);
        assert_eq!(db.numbers("SELECT count(*) FROM {table}").await, [records]);
    }
}
