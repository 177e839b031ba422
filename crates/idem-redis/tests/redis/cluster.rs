//! Three primaries.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use idem_core::{
    RecordId,
    lock::{LockProvider, Owner},
    store::{Store, StoreErrorKind::Misconfigured},
};
use idem_harness::RedisCluster;
use tokio::{runtime::Handle, task::block_in_place};

use crate::{conformance::assert_conforms, fleet::Fleet, support::*};

fn slot(id: &RecordId) -> u16 {
    let tag = URL_SAFE_NO_PAD.encode(id.as_bytes());
    crc16::State::<crc16::XMODEM>::calculate(tag.as_bytes()) % 16384
}

fn id_in(slots: std::ops::RangeInclusive<u16>) -> RecordId {
    std::iter::repeat_with(fresh_id).find(|id| slots.contains(&slot(id))).unwrap()
}

fn errors(cluster: &mut RedisCluster, code: &str) -> u64 {
    let label = format!("errorstat_{code}:count=");
    cluster.nodes().iter().map(|node| statistic(node, "errorstats", &label)).sum()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn calls_go_straight_to_the_primary_that_has_their_key() {
    let mut cluster = RedisCluster::start().unwrap();
    assert_conforms(cluster.url()).await;
    assert!(cluster.nodes().iter().all(|node| calls(node, "set") > 0));
    assert_eq!(errors(&mut cluster, "MOVED"), 0);

    let last = &cluster.nodes()[2];
    last.cli(&["CONFIG", "SET", "appendonly", "no"]).unwrap();
    let last = last.addr().to_string();
    assert_says(&refusal(cluster.url()).await, &format!("{last}: it has no append-only file"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn slots_move_under_load() {
    let mut cluster = RedisCluster::start().unwrap();
    let redis = connect(cluster.url()).await;
    let (locks, lock) = (redis.locks(), id_in(0..=0));
    let first = locks.acquire(&lock, Owner(1), HOUR).await.unwrap().unwrap();

    let fleet = Fleet::start(cluster.url()).await;
    for direction in [(0, 1), (1, 2)] {
        let midway = || {
            Handle::current().block_on(async {
                assert!(locks.renew(&lock, Owner(1), HOUR).await.unwrap());
                let rival = locks.acquire(&lock, Owner(2), HOUR).await;
                assert!(!matches!(rival, Ok(Some(_))), "{rival:?}");
                fleet.wait_for_progress().await;
            });
        };
        block_in_place(|| cluster.move_slots(0..=1023, direction, midway)).unwrap();
    }
    assert!(locks.release(&lock, Owner(1)).await.unwrap());
    assert!(locks.acquire(&lock, Owner(2), HOUR).await.unwrap() > Some(first));
    fleet.assert_each_key_ran_once().await;
    assert_ne!(errors(&mut cluster, "ASK"), 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_listing_misses_nothing_when_a_slot_moves_behind_it() {
    let cluster = RedisCluster::start().unwrap();
    let store = connect(cluster.url()).await.store();
    let ids = open_records(&store, (0..60).map(|_| fresh_id()).collect()).await;
    let mut is_first_page = true;
    let shuffle = async || {
        if std::mem::take(&mut is_first_page) {
            // Whichever primary was scanned first, it gains a record from one that was not.
            for (from, slots) in [0..5461, 5461..10922, 10922..16384].iter().enumerate() {
                let slot = ids.iter().map(slot).find(|slot| slots.contains(slot)).unwrap();
                cluster.move_slots(slot..=slot, (from, (from + 1) % 3), || ()).unwrap();
            }
        }
    };
    assert_eq!(list(&store, shuffle).await, ids);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_replica_takes_over_from_the_only_seed() {
    let mut cluster = RedisCluster::start().unwrap();
    cluster.add_replicas().unwrap();
    let error = refusal(cluster.url()).await;
    assert_eq!(error.kind(), Misconfigured);
    assert_says(&error, "add `wait=1`");

    let fleet = Fleet::start(format!("{}?wait=1", cluster.url())).await;
    let reader = connect(format!("{}?durability=replicas", cluster.url())).await.store();
    let ids = open_records(
        &connect(format!("{}?wait=1", cluster.url())).await.store(),
        vec![id_in(0..=5000)],
    )
    .await;

    cluster.nodes()[0].process().kill().unwrap();
    fleet.wait_for_failures().await;
    cluster.nodes()[3].cli(&["CLUSTER", "FAILOVER", "TAKEOVER"]).unwrap();
    assert!(eventually(async || reader.get(&ids[0]).await).await.is_some());

    // It comes back as the replica that the fleet waits for.
    cluster.nodes()[0].process().restart().unwrap();
    fleet.assert_each_key_ran_once().await;
}
