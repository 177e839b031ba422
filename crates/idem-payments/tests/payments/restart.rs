//! On a SQL store, a restart forgets nothing.

use std::process::Command;

use idem_harness::{Port, Process, Ready, Service};
use tempfile::TempDir;

use crate::fixture::{Client, Payments};

fn assert_replays_after_a_kill(process: &mut Process, client: Client) {
    let key = idem_core::keys::random();
    let first = client.pay(&key, "ok");
    assert_eq!((first.status, first.is_replay()), (201, false));
    process.restart().unwrap();
    let retry = client.pay(&key, "ok");
    assert_eq!((retry.status, retry.is_replay(), retry.body), (201, true, first.body));
}

fn assert_remembers(store: &str) {
    let mut payments = Payments::start(store, &[]);
    assert_replays_after_a_kill(&mut payments.process, payments.client);
    assert_eq!(payments.ledger.charges().len(), 1);
}

#[test]
fn the_default_store_outlives_a_kill() {
    let (dir, port) = (TempDir::new().unwrap(), Port::reserve().unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_idem-payments"));
    command.current_dir(&dir).args(["--listen", &port.addr().to_string()]);
    let mut process = Process::start(command, Ready::Logs("Listening on")).unwrap();
    assert_replays_after_a_kill(&mut process, Client { addr: port.addr() });
    assert!(dir.path().join("payments.db").is_file());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_outlives_a_kill() {
    assert_remembers(&Service::Postgres.url());
}

#[test]
#[ignore = "needs MariaDB or MySQL"]
fn mysql_outlives_a_kill() {
    assert_remembers(&Service::MySql.url());
}
