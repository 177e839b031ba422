//! A primary with a replica.

use std::assert_matches;

use idem_core::store::{
    Inserted, Lifetime, Replaced, Revision, Store, StoreErrorKind::Unavailable,
};
use idem_harness::Redis as Server;

use crate::{fleet::Fleet, support::*};

fn pair() -> (Server, Server) {
    let primary = Server::start().unwrap();
    let replica = primary.start_replica().unwrap();
    (primary, replica)
}

/// Swaps the roles with no loss of data, and keeps clients connected.
fn hand_over(from: &Server, to: &Server) {
    from.cli(&["FAILOVER"]).unwrap();
    to.wait_for_replica().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_primary_turned_replica_serves_nothing_until_it_is_primary_again() {
    let (first, second) = pair();
    let fleet = Fleet::start(first.url()).await;
    let idle = connect(first.url()).await.store();

    hand_over(&first, &second);
    idle.get(&fresh_id()).await.expect_err("a replica's copy may be stale");
    fleet.wait_for_failures().await;
    let error = refusal(first.url()).await;
    assert_eq!(error.kind(), Unavailable);
    assert_says(&error, "it is a replica");

    hand_over(&second, &first);
    fleet.assert_each_key_ran_once().await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn nothing_that_the_replica_lacks_is_released() {
    let (primary, mut replica) = pair();
    let hasty = connect(primary.url()).await.store();
    let url = format!("{}?wait=1&timeout=1s", primary.url());
    let mut careful = Vec::new();
    for _ in 0..5 {
        let store = connect(&url).await.store();
        eventually(async || store.get(&fresh_id()).await).await;
        careful.push(store);
    }

    replica.process().pause().unwrap();
    let (id, result) = (fresh_id(), entry(2, Lifetime::Expires(HOUR)));
    assert_eq!(hasty.insert(&id, result).await.unwrap(), Inserted::Applied);
    // Each is on a connection that has written nothing since the replica stopped.
    let (claim, other) = (entry(3, Lifetime::Unresolved), fresh_id());
    let (replay, repeat, read, absent) = tokio::join!(
        careful[0].insert(&id, claim),
        careful[1].replace(&id, Revision(1), result),
        careful[2].get(&id),
        careful[3].delete(&other, Revision(1)),
    );
    let write = careful[4].insert(&other, claim).await;
    for error in [replay.err(), repeat.err(), read.err(), absent.err(), write.err()] {
        let error = error.expect("the call should fail");
        assert!(error.may_have_applied());
        assert_says(&error, "0 of 1 replicas acknowledged");
    }

    replica.process().resume().unwrap();
    let repeat = eventually(async || careful[1].replace(&id, Revision(1), result).await).await;
    assert_matches!(repeat, Replaced::Changed(found) if found.revision == result.revision);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn calls_fail_while_the_replica_is_away() {
    let (primary, mut replica) = pair();
    let fleet = Fleet::start(format!("{}?wait=1&timeout=2s", primary.url())).await;
    replica.process().kill().unwrap();
    fleet.wait_for_failures().await;
    replica.process().restart().unwrap();
    fleet.assert_each_key_ran_once().await;
}
