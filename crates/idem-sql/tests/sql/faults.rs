//! Restarts, broken connections and lost replies.

use std::{assert_matches, time::Duration};

use futures_util::future::join_all;
use idem_core::{
    Ending, Error, Guard, Payload, Settings,
    store::{Inserted, Lifetime, Store, StoreErrorKind},
};
use idem_harness::{Process, Proxy};
use idem_sql::SqlStore;
use sqlx::{MySql, Postgres, pool::PoolOptions};

use crate::{
    fixture::{AT_GATE, Db, Fixture, entry, eventually, fresh_id, operation},
    transactions::{five, hold, place},
};

test_on!(servers: [postgres, mysql] [
    cut_connections_never_run_work_twice,
    a_connection_that_never_answers_is_replaced,
    a_stalled_database_gives_errors_and_then_heals,
    a_lost_reply_to_commit_is_settled_by_claiming_again,
    a_commit_that_cannot_be_settled_is_left_to_a_retry,
    a_connection_killed_during_the_work_rolls_back,
]);

/// A shop whose connections pass through a proxy.
async fn behind_proxy<DB: Db>(db: &Fixture<DB>) -> (Proxy, (SqlStore<DB>, idem_core::Operation)) {
    db.shop().await;
    let (proxy, url) = Proxy::for_url(&db.url).unwrap();
    // TLS would hide the statements from the proxy.
    let off = if DB::NAME == "MySQL" { "disabled" } else { "disable" };
    let url = format!("{url}{}sslmode={off}", if url.contains('?') { '&' } else { '?' });
    let store = db.builder().connect(&url).await.unwrap();
    (proxy, (store.clone(), operation(&store).with_wait(Duration::from_mins(1))))
}

async fn cut_connections_never_run_work_twice<DB: Db>(db: Fixture<DB>) {
    let (proxy, (_, operation)) = behind_proxy(&db).await;
    let runs = std::sync::Mutex::new(Vec::new());
    let callers = (0..20).map(async |caller| {
        for key in caller * 10..caller * 10 + 10 {
            let work = async |_| {
                runs.lock().unwrap().push(key);
                if key % 25 == 0 {
                    proxy.drop_next_reply();
                }
                Ok(key)
            };
            let call = || operation.call("alice", key.to_string(), &()).run(work);
            eventually(async || call().await.is_ok_and(|done| done.is_replay())).await;
        }
    });
    join_all(callers).await;
    let mut runs = runs.into_inner().unwrap();
    runs.sort_unstable();
    assert_eq!(runs, (0..200).collect::<Vec<_>>());
    assert!(proxy.dropped_replies() > 0);
}

async fn a_connection_that_never_answers_is_replaced<DB: Db>(db: Fixture<DB>) {
    let (store, _) = db.shop().await;
    // A lock on the table holds up the workers' statements, as a dead route would.
    let mut locker = db.connection().await;
    let lock =
        if DB::NAME == "MySQL" { "LOCK TABLES {table} WRITE" } else { "BEGIN; LOCK {table}" };
    DB::run(&mut locker, &lock.replace("{table}", &db.table)).await.unwrap();
    let id = fresh_id();
    let stuck = tokio::time::timeout(Duration::from_millis(500), store.get(&id)).await;
    assert!(stuck.is_err());
    eventually(async || store.pool().size() as usize == store.pool().num_idle()).await;
    drop(locker);
    assert_eq!(store.get(&id).await.unwrap(), None);
}

async fn a_stalled_database_gives_errors_and_then_heals<DB: Db>(db: Fixture<DB>) {
    let (proxy, shop) = behind_proxy(&db).await;
    place(&db, &shop, "warm", 1).await.unwrap();
    let brief = shop.1.settings().to_builder().store_timeout(Duration::from_millis(200));
    let brief = (shop.0.clone(), shop.1.with_settings(brief.build().unwrap()));
    let leased = |operation: &idem_core::Operation, value| {
        let operation = operation.clone();
        async move { operation.call("alice", "leased", &()).run(async |_| Ok(value)).await }
    };

    proxy.stall();
    assert_matches!(leased(&brief.1, 1).await, Err(Error::Store(_)));
    assert_matches!(place(&db, &brief, "a", 5).await, Err(Error::Store(_)));
    proxy.resume();
    assert_eq!(leased(&shop.1, 2).await.unwrap().value, 2);
    assert!(!place(&db, &shop, "a", 6).await.unwrap().is_replay());
    assert_eq!(db.orders().await, [1, 6]);
}

async fn a_lost_reply_to_commit_is_settled_by_claiming_again<DB: Db>(db: Fixture<DB>) {
    let (proxy, shop) = behind_proxy(&db).await;
    let claim = hold(&db, &shop, "a").await;
    proxy.drop_reply_to("COMMIT");
    claim.finish(five()).await.unwrap();
    assert_eq!(proxy.dropped_replies(), 1);
    assert!(place(&db, &shop, "a", 5).await.unwrap().is_replay());
    assert_eq!(db.orders().await, [5]);
}

async fn a_commit_that_cannot_be_settled_is_left_to_a_retry<DB: Db>(db: Fixture<DB>) {
    let (proxy, shop) = behind_proxy(&db).await;
    let brief = Settings::builder().store_timeout(Duration::from_secs(5)).build().unwrap();
    let options = (*shop.0.pool().connect_options()).clone();
    let pool = PoolOptions::new().max_connections(1).connect_lazy_with(options);
    let store = db.builder().open(pool).await.unwrap();
    let brief = (store.clone(), Guard::builder(store).settings(brief).build().operation("order"));
    let claim = hold(&db, &brief, "a").await;
    proxy.drop_reply_to("COMMIT");
    proxy.refuse();
    assert_matches!(claim.finish(five()).await, Err(Error::InProgress { .. }));
    assert_eq!(proxy.dropped_replies(), 1);
    proxy.accept().unwrap();
    assert!(place(&db, &shop, "a", 5).await.unwrap().is_replay());
    assert_eq!(db.orders().await, [5]);
}

async fn a_connection_killed_during_the_work_rolls_back<DB: Db>(db: Fixture<DB>) {
    let (proxy, shop) = behind_proxy(&db).await;
    let claim = hold(&db, &shop, "a").await;
    proxy.cut();
    assert_matches!(claim.finish(five()).await, Err(Error::NotExecuted { .. }));
    eventually(async || place(&db, &shop, "a", 6).await.is_ok()).await;
    assert_eq!(db.orders().await, [6]);
}

/// The commit waits in a trigger while its client is cut off, so a read would find nothing.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_commit_still_on_its_way_is_waited_for() {
    let db = Fixture::<Postgres>::new();
    let (proxy, shop) = behind_proxy(&db).await;
    db.gate(
        "CONSTRAINT TRIGGER gate AFTER INSERT ON {table}_orders INITIALLY DEFERRED FOR EACH ROW",
    )
    .await;
    for (key, commits) in [("killed", false), ("slow", true)] {
        let gate = db.close_gate().await;
        let finish = tokio::spawn(hold(&db, &shop, key).await.finish(five()));
        eventually(async || !db.numbers(AT_GATE).await.is_empty()).await;
        proxy.cut();
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert!(!finish.is_finished());
        if !commits {
            db.run(&AT_GATE.replace("pid", "pg_terminate_backend(pid, 60000)")).await;
        }
        drop(gate);
        match finish.await.unwrap() {
            Ok(()) => assert!(commits),
            Err(error) => assert!(!commits && matches!(error, Error::NotExecuted { .. })),
        }
        assert_eq!(db.orders().await.len(), usize::from(commits));
    }
}

async fn outlives_a_crash<DB: Db>(db: &Fixture<DB>, server: &mut Process) {
    let shop = db.shop().await;
    let charge = |key| shop.1.call("alice", key, &());
    charge("leased").run(async |_| Ok(1)).await.unwrap();
    place(db, &shop, "committed", 1).await.unwrap();
    let open = hold(db, &shop, "open").await;

    server.kill().unwrap();
    let refused = charge("new").run(async |_| -> Result<i32, _> { panic!("nothing should run") });
    assert_matches!(refused.await, Err(Error::Store(_)));
    assert_matches!(open.finish(five()).await, Err(Error::NotExecuted { .. }));
    server.restart().unwrap();

    let healed = async || charge("new").run(async |_| Ok(2)).await.is_ok_and(|new| new.value == 2);
    eventually(healed).await;
    assert_eq!(charge("leased").run(async |_| Ok(0)).await.unwrap().value, 1);
    assert!(place(db, &shop, "committed", 1).await.unwrap().is_replay());
    assert!(!place(db, &shop, "open", 5).await.unwrap().is_replay());
    assert_eq!(db.orders().await, [1, 5]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_outlives_a_crash_of_postgres() {
    let mut server = idem_harness::Postgres::start().unwrap();
    let db = Fixture::<Postgres>::at(server.url());
    idem_testkit::conformance::run(outlives_a_crash(&db, server.process()));
}

#[test]
#[ignore = "needs MariaDB or MySQL"]
fn a_store_outlives_a_crash_of_mysql() {
    let mut server = idem_harness::MySql::start().unwrap();
    let db = Fixture::<MySql>::at(server.url());
    idem_testkit::conformance::run(outlives_a_crash(&db, server.process()));
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL"]
async fn a_record_over_the_packet_limit_is_too_large_and_fails_no_neighbour() {
    let db = Fixture::<MySql>::new();
    let shop = db.shop().await;
    let limit = db.numbers("SELECT @@max_allowed_packet").await[0];
    let huge = vec![7; limit.try_into().unwrap()];
    let insert = async |bytes| shop.0.insert(&fresh_id(), entry(bytes, Lifetime::Kept)).await;
    let (before, refused, after) = tokio::join!(insert(&b"a"[..]), insert(&huge), insert(b"b"));
    assert_eq!(refused.unwrap_err().kind(), StoreErrorKind::TooLarge);
    assert_eq!((before.unwrap(), after.unwrap()), (Inserted::Applied, Inserted::Applied));

    hold(&db, &shop, "a").await.finish(Ending::Succeeded(Payload::raw(huge))).await.unwrap();
    assert_matches!(place(&db, &shop, "a", 5).await, Err(Error::ResultNotKept { .. }));
    assert_eq!(db.orders().await, [5]);
}
