//! What each test card does, and what its retry gets.

use std::time::{Duration, Instant};

use idem_harness::wait_for;

use crate::fixture::{Payments, Reply};

/// The first reply, the retry's, and the number of charges.
fn twice(card: &str) -> (Reply, Reply, usize) {
    let service = Payments::start("memory", &[]);
    let (first, retry) = (service.client.pay("k", card), service.client.pay("k", card));
    (first, retry, service.ledger.charges().len())
}

#[test]
fn a_decline_an_error_and_a_stream_are_replayed() {
    for (card, status, charges) in [("declined", 402, 0), ("error", 500, 1), ("stream", 201, 1)] {
        let (first, retry, charged) = twice(card);
        assert_eq!((first.status, retry.status, charged), (status, status, charges), "{card}");
        assert_eq!((first.is_replay(), retry.is_replay()), (false, true), "{card}");
        assert_eq!(retry.json(), first.json(), "{card}");
    }
}

#[test]
fn a_stream_comes_in_chunks_over_a_second() {
    let service = Payments::start("memory", &[]);
    let sent = Instant::now();
    assert_eq!(service.client.pay("k", "stream").header("transfer-encoding"), Some("chunked"));
    assert!(sent.elapsed() >= Duration::from_secs(1));
}

#[test]
fn busy_charges_nothing_and_frees_the_key() {
    let service = Payments::start("memory", &[]);
    for (card, status, charges) in [("busy", 503, 0), ("busy", 503, 0), ("ok", 201, 1)] {
        let reply = service.client.pay("k", card);
        assert_eq!((reply.status, reply.is_replay()), (status, false));
        assert_eq!(service.ledger.charges().len(), charges);
    }
}

#[test]
fn a_panic_stays_unknown() {
    let (first, retry, charges) = twice("panic");
    first.assert_refused(500, "OUTCOME_UNKNOWN");
    retry.assert_refused(500, "OUTCOME_UNKNOWN");
    assert_eq!(charges, 1);
}

#[test]
fn a_large_response_arrives_whole_and_its_retry_is_pointed_to_it() {
    let (first, retry, charges) = twice("large");
    assert_eq!((first.status, first.body.len(), charges), (201, 2 << 20, 1));
    retry.assert_refused(500, "RESPONSE_NOT_KEPT");
    assert_eq!(retry.json()["original_status"], 201);
    assert_eq!(retry.json()["original_location"], first.header("location").unwrap());
}

#[test]
fn slow_and_streamed_payments_are_recorded_after_their_client_left() {
    for card in ["slow", "stream"] {
        let service = Payments::start("memory", &[]);
        let socket = service.client.begin_pay("k", card);
        service.ledger.wait_for_charges(1);
        drop(socket);
        let settled = || Ok(Some(service.client.pay("k", card)).filter(|r| r.status != 409));
        let retry = wait_for("the handler", settled).unwrap();
        let charges = service.ledger.charges();
        assert_eq!((retry.status, retry.is_replay(), charges.len()), (201, true, 1));
        assert_eq!(retry.json()["id"], charges[0]["id"]);
    }
}
