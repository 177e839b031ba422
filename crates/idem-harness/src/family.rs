//! A process and its descendants, from Linux's `/proc`.
//!
//! A process group would not do: PostgreSQL's and Erlang's children leave theirs, and a server in a
//! group of its own would miss the terminal's Ctrl-C.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// Stops `root` and its descendants, and lists them. Parents stop first, so they fork no more.
pub(crate) fn freeze(root: Pid) -> Vec<Pid> {
    let mut family = Vec::new();
    let mut generation = vec![root];
    while !generation.is_empty() {
        signal(&generation, Signal::STOP);
        family.append(&mut generation);
        generation = all_processes()
            .filter(|pid| !family.contains(pid))
            .filter(|&pid| parent_if_alive(pid).is_some_and(|parent| family.contains(&parent)))
            .collect();
    }
    family
}

pub(crate) fn signal(processes: &[Pid], signal: Signal) {
    for &pid in processes {
        // It fails only for a process that has ended meanwhile.
        let _ = kill_process(pid, signal);
    }
}

pub(crate) fn is_alive(pid: Pid) -> bool {
    parent_if_alive(pid).is_some()
}

fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

fn parent_if_alive(pid: Pid) -> Option<Pid> {
    // The line is `pid (name) state parent …`, and the name may contain anything.
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, parent, threads) = (*fields.first()?, fields.get(1)?, *fields.get(17)?);
    // A zombie's sockets stay open until its other threads have ended too.
    if state == "Z" && threads == "1" { None } else { Pid::from_raw(parent.parse().ok()?) }
}
