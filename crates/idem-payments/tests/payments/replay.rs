//! A retry is answered, and not charged.

use crate::fixture::Payments;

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
