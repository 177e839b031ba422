use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use idem_harness::{Process, Ready, Service};

use crate::sandbox::{Sandbox, fails, passes};

/// `cargo xtask test` with a URL set for every service, so that it starts nothing.
fn xtask_test(sandbox: &Sandbox) -> Command {
    let mut xtask = sandbox.xtask("test");
    xtask.envs(Service::ALL.map(|service| (service.url_variable(), "given://by-the-user")));
    xtask
}

/// Like [`xtask_test`], on a machine that has no Redis and whose apt only repeats its arguments.
fn xtask_test_without_redis(sandbox: &Sandbox) -> Command {
    for program in ["bin/apt-get", "bin/sudo"] {
        script(sandbox, program, "echo \"apt was told: $*\"");
    }
    let mut xtask = xtask_test(sandbox);
    xtask.env("PATH", sandbox.path("bin"));
    xtask.env_remove("TEST_REDIS_URL").env_remove("TEST_REDIS_SERVER");
    xtask
}

fn script(sandbox: &Sandbox, file: &str, body: &str) {
    sandbox.write(file, &format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(sandbox.path(file), Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_missing_server_is_named_and_nothing_is_installed() {
    let sandbox = Sandbox::new();
    let printed = fails(&mut xtask_test_without_redis(&sandbox), "Redis: install redis-server");
    assert!(!printed.contains("apt was told") && !printed.contains("$ cargo"), "{printed}");
}

#[test]
fn install_asks_apt_for_the_missing_server_and_says_so() {
    let sandbox = Sandbox::new();
    let mut xtask = xtask_test_without_redis(&sandbox);
    let printed = fails(xtask.arg("--install"), "Installing with apt: redis-server");
    let mut told = printed.lines().filter(|line| line.starts_with("apt was told"));
    assert!(told.any(|line| line.contains("--no-install-recommends redis-server")), "{printed}");
}

#[test]
fn a_server_program_that_does_not_exist_is_an_error() {
    let sandbox = Sandbox::new();
    fails(xtask_test(&sandbox).env("TEST_REDIS_SERVER", "/no/such"), "TEST_REDIS_SERVER is");
}

#[test]
fn ignored_tests_behind_features_run_and_arguments_narrow_them() {
    let sandbox = Sandbox::new();
    let failing = "#[cfg(feature = \"a\")] #[test] #[ignore] fn hidden() { panic!(\"it ran\") }";
    sandbox.package("crates/good", "").package("crates/bad", "[features]\na = []");
    sandbox.write("crates/bad/src/lib.rs", failing);

    fails(&mut xtask_test(&sandbox), "it ran");
    passes(xtask_test(&sandbox).args(["--", "-p", "good"]));
    passes(xtask_test(&sandbox).args(["--", "--lib", "--", "--skip", "hidden"]));
}

#[test]
#[ignore = "needs Redis"]
fn a_server_is_started_for_an_unset_url_and_stopped_on_a_signal() {
    let sandbox = Sandbox::new();
    script(&sandbox, "cargo", "echo \"$TEST_REDIS_URL $TEST_AMQP_URL testing\"; exec sleep 600");
    let mut xtask = xtask_test(&sandbox);
    xtask.env("CARGO", sandbox.path("cargo")).env_remove("TEST_REDIS_URL");
    let mut xtask = Process::start(xtask, Ready::Logs("testing")).unwrap();

    let log = xtask.log();
    let seen = log.lines().find_map(|line| line.strip_suffix(" given://by-the-user testing"));
    let redis = seen.and_then(|url| url.strip_prefix("redis://")).expect(&log);
    assert!(TcpStream::connect(redis).is_ok());
    assert!(!xtask.terminate().unwrap().success());
    assert!(TcpStream::connect(redis).is_err());
}
