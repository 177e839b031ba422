//! The purge.

use std::time::Duration;

use futures_util::future::join_all;
use idem_core::store::{Lifetime, Store};

use crate::fixture::{Db, Fixture, entry, eventually, fresh_id};

test_on!(any: [postgres, mysql, sqlite] [nodes_purge_together_and_keep_what_has_not_expired]);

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
