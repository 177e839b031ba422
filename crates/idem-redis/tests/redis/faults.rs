//! One server, and what can go wrong with it.

use std::assert_matches;

use idem_core::{
    Error, Guard, Operation,
    store::{
        Lifetime, Store,
        StoreErrorKind::{Full, TimedOut, Unavailable},
    },
};
use idem_harness::{Proxy, Redis as Server};

use crate::{
    fleet::{Fleet, Ledger},
    support::*,
};

/// A service behind a proxy, with its scripts loaded.
struct Proxied {
    server: Server,
    proxy: Proxy,
    charge: Operation,
    ledger: Ledger,
}

impl Proxied {
    async fn start() -> Self {
        let server = Server::start().unwrap();
        let (proxy, url) = Proxy::for_url(&server.url()).unwrap();
        let charge = Guard::new(connect(url).await.store()).operation("charge");
        let ledger = Ledger::default();
        ledger.call(&charge, "warm-up").await.unwrap();
        Self { server, proxy, charge, ledger }
    }

    async fn assert_ran_once(&self, key: &str) {
        let outcome = eventually(async || self.ledger.call(&self.charge, key).await).await;
        assert_eq!(self.ledger.receipts(key), [outcome.value]);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_lost_reply_to_a_claim_or_a_finish_goes_unnoticed() {
    let service = Proxied::start().await;
    for (lost, command) in ["\r\nNX\r\n", "EVALSHA"].into_iter().enumerate() {
        service.proxy.drop_reply_to(command);
        let key = format!("key-{lost}");
        let outcome = service.ledger.call(&service.charge, &key).await.unwrap();
        assert_eq!(service.proxy.dropped_replies(), lost + 1);
        assert!(outcome.is_recorded() && !outcome.is_replay());
        service.assert_ran_once(&key).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_claim_that_landed_unheard_is_in_doubt_and_is_withdrawn() {
    let service = Proxied::start().await;
    service.proxy.refuse();
    service.proxy.drop_reply_to("\r\nNX\r\n");
    let error = service.ledger.call(&service.charge, "key").await.unwrap_err();
    // The repeat could not connect, but that says nothing of the first copy.
    assert_matches!(&error, Error::Store(error) if error.may_have_applied());
    assert_eq!(service.ledger.receipts("key"), []);

    let error = service.ledger.call(&service.charge, "unsent").await.unwrap_err();
    assert_matches!(&error, Error::Store(error) if error.kind() == Unavailable);
    service.proxy.accept().unwrap();
    service.assert_ran_once("key").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_claim_that_finds_its_first_copy_and_is_then_refused_is_withdrawn() {
    let service = Proxied::start().await;
    let scripts = |rule| service.server.cli(&["ACL", "SETUSER", "default", rule]).unwrap();
    // The repeat finds the first copy, and the script that would read its age is refused.
    scripts("-evalsha");
    service.proxy.drop_reply_to("\r\nNX\r\n");
    let error = service.ledger.call(&service.charge, "key").await.unwrap_err();
    assert_matches!(&error, Error::Store(error) if error.may_have_applied());
    assert_eq!(service.ledger.receipts("key"), []);

    scripts("+evalsha");
    service.assert_ran_once("key").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_result_is_recorded_after_an_outage_that_began_while_the_work_ran() {
    let service = Proxied::start().await;
    let work = async |_| {
        service.proxy.refuse();
        service.proxy.cut();
        Ok(service.ledger.charge("key"))
    };
    let outcome = service.charge.call("acct", "key", &1200).run(work).await.unwrap();
    assert!(!outcome.is_recorded());
    service.proxy.accept().unwrap();
    service.assert_ran_once("key").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_full_server_refuses_new_keys_and_still_replays_and_records() {
    let service = Proxied::start().await;
    let limit = |bytes| service.server.cli(&["CONFIG", "SET", "maxmemory", bytes]).unwrap();
    let work = async |_| {
        limit("1");
        Ok(service.ledger.charge("running"))
    };
    assert!(service.charge.call("acct", "running", &1200).run(work).await.unwrap().is_recorded());
    assert!(service.ledger.call(&service.charge, "running").await.unwrap().is_replay());
    assert!(service.charge.guard().unresolved().next().await.is_none());

    let error = service.ledger.call(&service.charge, "new").await.unwrap_err();
    assert_matches!(&error, Error::Store(error) if error.kind() == Full);
    assert_eq!(service.ledger.receipts("new"), []);
    limit("0");
    service.assert_ran_once("new").await;
    service.assert_ran_once("running").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn calls_end_during_a_stall_and_its_late_writes_do_no_harm() {
    let server = Server::start().unwrap();
    let (proxy, url) = Proxy::for_url(&server.url()).unwrap();
    let fleet = Fleet::start(format!("{url}?timeout=1500ms")).await;
    proxy.stall();
    // The second round outlasts the connection.
    fleet.wait_for_failures().await;
    fleet.wait_for_failures().await;
    proxy.resume();
    fleet.assert_each_key_ran_once().await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_silent_connection_times_out_by_itself() {
    let mut server = Server::start().unwrap();
    let url = format!("{}?timeout=300ms", server.url());
    let store = eventually(async || idem_redis::RedisStore::connect(&url, namespace()).await).await;
    server.process().pause().unwrap();
    let error = store.insert(&fresh_id(), entry(1, Lifetime::Kept)).await.unwrap_err();
    assert_eq!(error.kind(), TimedOut);
    server.process().resume().unwrap();
    eventually(async || store.get(&fresh_id()).await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_crash_and_restart_lose_no_record() {
    let mut server = Server::start().unwrap();
    let fleet = Fleet::start(server.url()).await;
    for _ in 0..2 {
        server.process().kill().unwrap();
        fleet.wait_for_failures().await;
        server.process().restart().unwrap();
        fleet.wait_for_progress().await;
    }
    fleet.assert_each_key_ran_once().await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_listing_misses_nothing_over_a_restart() {
    let mut server = Server::start().unwrap();
    let store = connect(server.url()).await.store();
    let ids = open_records(&store, (0..1000).map(|_| fresh_id()).collect()).await;
    let mut pages = 0;
    let restart = async || {
        pages += 1;
        if pages == 2 {
            // The new process hashes keys differently, so the cursor means nothing to it.
            server.process().restart().unwrap();
            eventually(async || store.get(&ids[0]).await).await;
        }
    };
    assert_eq!(list(&store, restart).await, ids);
    assert!(pages > 2);
}
