//! What is kept in Redis. Every later release must read these keys and values.

use idem_core::{
    RecordId,
    cache::CacheProvider,
    lock::{LockProvider, Owner},
    store::{
        Entry, Lifetime, Replaced, Revision, Store,
        StoreErrorKind::{Corrupt, TooLarge},
    },
};
use idem_harness::Redis as Server;

use crate::support::*;

const ID: RecordId = RecordId::from_bytes([0xfb; 32]);
const TAG: &str = "{-_v7-_v7-_v7-_v7-_v7-_v7-_v7-_v7-_v7-_v7-_s}";

fn seconds_left(server: &Server, key: &str) -> i64 {
    server.cli(&["TTL", key]).unwrap().parse().unwrap()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_record_is_its_revision_its_lifetime_and_its_bytes() {
    let server = Server::start().unwrap();
    let store = connect(server.url()).await.store();
    let (key, revision) = (format!("app:default:idem:r1:{TAG}"), u64::from_be_bytes(*b"revision"));
    for (lifetime, value, seconds) in [
        (Lifetime::Unresolved, "revisionUrecord", 3_153_600_000),
        (Lifetime::Expires(HOUR), "revisionErecord", 3600),
        (Lifetime::Kept, "revisionKrecord", -1),
    ] {
        let _ = store.insert(&ID, entry(revision, lifetime)).await.unwrap();
        assert_eq!(server.cli(&["GET", &key]).unwrap(), value);
        assert!((seconds - 600..=seconds).contains(&seconds_left(&server, &key)));
        assert_eq!(store.delete(&ID, Revision(revision)).await.unwrap(), Replaced::Applied);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn locks_and_cache_entries_have_keys_of_their_own_that_all_expire() {
    let server = Server::start().unwrap();
    let redis = connect(format!("{}?environment=live&purpose=pay", server.url())).await;
    let owner = Owner(u128::from_be_bytes(*b"sixteen-of-owner"));
    let token = redis.locks().acquire(&ID, owner, HOUR).await.unwrap().unwrap();
    redis.cache().upsert(&ID, b"entry", HOUR).await.unwrap();

    for (kind, value, seconds) in [
        ("l1", format!("sixteen-of-owner{token}"), 3600),
        ("f1", token.to_string(), 300),
        ("c1", "entry".into(), 3600),
    ] {
        let key = format!("app:live:pay:{kind}:{TAG}");
        assert_eq!(server.cli(&["GET", &key]).unwrap(), value);
        assert!((seconds - 200..=seconds).contains(&seconds_left(&server, &key)), "{key}");
    }
    assert_eq!(server.cli(&["DBSIZE"]).unwrap(), "3");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_foreign_value_is_corrupt_and_harms_no_other_record() {
    let server = Server::start().unwrap();
    let store = connect(server.url()).await.store();
    let key = format!("app:default:idem:r1:{TAG}");
    let others = open_records(&store, vec![fresh_id()]).await;
    for [command, value] in [["SET", ""], ["SET", "revisionXrecord"], ["LPUSH", "item"]] {
        server.cli(&["DEL", &key]).unwrap();
        server.cli(&[command, &key, value]).unwrap();
        let next = entry(1, Lifetime::Unresolved);
        assert_eq!(store.get(&ID).await.unwrap_err().kind(), Corrupt);
        assert_eq!(store.insert(&ID, next).await.unwrap_err().kind(), Corrupt);
        assert_eq!(store.delete(&ID, Revision(1)).await.unwrap_err().kind(), Corrupt);

        // These two share one run of the script.
        let replace = |id| store.replace(id, Revision(1), next);
        let (foreign, other) = tokio::join!(replace(&ID), replace(&others[0]));
        assert_eq!((foreign.unwrap_err().kind(), other.unwrap()), (Corrupt, Replaced::Applied));
        assert_eq!(list(&store, async || ()).await, others);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_value_over_the_limit_is_refused_unsent() {
    let server = Server::start().unwrap();
    let store = connect(server.url()).await.store();
    let huge = Entry { bytes: &vec![0; 64 << 20], ..entry(1, Lifetime::Kept) };
    assert_eq!(store.insert(&ID, huge).await.unwrap_err().kind(), TooLarge);
    assert_eq!(store.replace(&ID, Revision(1), huge).await.unwrap_err().kind(), TooLarge);
    assert!(statistic(&server, "stats", "total_net_input_bytes:") < 1 << 20);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_200_byte_result_takes_at_most_400_bytes() {
    let server = Server::start().unwrap();
    let url = format!("{}?environment=production", server.url());
    let store = idem_redis::RedisStore::connect(url, "payments".parse().unwrap()).await.unwrap();
    let charge = idem_core::Guard::new(store).operation("charge");
    charge.call("acct", "key", &1).run(|_| async { Ok("x".repeat(200)) }).await.unwrap();

    let keys = server.cli(&["KEYS", "*"]).unwrap();
    let usage = |key| server.cli(&["MEMORY", "USAGE", key]).unwrap().parse::<u32>().unwrap();
    let largest = keys.lines().map(usage).max().unwrap();
    println!("MEMORY USAGE: {largest}");
    assert!((250..=400).contains(&largest), "{largest} bytes");
}
