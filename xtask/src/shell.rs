//! Runs commands in the user's sight.

use std::iter;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C and its kin make [`run`] fail, so that destructors get to clean up.
pub(crate) fn catch_interrupts() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

/// Prints `command`, runs it on our own streams, and fails unless it succeeds.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let line = command_line(command);
    eprintln!("$ {line}");
    let mut child = command.spawn().with_context(|| format!("cannot run `{line}`"))?;
    while !INTERRUPTED.load(Ordering::SeqCst) {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "`{line}` ended with {status}");
            return Ok(());
        }
        sleep(POLL_INTERVAL);
    }
    child.kill()?;
    child.wait()?;
    bail!("interrupted")
}

/// Leaves out the environment, where a URL may hold a password.
fn command_line(command: &Command) -> String {
    let program = command.get_program();
    let program = std::path::Path::new(program).file_name().unwrap_or(program);
    let words = iter::once(program).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
