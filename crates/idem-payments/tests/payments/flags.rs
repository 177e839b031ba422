//! The command line.

use std::{fs::File, io::read_to_string, process::Command};

use idem_harness::wait_for;

use crate::fixture::{Ledger, Payments, Reply};

#[test]
fn it_prints_curl_lines_for_the_address_that_it_listens_on() {
    let service = Payments::start("memory", &[]);
    let line = format!("curl -i http://{}/payments", service.client.addr);
    wait_for("the curl line", || Ok(service.process.log().find(&line))).unwrap();
}

#[test]
fn a_bad_flag_ends_it_with_the_cause() {
    let (running, ledger) = (Payments::start("memory", &[]), Ledger::new());
    let (taken, ledger) = (running.client.addr.to_string(), ledger.path().with_extension("new"));
    let usual =
        [("--listen", &*taken), ("--store", "memory"), ("--ledger", ledger.to_str().unwrap())];
    for (flag, value, cause) in [
        ("--listen", &*taken, "cannot listen"),
        ("--store", "nosuch://user:hunter2@localhost", "URL"),
        ("--ledger", "", "--ledger"),
        ("--lease", "0s", "lease"),
        ("--retention", "soon", "--retention"),
        ("--wait", "99years", "wait"),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_idem-payments"));
        command.args(usual.iter().filter(|(name, _)| *name != flag).flat_map(|(n, v)| [n, v]));
        let output = command.args([flag, value]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{flag}: {message}");
        assert!(!message.contains("hunter2"));
    }
}

#[test]
fn a_key_charges_again_once_its_retention_has_ended() {
    let service = Payments::start("memory", &["--retention", "100ms"]);
    service.client.pay("k", "ok");
    let fresh = || Ok(Some(service.client.pay("k", "ok")).filter(|reply| !reply.is_replay()));
    assert_eq!(wait_for("the record to expire", fresh).unwrap().status, 201);
    assert_eq!(service.ledger.charges().len(), 2);
}

#[test]
fn reconciling_finds_the_charge_of_a_handler_that_panicked() {
    let service = Payments::start("memory", &["--reconcile"]);
    service.client.pay("other", "ok");
    service.client.pay("k", "panic").assert_refused(500, "OUTCOME_UNKNOWN");
    let retry = service.client.pay("k", "panic");

    let charges = service.ledger.charges();
    assert_eq!((retry.status, retry.is_replay(), charges.len()), (201, true, 2));
    assert_eq!(retry.json()["id"], charges[1]["id"]);
}

#[test]
fn reconciling_settles_a_payment_whose_client_never_retries() {
    let ledger = Ledger::new();
    let store = format!("sqlite://{}", ledger.path().with_extension("db").display());
    let _sweeper =
        Payments::start_with(ledger.clone(), &store, &["--reconcile", "--lease", "100ms"]);
    // This one has no reconciler, so asking it again settles nothing.
    let service = Payments::start_with(ledger, &store, &[]);
    service.client.pay("k", "panic").assert_refused(500, "OUTCOME_UNKNOWN");

    let replay = || Ok(Some(service.client.pay("k", "panic")).filter(Reply::is_replay));
    let replay = wait_for("the sweeper", replay).unwrap();
    assert_eq!(replay.json()["id"], service.ledger.charges()[0]["id"]);
}

#[test]
fn reconciling_runs_a_payment_that_never_reached_the_ledger() {
    let service = Payments::start("memory", &["--reconcile"]);
    let path = service.ledger.path();
    std::fs::remove_file(&path).unwrap();
    std::fs::create_dir(&path).unwrap();
    assert_eq!(service.client.pay("k", "ok").status, 502);
    service.client.pay("k", "ok").assert_refused(500, "OUTCOME_UNKNOWN");

    std::fs::remove_dir(&path).unwrap();
    let retry = service.client.pay("k", "ok");
    assert_eq!((retry.status, retry.is_replay()), (201, false));
    assert_eq!(service.ledger.charges().len(), 1);
    assert_eq!(path.with_added_extension("voids").read_dir().unwrap().count(), 1);
}

#[test]
fn a_pause_longer_than_the_lease_is_unknown_until_the_handler_ends() {
    let service = Payments::start("memory", &["--lease", "100ms"]);
    let ledger = File::open(service.ledger.path()).unwrap();
    ledger.lock().unwrap();
    // One of the two holds the claim and waits for the ledger, so the other is refused.
    let (replies, reply) = std::sync::mpsc::channel();
    for socket in [(); 2].map(|()| service.client.begin_pay("k", "ok")) {
        let replies = replies.clone();
        std::thread::spawn(move || replies.send(read_to_string(socket).unwrap()));
    }
    assert!(reply.recv().unwrap().contains("IDEMPOTENCY."));

    service.process.pause().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    service.process.resume().unwrap();
    service.client.pay("k", "ok").assert_refused(500, "OUTCOME_UNKNOWN");

    drop(ledger);
    assert!(reply.recv().unwrap().starts_with("HTTP/1.1 201"));
    assert!(service.client.pay("k", "ok").is_replay());
    assert_eq!(service.ledger.charges().len(), 1);
}
