//! Work that mishandles its transaction, and other users of the pool that leave one open.

use std::{assert_matches, time::Duration};

use futures_util::{FutureExt, future::join_all};
use idem_core::{
    Ending, Error,
    store::{Inserted, Lifetime, Store},
};
use sqlx::{Connection, Database, MySql, Postgres, Sqlite};

use crate::{
    fixture::{Db, Fixture, entry, eventually, fresh_id, operation, report},
    transactions::{endings, five, hold, place},
};

test_on!(any: [postgres, mysql, sqlite] [
    a_nested_transaction_left_open_commits_nothing,
    no_write_commits_after_the_transaction_has_ended,
    a_transaction_left_open_in_the_pool_swallows_no_record,
    a_transaction_left_open_in_the_pool_ends_before_a_claim,
]);

test_on!(servers: [postgres, mysql] [
    work_that_commits_by_itself_does_not_run_again,
    work_that_retries_after_a_deadlock_writes_once,
]);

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

/// Writes an order in a nested transaction, as a function that is handed a connection would.
async fn order_nested<DB: Db>(connection: &mut DB::Connection, sql: &str) -> sqlx::Result<()> {
    let mut nested = connection.begin().await?;
    DB::run(&mut nested, sql).await?;
    nested.commit().await
}

/// A deadlock on MySQL and a full disk on SQLite end it as `ROLLBACK` does. So does sqlx on a
/// server, when a nested `begin` is cancelled.
async fn no_write_commits_after_the_transaction_has_ended<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let patient = (shop.0.clone(), shop.1.with_wait(Duration::from_mins(1)));
    let cases = [false, true].into_iter().flat_map(|by_sqlx| endings().map(|end| (by_sqlx, end)));
    for (case, (by_sqlx, ending)) in cases.enumerate() {
        let key = case.to_string();
        let mut claim = hold(&db, &shop, &key).await;
        if by_sqlx && DB::SERVICE.is_some() {
            // A `begin` that gets its answer at once is not cancelled.
            while claim.begin().now_or_never().is_some() {}
        } else {
            DB::run(&mut claim, "ROLLBACK").await.unwrap();
        }
        for _ in 0..3 {
            _ = DB::run(&mut claim, &db.order(7)).await;
            _ = order_nested::<DB>(&mut claim, &db.order(8)).await;
        }
        let finished = claim.finish(ending.clone()).await;
        assert_eq!(db.orders().await, vec![6; case], "{by_sqlx} {ending:?}");
        assert_eq!(finished.is_ok(), ending == Ending::NotExecuted);
        assert_matches!(finished, Ok(()) | Err(Error::NotExecuted { .. }));
        assert!(!place(&db, &patient, &key, 6).await.unwrap().is_replay());
    }
}

/// The loser ignores the error and tries again, in a nested transaction that then fails to begin.
async fn work_that_retries_after_a_deadlock_writes_once<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    db.run("CREATE TABLE {table}_seats (seat INT PRIMARY KEY)").await;
    let take = |seat| format!("INSERT INTO {}_seats VALUES ({seat})", db.table);
    let mut claims = [hold(&db, &shop, "0").await, hold(&db, &shop, "1").await];
    for (seat, claim) in claims.iter_mut().enumerate() {
        DB::run(claim, &take(seat)).await.unwrap();
    }
    let rivals = claims.into_iter().enumerate().map(async |(seat, mut claim)| {
        if DB::run(&mut claim, &take(1 - seat)).await.is_err() {
            for _ in 0..4 {
                _ = order_nested::<DB>(&mut claim, &db.order(7)).await;
            }
        }
        claim.finish(five()).await
    });
    let finished = join_all(rivals).await;
    let errors: Vec<_> = finished.into_iter().filter_map(Result::err).collect();
    assert_matches!(errors[..], [Error::NotExecuted { .. }]);
    assert_eq!(db.orders().await, [5]);
}

async fn work_that_commits_by_itself_does_not_run_again<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    for (case, ending) in endings().map(Some).into_iter().chain([None]).enumerate() {
        let key = case.to_string();
        let mut claim = hold(&db, &shop, &key).await;
        DB::run(&mut claim, "COMMIT").await.unwrap();
        if let Some(ending) = ending {
            let error = claim.finish(ending).await.unwrap_err();
            assert_matches!(error, Error::OutcomeUnknown { .. });
            assert!(report(&error).contains("committed its transaction"));
        } else {
            drop(claim);
        }
        assert_matches!(place(&db, &shop, &key, 5).await, Err(Error::InProgress { .. }));
    }
    assert_eq!(db.orders().await, [5; 4]);
}

#[tokio::test]
async fn work_on_sqlite_cannot_commit_by_itself() {
    let db = Fixture::<Sqlite>::new();
    let shop = db.shop().await;
    let mut claim = hold(&db, &shop, "a").await;
    Sqlite::run(&mut claim, "COMMIT").await.unwrap_err();
    assert_matches!(claim.finish(five()).await, Err(Error::NotExecuted { .. }));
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
    assert_matches!(claim.finish(five()).await, Err(Error::NotExecuted { .. }));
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

async fn a_transaction_left_open_in_the_pool_ends_before_a_claim<DB: Db>(db: Fixture<DB>) {
    db.shop().await;
    let pool = db.pool(1).await;
    let store = db.builder().open(pool.clone()).await.unwrap();
    let shop = (store.clone(), operation(&store));
    // A guard's first call starts with a batch, which would end that transaction for it.
    place(&db, &shop, "a", 5).await.unwrap();
    let abandoned = format!("BEGIN; {}", db.order(7));
    DB::run(&mut pool.acquire().await.unwrap(), &abandoned).await.unwrap();
    place(&db, &shop, "b", 6).await.unwrap();
    let expected: &[i64] = if DB::NAME == MySql::NAME { &[5, 6, 7] } else { &[5, 6] };
    assert_eq!(db.orders().await, expected);
}
