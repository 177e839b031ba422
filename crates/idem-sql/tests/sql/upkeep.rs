//! The purge.

use std::{num::NonZeroUsize, time::Duration};

use futures_util::future::join_all;
use idem_core::store::{Inserted, Lifetime, Replaced, Store};
use sqlx::{Postgres, pool::PoolOptions};

use crate::{
    fixture::{AT_GATE, Db, Fixture, entry, eventually, fresh_id},
    transactions::{five, hold},
};

test_on!(any: [postgres, mysql, sqlite] [
    nodes_purge_together_and_keep_what_has_not_expired,
    a_purge_does_not_hide_that_a_delete_applied,
    purging_goes_on_after_it_has_failed,
]);

test_on!(servers: [postgres, mysql] [a_purge_waits_for_no_open_transaction]);

async fn nodes_purge_together_and_keep_what_has_not_expired<DB: Db>(db: Fixture<DB>) {
    let store = db.store().await;
    let lasting =
        [Lifetime::Unresolved, Lifetime::Kept, Lifetime::Expires(Duration::from_hours(1))];
    let lifetimes =
        std::iter::repeat_n(Lifetime::Expires(Duration::from_millis(1)), 2500).chain(lasting);
    join_all(
        lifetimes.map(async |life| store.insert(&fresh_id(), entry(b"", life)).await.unwrap()),
    )
    .await;
    assert_eq!(store.purge(1200.try_into().unwrap()).await.unwrap(), 1200);

    let node = async || db.builder().purge_every(Duration::from_millis(20)).connect(&db.url).await;
    let _nodes = tokio::try_join!(node(), node(), node()).unwrap();
    eventually(async || db.numbers("SELECT count(*) FROM {table}").await[0] <= 3).await;
    let page = store.unresolved(None, 10.try_into().unwrap()).await.unwrap();
    assert_eq!((page.records.len(), db.numbers("SELECT count(*) FROM {table}").await[0]), (1, 3));
}

async fn a_purge_does_not_hide_that_a_delete_applied<DB: Db>(db: Fixture<DB>) {
    let store = db.store().await;
    let deletes = join_all((0..8).map(async |_| {
        for _ in 0..25 {
            let (id, kept) = (fresh_id(), entry(b"", Lifetime::Kept));
            _ = store.insert(&id, kept).await.unwrap();
            assert_eq!(store.delete(&id, kept.revision).await.unwrap(), Replaced::Applied);
        }
    }));
    let purges = async {
        loop {
            store.purge(100.try_into().unwrap()).await.unwrap();
        }
    };
    tokio::select! {
        _ = deletes => {}
        () = purges => {}
    }
}

async fn purging_goes_on_after_it_has_failed<DB: Db>(db: Fixture<DB>) {
    let period = Duration::from_millis(10);
    let store = db.builder().purge_every(period).connect(&db.url).await.unwrap();
    db.run("ALTER TABLE {table} RENAME TO {table}_away").await;
    tokio::time::sleep(period * 10).await;
    db.run("ALTER TABLE {table}_away RENAME TO {table}").await;

    _ = store.insert(&fresh_id(), entry(b"", Lifetime::Expires(period))).await.unwrap();
    eventually(async || db.numbers("SELECT count(*) FROM {table}").await == [0]).await;
}

async fn a_purge_waits_for_no_open_transaction<DB: Db>(db: Fixture<DB>) {
    let shop = db.shop().await;
    let claim = hold(&db, &shop, "a").await;
    // Planners choose by how much of the table is to go.
    for count in [1, 2, 5, 20, 200] {
        join_all((0..count).map(async |_| {
            let (id, kept) = (fresh_id(), entry(b"", Lifetime::Kept));
            _ = shop.0.insert(&id, kept).await.unwrap();
            _ = shop.0.delete(&id, kept.revision).await.unwrap();
        }))
        .await;
        assert_eq!(shop.0.purge(1000.try_into().unwrap()).await.unwrap(), count);
    }
    claim.finish(five()).await.unwrap();
}

/// Rows of different partitions can have the same `ctid`.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_purge_of_a_partitioned_table_keeps_what_has_not_expired() {
    let db = Fixture::<Postgres>::new();
    let store = db.store().await;
    db.run(
        "ALTER TABLE {table} RENAME TO {table}_plain; \
         CREATE TABLE {table} (LIKE {table}_plain INCLUDING ALL) PARTITION BY HASH (id); \
         CREATE TABLE {table}_0 PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER 0); \
         CREATE TABLE {table}_1 PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
    )
    .await;
    let lifetimes = [Lifetime::Unresolved, Lifetime::Expires(Duration::from_millis(1))].repeat(50);
    let insert = async |life| store.insert(&fresh_id(), entry(b"", life)).await.unwrap();
    join_all(lifetimes.into_iter().map(insert)).await;
    eventually(async || {
        store.purge(100.try_into().unwrap()).await.unwrap();
        db.numbers("SELECT count(expires_at) FROM {table}").await == [0]
    })
    .await;
    assert_eq!(db.numbers("SELECT count(*) FROM {table}").await, [50]);
}

/// The purge has its snapshot, and waits in a trigger while a new record replaces the expired one.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_purge_outlives_a_racing_write_where_sessions_are_serializable() {
    let db = Fixture::<Postgres>::new();
    let (writer, id) = (db.store().await, fresh_id());
    let options = (*writer.pool().connect_options()).clone();
    let options = options.options([("default_transaction_isolation", "serializable")]);
    let purger = db.builder().open(PoolOptions::new().connect_lazy_with(options)).await.unwrap();
    _ = writer.insert(&id, entry(b"", Lifetime::Expires(Duration::from_millis(1)))).await.unwrap();
    eventually(async || writer.get(&id).await.unwrap().is_none()).await;

    db.gate("TRIGGER gate BEFORE DELETE ON {table}").await;
    let gate = db.close_gate().await;
    let write = async {
        eventually(async || !db.numbers(AT_GATE).await.is_empty()).await;
        assert_eq!(
            writer.insert(&id, entry(b"", Lifetime::Kept)).await.unwrap(),
            Inserted::Applied
        );
        drop(gate);
    };
    assert_eq!(tokio::join!(purger.purge(NonZeroUsize::MIN), write).0.unwrap(), 0);
    assert!(writer.get(&id).await.unwrap().is_some());
}
