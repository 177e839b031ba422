//! Shows that the simulation can fail: it must find each bug that is planted in a copy of the core.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use idem_harness::output_of;

use super::bugs::{BUGS, Bug};
use crate::workspace::Workspace;

const SCHEDULES: &str = "10000";

/// The simulation's exit code for a broken rule.
const VIOLATION: i32 = 3;

pub(super) fn check(workspace: &Workspace) -> Result<()> {
    // A fixed place lets the next run reuse the build.
    let copy = Workspace { root: workspace.root.join("target/planted") };
    copy_sources(&workspace.root, &copy.root)?;
    let patches: Vec<_> = BUGS.iter().map(|bug| patch(bug, &copy.root)).collect::<Result<_>>()?;

    if let Some(violation) = simulate(&copy)? {
        bail!("with no bug planted: {violation}");
    }
    let mut missed = Vec::new();
    for Patch { name, path, sound, faulty } in patches {
        fs::write(&path, faulty)?;
        match simulate(&copy).with_context(|| format!("with \"{name}\" planted"))? {
            Some(violation) => println!("Found \"{name}\". {violation}"),
            None => missed.push(name),
        }
        fs::write(&path, sound)?;
    }
    ensure!(missed.is_empty(), "{SCHEDULES} schedules missed {missed:?}");
    Ok(())
}

/// A whole file, without a bug and with it.
struct Patch {
    name: &'static str,
    path: PathBuf,
    sound: String,
    faulty: String,
}

fn patch(bug: &Bug, root: &Path) -> Result<Patch> {
    let path = root.join("crates/idem-core/src").join(bug.file);
    let sound = fs::read_to_string(&path).with_context(|| format!("no {}", bug.file))?;
    let (name, places) = (bug.name, sound.matches(bug.sound).count());
    ensure!(
        places == 1,
        "\"{name}\" of xtask/src/sim/bugs.rs fits {places} places in {}",
        bug.file
    );
    Ok(Patch { name, path, faulty: sound.replace(bug.sound, bug.faulty), sound })
}

/// The violation that a fixed batch of schedules reports, if any.
fn simulate(copy: &Workspace) -> Result<Option<String>> {
    // A patch leaves code unused, so the compiler's output is shown only if it fails.
    output_of(&mut copy.cargo("build --package idem-sim --bin idem-sim --target-dir target"))?;
    let mut sim = Command::new(copy.root.join("target/debug/idem-sim"));
    let output = sim.args(["--seed", "0", "--schedules", SCHEDULES]).output()?;
    let report = String::from_utf8_lossy(&output.stdout);
    match output.status.code() {
        Some(0) => Ok(None),
        Some(VIOLATION) => Ok(Some(report.lines().nth(1).unwrap_or_default().to_owned())),
        _ => bail!("the simulation failed: {}", String::from_utf8_lossy(&output.stderr)),
    }
}

fn copy_sources(from: &Path, to: &Path) -> Result<()> {
    // Files of an earlier copy that have since been moved would break the build.
    if to.join("crates").exists() {
        fs::remove_dir_all(to.join("crates"))?;
    }
    let mut list = Command::new("git");
    list.current_dir(from).args(["ls-files", "--cached", "--others", "--exclude-standard"]);
    for file in output_of(&mut list)?.lines().filter(|file| from.join(file).exists()) {
        let copy = to.join(file);
        fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
        fs::copy(from.join(file), copy)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bug_still_fits_the_core() {
        let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        for bug in BUGS {
            let Patch { sound, faulty, .. } = patch(bug, root).unwrap();
            assert_ne!(sound, faulty);
        }
    }
}
