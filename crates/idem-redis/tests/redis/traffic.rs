//! What calls cost the server.

use futures_util::future::try_join_all;
use idem_core::{
    Guard,
    store::{Lifetime, Replaced, Revision, Store},
};
use idem_harness::Redis as Server;

use crate::{fleet::Ledger, support::*};

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_claim_and_a_replay_are_one_command_and_a_finish_is_one_script() {
    let server = Server::start().unwrap();
    let charge = Guard::new(connect(server.url()).await.store()).operation("charge");
    let ledger = Ledger::default();
    ledger.call(&charge, "warm-up").await.unwrap();
    server.cli(&["CONFIG", "RESETSTAT"]).unwrap();

    // The script's own `SET` counts too.
    let counts = || ["set", "evalsha", "eval"].map(|command| calls(&server, command));
    ledger.call(&charge, "key").await.unwrap();
    assert_eq!(counts(), [2, 1, 0]);
    assert!(ledger.call(&charge, "key").await.unwrap().is_replay());
    assert_eq!(counts(), [3, 1, 0]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn finishes_that_are_ready_together_share_a_script_that_is_loaded_on_demand() {
    let server = Server::start().unwrap();
    let store = connect(server.url()).await.store();
    // More than the queue holds.
    let ids = open_records(&store, (0..5000).map(|_| fresh_id()).collect()).await;
    for revision in 1..3 {
        server.cli(&["SCRIPT", "FLUSH"]).unwrap();
        server.cli(&["CONFIG", "RESETSTAT"]).unwrap();
        let next = entry(revision + 1, Lifetime::Kept);
        let writes = ids.iter().map(|id| store.replace(id, Revision(revision), next));
        let replaced = try_join_all(writes).await.unwrap();
        assert!(replaced.iter().all(|replaced| *replaced == Replaced::Applied));
        assert_ne!(calls(&server, "eval"), 0);
        assert!(calls(&server, "eval") + calls(&server, "evalsha") < 500);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn adapters_share_one_connection_that_closes_with_the_last() {
    let server = Server::start().unwrap();
    let wait_for_clients = async |count| {
        // The one that asks is a client too.
        let clients = || statistic(&server, "clients", "connected_clients:") - 1;
        eventually(async || if clients() == count { Ok(()) } else { Err(clients()) }).await;
    };
    let redis = connect(server.url()).await;
    let adapters = (redis.store(), redis.locks(), redis.cache());
    drop(redis);
    adapters.0.get(&fresh_id()).await.unwrap();
    wait_for_clients(1).await;
    drop(adapters);
    wait_for_clients(0).await;
}
