//! A retry is answered, and not charged.

use std::{sync::Barrier, thread};

use crate::fixture::{Payments, Reply};

#[test]
fn a_retry_is_replayed_and_charged_once() {
    let service = Payments::start("memory", &[]);
    let (first, retry) = (service.client.pay("k", "ok"), service.client.pay("k", "ok"));

    assert_eq!((first.status, first.is_replay()), (201, false));
    assert_eq!((retry.status, retry.is_replay()), (201, true));
    assert_eq!(retry.body, first.body);
    let id = first.json()["id"].as_str().unwrap().to_owned();
    assert_eq!(first.header("location"), Some(&*format!("/payments/{id}")));
    assert_eq!(retry.header("location"), first.header("location"));
    assert!(first.header("set-cookie").is_some());
    assert_eq!(retry.header("set-cookie"), None);

    let charges = service.ledger.charges();
    assert_eq!(charges.len(), 1);
    assert_eq!((&charges[0]["id"], &charges[0]["amount"]), (&id.into(), &1200.into()));
}

#[test]
fn another_request_under_the_key_is_refused() {
    let service = Payments::start("memory", &[]);
    service.client.pay("k", "ok");
    service.client.pay("k", "slow").assert_refused(422, "RESPONSE_MISMATCH");
    assert_eq!(service.ledger.charges().len(), 1);
}

/// Sends 200 copies of one slow payment at once.
fn duplicates(service: &Payments) -> Vec<Reply> {
    let (client, start) = (service.client, Barrier::new(200));
    let pay = || {
        start.wait();
        client.pay("k", "slow")
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..200).map(|_| scope.spawn(pay)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn two_hundred_concurrent_duplicates_charge_once() {
    let service = Payments::start("memory", &[]);
    let (paid, refused): (Vec<_>, Vec<_>) =
        duplicates(&service).into_iter().partition(|reply| reply.status == 201);
    assert_eq!(paid.iter().filter(|reply| !reply.is_replay()).count(), 1);
    for reply in refused {
        reply.assert_refused(409, "KEY_CONFLICT");
        assert_eq!(reply.header("retry-after"), Some("1"));
    }
    assert_eq!(service.ledger.charges().len(), 1);
}

#[test]
fn with_a_wait_two_hundred_concurrent_duplicates_get_one_response() {
    let service = Payments::start("memory", &["--wait", "2m"]);
    let replies = duplicates(&service);
    assert!(replies.iter().all(|reply| reply.status == 201 && reply.body == replies[0].body));
    assert_eq!(replies.iter().filter(|reply| reply.is_replay()).count(), 199);
    assert_eq!(service.ledger.charges().len(), 1);
}
