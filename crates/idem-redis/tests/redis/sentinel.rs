//! A primary and a replica behind a Sentinel.

use idem_core::store::{Store, StoreErrorKind::Misconfigured};
use idem_harness::{Port, Redis as Server, RedisSentinel};

use crate::{fleet::Fleet, support::*};

fn deployment(settings: &[&str]) -> (Server, Server, RedisSentinel) {
    let primary = Server::start().unwrap();
    let replica = primary.start_replica().unwrap();
    let sentinel = RedisSentinel::start(&primary, settings).unwrap();
    (primary, replica, sentinel)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_failover_loses_no_record_that_was_waited_for() {
    let (mut primary, replica, sentinel) = deployment(&[]);
    let fleet = Fleet::start(format!("{}?wait=1", sentinel.url())).await;

    primary.process().kill().unwrap();
    fleet.wait_for_failures().await;
    let role = || replica.cli(&["ROLE"]).unwrap();
    eventually(async || role().starts_with("master").then_some(()).ok_or("a replica")).await;
    // It starts empty, so whatever replays has come through the failover.
    let _new_replica = replica.start_replica().unwrap();
    fleet.assert_each_key_ran_once().await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_silent_primary_is_left_once_the_sentinel_names_another() {
    let (mut primary, replica, sentinel) = deployment(&[]);
    // No timeout will end the connection within this test.
    let store = connect(format!("{}?durability=replicas&timeout=1h", sentinel.url())).await.store();
    let ids = open_records(&store, vec![fresh_id()]).await;
    let size = || replica.cli(&["DBSIZE"]).unwrap();
    eventually(async || (size() == "1").then_some(()).ok_or("not yet replicated")).await;

    primary.process().pause().unwrap();
    let read = tokio::time::timeout(std::time::Duration::from_mins(2), store.get(&ids[0]));
    assert!(read.await.unwrap().unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_sentinel_that_missed_a_failover_is_not_believed() {
    // Two sides of a split network, of which the second has failed over.
    let (_deposed, _its_replica, stale) = deployment(&[]);
    let (promoted, _replica, mut informed) = deployment(&["sentinel config-epoch main 1"]);
    let ids = open_records(&connect(promoted.url()).await.store(), vec![fresh_id()]).await;
    let url = format!("redis+sentinel://{},{}/main?durability=aof", stale.addr(), informed.addr());

    informed.process().kill().unwrap();
    let running = connect(&url).await.store();
    assert_eq!(running.get(&ids[0]).await.unwrap(), None);
    informed.process().restart().unwrap();

    let starting = connect(&url).await.store();
    assert!(starting.get(&ids[0]).await.unwrap().is_some());
    eventually(async || running.get(&ids[0]).await.ok().flatten().ok_or("on the old one")).await;

    informed.process().kill().unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(2200)).await;
    assert!(running.get(&ids[0]).await.unwrap().is_some(), "it should not go back");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn sentinels_are_asked_with_their_own_login() {
    let (_primary, _replica, mut sentinel) = deployment(&[
        "user default on >hunter2 +sentinel|master +sentinel|get-master-addr-by-name +info",
    ]);
    let (dead, live) = (Port::reserve().unwrap(), sentinel.addr());
    let url = |rest| format!("redis+sentinel://{0},{live},{0}/{rest}", dead.addr());
    for (url, words) in [
        (url("main?sentinel_password=hunter2"), "add `wait=1`"),
        (url("main?durability=aof"), "NOAUTH"),
        (url("other?durability=aof&sentinel_password=hunter2"), "No such master"),
        (format!("redis://:hunter2@{live}"), "it is a Sentinel"),
    ] {
        let error = refusal(url).await;
        assert_eq!(error.kind(), Misconfigured);
        assert_says(&error, words);
    }

    let store = connect(url("main/1?durability=aof&sentinel_password=hunter2")).await.store();
    // The primary goes on serving when no Sentinel answers a look.
    sentinel.process().kill().unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    store.get(&fresh_id()).await.unwrap();
}
