//! Group commit, and what calls in one batch must not do to each other.

use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use idem_core::store::{Inserted, Lifetime, Replaced, Store, StoreErrorKind};
use idem_harness::Service;
use sqlx::{Postgres, Sqlite, pool::PoolOptions};

use crate::fixture::{Db, Fixture, entry, eventually, fresh_id, report};

test_on!(any: [postgres, mysql, sqlite] [
    a_bad_cancelled_or_duplicate_entry_fails_no_neighbour,
    two_nodes_write_the_same_ids_in_opposite_orders,
    an_idle_store_holds_no_connection,
]);

test_on!(servers: [postgres, mysql] [sessions_in_any_time_zone_and_isolation_level_agree]);

async fn a_bad_cancelled_or_duplicate_entry_fails_no_neighbour<DB: Db>(db: Fixture<DB>) {
    let store = db.store().await;
    db.run(if DB::SERVICE.is_some() {
        "ALTER TABLE {table} ADD CHECK (length(record) <> 6)"
    } else {
        "CREATE TRIGGER picky BEFORE INSERT ON {table} WHEN length(new.record) = 6 \
         BEGIN SELECT RAISE(ABORT, 'refused'); END"
    })
    .await;
    let insert = async |id, bytes| store.insert(&id, entry(bytes, Lifetime::Kept)).await;
    let twice = fresh_id();

    assert!(insert(fresh_id(), &b"dropped"[..]).now_or_never().is_none());
    let (before, bad, duplicates, after) = tokio::join!(
        join_all((0..10).map(|_| insert(fresh_id(), b"good"))),
        insert(fresh_id(), b"secret"),
        join_all((0..5).map(|_| insert(twice, b"twice"))),
        join_all((0..10).map(|_| insert(fresh_id(), b"good"))),
    );
    assert!(before.into_iter().chain(after).all(|done| done.unwrap() == Inserted::Applied));
    let winners =
        duplicates.into_iter().map(Result::unwrap).filter(|done| *done == Inserted::Applied);
    assert_eq!(winners.count(), 1);
    let bad = bad.unwrap_err();
    assert!(!bad.may_have_applied(), "{}", report(&bad));
    assert!(!report(&bad).contains(&hex::encode("secret")), "{}", report(&bad));
}

async fn two_nodes_write_the_same_ids_in_opposite_orders<DB: Db>(db: Fixture<DB>) {
    let (here, there) = (db.store().await, db.store().await);
    for _ in 0..10 {
        let (ids, first) = ([(); 50].map(|()| fresh_id()), entry(b"first", Lifetime::Unresolved));
        // Each id passes through both writes, and each write must apply on exactly one node.
        let insert = async |store: &dyn Store, id| {
            store.insert(id, entry(b"mine", Lifetime::Unresolved)).await.unwrap()
                == Inserted::Applied
        };
        let (mine, theirs) = tokio::join!(
            join_all(ids.iter().map(|id| insert(&here, id))),
            join_all(ids.iter().rev().map(|id| insert(&there, id))),
        );
        assert!(mine.iter().zip(theirs.iter().rev()).all(|(mine, theirs)| mine != theirs));

        let ids = [(); 50].map(|()| fresh_id());
        join_all(ids.iter().map(async |id| here.insert(id, first).await.unwrap())).await;
        let replace = async |store: &dyn Store, id| {
            let replaced = store.replace(id, first.revision, entry(b"next", Lifetime::Kept)).await;
            replaced.unwrap() == Replaced::Applied
        };
        let (mine, theirs) = tokio::join!(
            join_all(ids.iter().map(|id| replace(&here, id))),
            join_all(ids.iter().rev().map(|id| replace(&there, id))),
        );
        assert!(mine.iter().zip(theirs.iter().rev()).all(|(mine, theirs)| mine != theirs));
    }
}

async fn an_idle_store_holds_no_connection<DB: Db>(db: Fixture<DB>) {
    let pool = db.pool(10).await;
    let store = db.builder().purge_every(Duration::from_secs(5)).open(pool.clone()).await.unwrap();
    join_all((0..200).map(async |_| store.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await))
        .await;
    eventually(async || pool.num_idle() == pool.size() as usize).await;
    pool.close().await;
    assert_eq!(store.get(&fresh_id()).await.unwrap_err().kind(), StoreErrorKind::Unavailable);
}

async fn sessions_in_any_time_zone_and_isolation_level_agree<DB: Db>(db: Fixture<DB>) {
    let settings = if DB::SERVICE == Some(Service::Postgres) {
        [
            "SET TIME ZONE 'Pacific/Kiritimati'; SET default_transaction_isolation = serializable",
            "SET TIME ZONE 'America/Anchorage'; SET default_transaction_isolation = 'repeatable read'",
        ]
    } else {
        [
            "SET time_zone = '+13:00'; SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE",
            "SET time_zone = '-09:00'; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        ]
    };
    let mut stores = Vec::new();
    for setting in settings {
        let pool =
            PoolOptions::new().after_connect(move |connection, _| DB::run(connection, setting));
        stores.push(db.builder().open(pool.connect_lazy(&db.url).unwrap()).await.unwrap());
    }
    let checks = [(0, 1), (1, 0)].repeat(50).into_iter().map(async |(writer, reader)| {
        let (writer, reader, id) = (&stores[writer], &stores[reader], fresh_id());
        let claim = entry(b"", Lifetime::Unresolved);
        assert_eq!(writer.insert(&id, claim).await.unwrap(), Inserted::Applied);
        assert!(reader.get(&id).await.unwrap().unwrap().age.unwrap() < Duration::from_mins(10));
        let result = entry(b"", Lifetime::Expires(Duration::from_mins(10)));
        assert_eq!(writer.replace(&id, claim.revision, result).await.unwrap(), Replaced::Applied);
        assert!(reader.get(&id).await.unwrap().is_some());
    });
    join_all(checks).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn calls_share_commits_within_bounds_and_a_replay_writes_nothing() {
    let db = Fixture::<Postgres>::new();
    let (store, ids) = (db.store().await, [(); 300].map(|()| fresh_id()));
    let insert = async |id, bytes| store.insert(&id, entry(bytes, Lifetime::Kept)).await.unwrap();
    // A row's `xmin` names the transaction that wrote it, and `xmax` one that locked it.
    let batches = "SELECT count(*) FROM {table} GROUP BY xmin::text ORDER BY 1 DESC";
    let marks = "SELECT sum(xmin::text::int8 + xmax::text::int8)::int8 FROM {table}";

    join_all(ids.map(|id| insert(id, &b"small"[..]))).await;
    let sizes = db.numbers(batches).await;
    assert!(sizes.len() < 30 && sizes[0] <= 64, "{sizes:?}");

    let before = db.numbers(marks).await;
    let replays = join_all(ids.map(|id| insert(id, b"again"))).await;
    assert!(replays.iter().all(|replay| matches!(replay, Inserted::Exists(_))));
    assert_eq!(db.numbers(marks).await, before);

    db.run("TRUNCATE {table}").await;
    let large = vec![7; 600 << 10];
    join_all(ids[..10].iter().map(|id| insert(*id, &large))).await;
    assert!(db.numbers(batches).await[0] <= 2);
}

#[tokio::test]
async fn a_full_sqlite_file_refuses_only_what_does_not_fit() {
    let db = Fixture::<Sqlite>::new();
    let cap = "PRAGMA max_page_count = 20";
    let pool = PoolOptions::new().after_connect(move |connection, _| Sqlite::run(connection, cap));
    let store = db.builder().open(pool.connect_lazy(&db.url).unwrap()).await.unwrap();
    let id = fresh_id();
    _ = store.insert(&id, entry(b"old", Lifetime::Kept)).await.unwrap();
    let large = vec![7; 1 << 19];
    let insert = async |bytes| store.insert(&fresh_id(), entry(bytes, Lifetime::Kept)).await;
    let (refused, fitting) = tokio::join!(insert(&large[..]), insert(b"small"));
    assert_eq!(refused.unwrap_err().kind(), StoreErrorKind::Full);
    assert_eq!(fitting.unwrap(), Inserted::Applied);
    assert_eq!(store.get(&id).await.unwrap().unwrap().bytes, "old");
}
