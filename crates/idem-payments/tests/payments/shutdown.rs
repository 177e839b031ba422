//! What a signal does to the service.

use std::{
    io::read_to_string,
    time::{Duration, Instant},
};

use crate::fixture::Payments;

#[test]
fn sigterm_and_sigint_end_an_idle_service_cleanly() {
    let mut service = Payments::start("memory", &[]);
    assert!(service.process.terminate().unwrap().success());
    service.process.restart().unwrap();
    assert!(service.process.interrupt().unwrap().success());
}

#[test]
fn sigterm_lets_a_waiting_client_have_its_response() {
    let mut service = Payments::start("memory", &[]);
    let socket = service.client.begin_pay("k", "slow");
    service.ledger.wait_for_charges(1);
    assert!(service.process.terminate().unwrap().success());
    assert!(read_to_string(socket).unwrap().starts_with("HTTP/1.1 201"));
}

#[test]
fn sigterm_waits_for_a_handler_whose_client_left() {
    let mut service = Payments::start("memory", &[]);
    let sent = Instant::now();
    let socket = service.client.begin_pay("k", "slow");
    service.ledger.wait_for_charges(1);
    drop(socket);
    assert!(service.process.terminate().unwrap().success());
    assert!(sent.elapsed() >= Duration::from_secs(3), "the slow card was cut short");
}

#[test]
fn a_half_sent_request_does_not_keep_the_service_from_stopping() {
    let mut service = Payments::start("memory", &[]);
    let mut socket = std::net::TcpStream::connect(service.client.addr).unwrap();
    std::io::Write::write_all(&mut socket, b"POST /payments HTTP/1.1\r\nauth").unwrap();
    service.client.pay("k", "ok");
    assert!(service.process.terminate().unwrap().success());
}
