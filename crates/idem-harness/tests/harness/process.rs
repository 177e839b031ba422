use std::process::Command;
use std::{assert_matches, fs};

use idem_harness::{Process, Ready, wait_for};

fn shell(script: &str) -> anyhow::Result<Process> {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    Process::start(command, Ready::Logs("up"))
}

/// A process with a child, and that child's id.
fn parent_and_child() -> (Process, String) {
    let parent = shell("sleep 600 & echo $! up; wait").unwrap();
    let child = parent.log().split(' ').next().unwrap().to_owned();
    (parent, child)
}

fn state(pid: &str) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

#[test]
fn a_failed_start_shows_the_status_and_the_log() {
    let error = format!("{:#}", shell("echo bad setting >&2; exit 3").unwrap_err());
    assert!(error.contains("bad setting") && error.contains("exit status: 3"), "{error}");
}

#[test]
fn a_restart_waits_for_the_new_process() {
    let mut process = shell("sleep 0.2; echo up; exec sleep 600").unwrap();
    let first = process.id();
    process.restart().unwrap();
    assert_ne!(process.id(), first);
    assert_eq!(process.log(), "up\nup\n");
}

#[test]
fn terminating_lets_the_process_end_in_its_own_way() {
    let mut process = shell("trap 'exit 7' TERM; echo up; while :; do sleep 0.05; done").unwrap();
    assert_eq!(process.terminate().unwrap().code(), Some(7));
    assert!(process.pause().is_err());
}

#[test]
fn dropping_kills_descendants() {
    let (parent, child) = parent_and_child();
    assert_matches!(state(&child), Some('R' | 'S' | 'D'));
    drop(parent);
    assert_matches!(state(&child), None | Some('Z' | 'X'));
}

#[test]
fn pausing_and_resuming_reach_descendants() {
    let (parent, child) = parent_and_child();
    parent.pause().unwrap();
    wait_for("the child to stop", || Ok(state(&child).filter(|&state| state == 'T'))).unwrap();
    parent.resume().unwrap();
    wait_for("the child to go on", || Ok(state(&child).filter(|&state| state == 'S'))).unwrap();
}
