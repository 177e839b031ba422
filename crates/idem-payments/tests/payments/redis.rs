//! Two processes on one Redis and one ledger.

use std::thread;

use idem_harness::Redis;

use crate::fixture::{Ledger, Payments};

#[test]
#[ignore = "needs Redis"]
fn two_processes_charge_each_key_once() {
    let (mut redis, ledger) = (Redis::start().unwrap(), Ledger::new());
    let start = || Payments::start_with(ledger.clone(), &redis.url(), &["--wait", "1m"]);
    let services = [start(), start()];

    let race = |key: &str| {
        let replies: Vec<_> = thread::scope(|scope| {
            let clients = services.iter().map(|service| service.client).cycle().take(6);
            let calls: Vec<_> =
                clients.map(|client| scope.spawn(move || client.pay(key, "ok"))).collect();
            calls.into_iter().map(|call| call.join().unwrap()).collect()
        });
        assert!(replies.iter().all(|reply| reply.status == 201 && reply.body == replies[0].body));
        let firsts = replies.iter().filter(|reply| !reply.is_replay()).count();
        (replies[0].json()["id"].clone(), firsts)
    };
    let keys = ["a", "b", "c", "d", "e"];
    let before = keys.map(race);
    redis.process().restart().unwrap();
    let after = keys.map(race);

    let charged = ledger.charges().into_iter().map(|charge| charge["id"].clone());
    assert_eq!(charged.clone().map(|id| (id, 1)).collect::<Vec<_>>(), before);
    assert_eq!(charged.map(|id| (id, 0)).collect::<Vec<_>>(), after);
}
