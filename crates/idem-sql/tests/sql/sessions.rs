//! What a transaction leaves in its session, where the pool's next user or a pooler would find it.

use std::assert_matches;

use idem_core::{Error, store::StoreErrorKind};
use sqlx::{Postgres, pool::PoolOptions};

use crate::{
    fixture::{Db, Fixture, operation, report},
    transactions::{endings, five, hold, place},
};

test_on!(any: [postgres, mysql, sqlite] [a_connection_returns_to_the_pool_as_it_was]);

async fn a_connection_returns_to_the_pool_as_it_was<DB: Db>(db: Fixture<DB>) {
    let (other, pool) = (db.shop().await, db.pool(1).await);
    // It lasts as long as the connection does.
    let mark = "CREATE TEMPORARY TABLE mark (one INT)";
    DB::run(&mut pool.acquire().await.unwrap(), mark).await.unwrap();
    let store = db.builder().open(pool.clone()).await.unwrap();
    let shop = (store.clone(), operation(&store));
    let write = async || {
        let sql = format!("{}; DELETE FROM mark", db.order(1));
        DB::run(&mut pool.acquire().await.unwrap(), &sql).await.unwrap();
    };

    for (key, ending) in ["a", "b", "c"].into_iter().zip(endings()) {
        hold(&db, &shop, key).await.finish(ending).await.unwrap();
        write().await;
    }
    place(&db, &other, "d", 5).await.unwrap();
    assert!(place(&db, &shop, "d", 5).await.unwrap().is_replay());
    write().await;
    assert_eq!(db.orders().await, [1, 1, 1, 1, 5, 5]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_fails_ends_its_session() {
    let db = Fixture::<Postgres>::new();
    let mut claim = hold(&db, &db.shop().await, "a").await;
    // Such a cursor is read at the commit, and no sooner.
    let cursor = "DECLARE late CURSOR WITH HOLD FOR SELECT 1 / (0 * random())";
    Postgres::run(&mut claim, cursor).await.unwrap();
    let error = claim.finish(five()).await.unwrap_err();
    assert_matches!(error, Error::NotExecuted { .. });
    assert!(report(&error).contains("severity: Fatal"), "{}", report(&error));
    assert_eq!(db.orders().await, [0; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_deferred_trigger_may_catch_its_own_errors() {
    let db = Fixture::<Postgres>::new();
    let shop = db.shop().await;
    db.run(
        "CREATE FUNCTION {table}_catch() RETURNS trigger LANGUAGE plpgsql \
         AS 'BEGIN RAISE division_by_zero; EXCEPTION WHEN OTHERS THEN RETURN NULL; END'; \
         CREATE CONSTRAINT TRIGGER catch AFTER INSERT ON {table}_orders \
         INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {table}_catch()",
    )
    .await;
    place(&db, &shop, "a", 5).await.unwrap();
    assert_eq!(db.orders().await, [5]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_deferred_trigger_may_defer_constraints_again() {
    let db = Fixture::<Postgres>::new();
    let shop = db.shop().await;
    db.run(
        "CREATE TABLE {table}_seats (seat INT CONSTRAINT {table}_one UNIQUE INITIALLY DEFERRED); \
         CREATE FUNCTION {table}_swap() RETURNS trigger LANGUAGE plpgsql \
         AS 'BEGIN SET CONSTRAINTS {table}_one DEFERRED; INSERT INTO {table}_seats VALUES (1), (1); \
         DELETE FROM {table}_seats; RETURN NULL; END'; \
         CREATE CONSTRAINT TRIGGER swap AFTER INSERT ON {table}_orders \
         INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {table}_swap()",
    )
    .await;
    place(&db, &shop, "a", 5).await.unwrap();
    assert_eq!(db.orders().await, [5]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_was_made_read_only_stays_so() {
    let db = Fixture::<Postgres>::new();
    let (store, _) = db.shop().await;
    let options = (*store.pool().connect_options()).clone();
    let options = options.options([("default_transaction_read_only", "on")]);
    let store = db.builder().open(PoolOptions::new().connect_lazy_with(options)).await.unwrap();
    match place(&db, &(store.clone(), operation(&store)), "a", 5).await {
        Err(Error::Store(error)) => assert_eq!(error.kind(), StoreErrorKind::Unavailable),
        other => panic!("{other:?}"),
    }
    assert_eq!(db.orders().await, [0; 0]);
}
