//! Which servers and URLs are refused, and what the user is told.

use std::time::Duration;

use idem_core::store::{
    Lifetime, Store,
    StoreErrorKind::{Misconfigured, Unavailable},
};
use idem_harness::{Port, Proxy, Redis as Server};
use idem_redis::{Durability, Redis};

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_server_with_no_append_only_file_needs_another_statement() {
    let server = Server::start_with(&["--appendonly", "no"]).unwrap();
    let error = refusal(server.url()).await;
    assert_eq!(error.kind(), Misconfigured);
    assert_says(&error, &server.addr().to_string());
    assert_says(&error, "set `appendonly yes`");

    connect(format!("{}?durability=replicas", server.url())).await;
    Redis::builder(server.url(), namespace()).durability(Durability::None).connect().await.unwrap();
    let error = refusal(format!("{}?wait=1", server.url())).await;
    assert_eq!(error.kind(), Unavailable);
    assert_says(&error, "0 replicas online");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_server_that_may_evict_is_refused_unless_nothing_is_relied_on() {
    let server = Server::start().unwrap();
    for policy in ["volatile-lru", "volatile-ttl", "allkeys-lfu"] {
        server.cli(&["CONFIG", "SET", "maxmemory-policy", policy]).unwrap();
        for query in ["", "durability=replicas", "wait=1"] {
            let error = refusal(format!("{}?{query}", server.url())).await;
            assert_eq!(error.kind(), Misconfigured);
            assert_says(&error, policy);
            assert_says(&error, "set `maxmemory-policy noeviction`");
        }
        connect(format!("{}?durability=none", server.url())).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_reconnect_checks_the_server_before_its_first_write() {
    let mut server = Server::start_with(&["--appendonly", "no"]).unwrap();
    server.cli(&["CONFIG", "SET", "appendonly", "yes"]).unwrap();
    let store = connect(server.url()).await.store();
    server.process().restart().unwrap();

    for _ in 0..3 {
        let error = store.insert(&fresh_id(), entry(1, Lifetime::Kept)).await.unwrap_err();
        assert_says(&error, "set `appendonly yes`");
    }
    assert_eq!(calls(&server, "set"), 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_server_that_turns_unsafe_is_left_until_it_is_mended() {
    let server = Server::start().unwrap();
    let store = connect(server.url()).await.store();
    server.cli(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]).unwrap();
    let error = eventually(async || store.get(&fresh_id()).await.err().ok_or("it answers")).await;
    assert_says(&error, "allkeys-lru");

    server.cli(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]).unwrap();
    eventually(async || store.get(&fresh_id()).await).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_server_that_is_away_or_silent_is_unavailable() {
    let nobody = Port::reserve().unwrap();
    assert_eq!(refusal(format!("redis://{}", nobody.addr())).await.kind(), Unavailable);

    let server = Server::start().unwrap();
    let (proxy, url) = Proxy::for_url(&server.url()).unwrap();
    proxy.stall();
    let error = refusal(format!("{url}?timeout=100ms")).await;
    assert_eq!(error.kind(), Unavailable);
    assert_says(&error, "did not answer in 100ms");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_url_of_the_wrong_topology_is_refused() {
    let bus = Port::reserve().unwrap();
    let node =
        Server::start_with(&["--cluster-enabled", "yes", "--cluster-port", &bus.to_string()]);
    let node = node.unwrap();
    assert_says(&refusal(node.url()).await, "redis+cluster://");

    let server = Server::start().unwrap();
    let error = refusal(format!("redis+cluster://{}", server.addr())).await;
    assert_eq!(error.kind(), Misconfigured);
    assert_says(&error, "cluster support disabled");
}

#[tokio::test]
async fn a_bad_url_is_refused_with_its_fault_and_is_never_quoted() {
    let nobody = Port::reserve().unwrap();
    for (url, fault) in [
        ("hunter2", "must start with"),
        ("http://:hunter2@HOST", "must start with"),
        ("redis+ring://:hunter2@HOST", "must start with"),
        ("redis://:hunter2@", "HOST:PORT"),
        ("redis://app:hunter2", "HOST:PORT"),
        ("redis://app:hunter2:6379", "HOST:PORT"),
        ("redis://app%3Ahunter2%40HOST", "HOST:PORT"),
        ("redis://localhost -a hunter2", "HOST:PORT"),
        ("redis+cluster://HOST,password=hunter2", "HOST:PORT"),
        ("redis://::1", "[ADDRESS]:PORT"),
        ("redis://[hunter2]", "[ADDRESS]:PORT"),
        ("redis://HOST/#hunter2", "a `#` part"),
        ("redis://hunter2@HOST", "no password"),
        ("redis://app:12/hunter2@HOST", "percent-encode"),
        ("redis://app:12?hunter2@HOST", "percent-encode"),
        ("redis://:hunter2%ff@HOST", "not UTF-8"),
        ("redis://HOST/hunter2", "database number"),
        ("redis://HOST,HOST", "several hosts"),
        ("redis+cluster://HOST/1", "only database 0"),
        ("redis+sentinel://HOST", "name for the primary"),
        ("redis+sentinel://HOST/main?sentinel_password=a&hunter2", "an option other than"),
        ("redis://HOST?sentinel_password=hunter2", "needs `redis+sentinel://`"),
        ("redis://HOST?durability=hunter2", "`durability` must be"),
        ("redis://HOST?environment=hunter2:{a}", "`environment` must be"),
        ("redis://HOST?environment=a&environment=b", "two different values"),
        ("redis://HOST?wait=0", "`wait` must be"),
        ("redis://HOST?wait=1&durability=none", "`wait` goes with"),
        ("redis://HOST?timeout=5", "`timeout` must be"),
        ("redis://HOST?timeout=0s", "`timeout` must be"),
        ("redis://HOST?tls_ca=ca.pem", "not a `rediss` URL"),
    ] {
        let error = refusal(url.replace("HOST", &nobody.addr().to_string())).await;
        assert_eq!(error.kind(), Misconfigured, "{url}");
        assert_says(&error, fault);
        assert!(!format!("{} {error:?}", story(&error)).contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn a_url_and_the_builder_must_agree() {
    let nobody = Port::reserve().unwrap();
    let url = format!("redis://{}?environment=live&timeout=1s", nobody.addr());
    let builder = |environment: &str| {
        let builder = Redis::builder(&url, namespace()).timeout(Duration::from_secs(1));
        builder.environment(environment.parse().unwrap())
    };
    assert_eq!(builder("live").connect().await.unwrap_err().kind(), Unavailable);
    let error = builder("test").connect().await.unwrap_err();
    assert_says(&error, "`environment` is given two different values");
}
