use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

use crate::{family, wait_for};

const LOG_LINES_SHOWN: usize = 40;

/// How to tell that a [`Process`] has started.
#[derive(Debug, Clone, Copy)]
pub enum Ready {
    /// It has printed this text, to either stream.
    Logs(&'static str),
    /// It accepts TCP connections at this address.
    Listens(SocketAddr),
    /// There is nothing to wait for.
    AtOnce,
}

/// A child process that can be crashed, paused and restarted, and is killed when dropped.
///
/// Its output goes to a log, whose end is shown if it fails to start or if a panic drops it.
#[derive(Debug)]
pub struct Process {
    command: Command,
    ready: Ready,
    log: NamedTempFile,
    /// `None` once reaped, when the id may belong to another process.
    child: Option<Child>,
}

impl Process {
    /// Runs `command` and waits until it is ready.
    pub fn start(mut command: Command, ready: Ready) -> Result<Self> {
        let log = tempfile::Builder::new().prefix("idem-log-").append(true).tempfile()?;
        let file = log.as_file();
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?);
        let mut process = Self { command, ready, log, child: None };
        process.restart()?;
        Ok(process)
    }

    /// Kills the process if it runs, runs the same command again, and waits until it is ready.
    pub fn restart(&mut self) -> Result<()> {
        self.kill()?;
        let earlier_output = self.log().len();
        let child = self.command.spawn().with_context(|| format!("cannot run {}", self.name()))?;
        self.child = Some(child);
        wait_for("it to be ready", || {
            if self.is_ready(earlier_output) {
                return Ok(Some(()));
            }
            match self.try_wait()? {
                // It may have become ready and finished since the look above.
                Some(_) if self.is_ready(earlier_output) => Ok(Some(())),
                Some(status) => bail!("it ended with {status}"),
                None => Ok(None),
            }
        })
        .with_context(|| format!("{} did not start. {}", self.name(), self.log_tail()))
    }

    /// Sends `SIGKILL` to the process and its descendants, if it runs, and waits until they end.
    pub fn kill(&mut self) -> Result<()> {
        let Some(mut child) = self.child.take() else { return Ok(()) };
        let family = family::freeze(Pid::from_child(&child));
        family::signal(&family, Signal::KILL);
        child.wait()?;
        wait_for("killed processes to end", || {
            Ok((!family.iter().copied().any(family::is_alive)).then_some(()))
        })
    }

    /// Sends `SIGTERM` and waits for the process to end.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.stop_with(Signal::TERM)
    }

    /// Sends `SIGINT` and waits for the process to end.
    pub fn interrupt(&mut self) -> Result<ExitStatus> {
        self.stop_with(Signal::INT)
    }

    /// Waits for the process to end by itself.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        wait_for("it to end", || self.try_wait())
            .with_context(|| format!("{} did not end. {}", self.name(), self.log_tail()))
    }

    /// Sends `SIGSTOP` to the process and its descendants.
    pub fn pause(&self) -> Result<()> {
        family::freeze(self.pid()?);
        Ok(())
    }

    /// Sends `SIGCONT` to the process and its descendants.
    pub fn resume(&self) -> Result<()> {
        family::signal(&family::freeze(self.pid()?), Signal::CONT);
        Ok(())
    }

    /// The process id, unless it has been killed or waited for.
    pub fn id(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    /// All that the process has printed, over all its restarts.
    pub fn log(&self) -> String {
        match fs::read(self.log.path()) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => format!("(the log is unreadable: {error})"),
        }
    }

    fn is_ready(&self, earlier_output: usize) -> bool {
        match self.ready {
            Ready::Logs(text) => self.log().rfind(text).is_some_and(|at| at >= earlier_output),
            Ready::Listens(addr) => TcpStream::connect(addr).is_ok(),
            Ready::AtOnce => true,
        }
    }

    pub(crate) fn stop_with(&mut self, signal: Signal) -> Result<ExitStatus> {
        family::signal(&[self.pid()?], signal);
        self.wait()
    }

    fn try_wait(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.as_mut().context("it is not running")?.try_wait()?;
        if status.is_some() {
            self.child = None;
        }
        Ok(status)
    }

    fn pid(&self) -> Result<Pid> {
        let child = self.child.as_ref();
        child.map(Pid::from_child).with_context(|| format!("{} is not running", self.name()))
    }

    fn name(&self) -> String {
        self.command.get_program().display().to_string()
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        format!("Its log ends:\n{}", tail.join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{} was part of this test. {}", self.name(), self.log_tail());
        }
        if let Err(error) = self.kill() {
            eprintln!("cannot stop {}: {error:#}", self.name());
        }
    }
}
