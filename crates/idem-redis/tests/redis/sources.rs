//! Connections that the user brings.

use idem_harness::Redis as Server;

use crate::{conformance::assert_conforms, fleet::Fleet, support::*};

/// It conforms, comes back after a restart, and is checked like a URL.
async fn assert_serves(mut server: Server, source: impl Into<idem_redis::Source>) {
    let source = source.into();
    let fleet = Fleet::start(source.clone()).await;
    server.process().restart().unwrap();
    fleet.assert_each_key_ran_once().await;
    assert_conforms(source.clone()).await;

    server.cli(&["CONFIG", "SET", "appendonly", "no"]).unwrap();
    assert_says(&refusal(source).await, "set `appendonly yes`");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_client_serves_also_in_resp3() {
    let server = Server::start().unwrap();
    let client = redis::Client::open(format!("{}?protocol=resp3", server.url())).unwrap();
    assert_serves(server, client).await;
}

#[cfg(feature = "connection-manager")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_connection_manager_serves_but_never_waits() {
    use idem_redis::{Durability, Redis};
    use redis::aio::{ConnectionManager, ConnectionManagerConfig};

    let server = Server::start().unwrap();
    let client = redis::Client::open(server.url()).unwrap();
    let patient = ConnectionManagerConfig::new().set_response_timeout(None);
    let manager = Box::pin(ConnectionManager::new_with_config(client, patient)).await.unwrap();

    let wait = Durability::Wait(std::num::NonZeroU8::MIN);
    let waiting = Redis::builder(manager.clone(), namespace()).durability(wait).connect();
    assert_says(&waiting.await.unwrap_err(), "would stall");
    assert_serves(server, manager).await;
}

#[cfg(feature = "deadpool")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_pool_of_one_serves_and_stays_free_for_its_owner() {
    let server = Server::start().unwrap();
    let config = deadpool_redis::Config::from_url(server.url());
    let pool = config.builder().unwrap().max_size(1).build().unwrap();

    let _ours = connect(pool.clone()).await;
    assert_eq!(pool.status().size, 0, "the pool should have room for a connection");
    assert_serves(server, pool).await;
}
