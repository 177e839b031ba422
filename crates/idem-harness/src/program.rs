use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Runs `command` to its end and returns what it printed, trimmed. A failure carries its output.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    Ok(stdout.trim().to_owned())
}

/// Looks for the program `name` in `preferred`, then on the `PATH`. An absolute name is itself.
pub(crate) fn find(name: impl AsRef<Path>, preferred: Vec<PathBuf>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs = preferred.into_iter().chain(env::split_paths(&path));
    let program = dirs.map(|dir| dir.join(&name)).find(|program| program.is_file())?;
    std::path::absolute(program).ok()
}

/// A command for the tool `name` that came with `server`: beside it, or else on the `PATH`.
pub(crate) fn companion(server: &Path, name: &str) -> Command {
    let server = server.canonicalize().unwrap_or_else(|_| server.to_owned());
    let beside = server.with_file_name(name);
    Command::new(if beside.is_file() { beside } else { name.into() })
}
