//! A service's store, and the tool pointed at it.

use std::{
    io::{Read, Write},
    process::{Child, Command, Stdio},
    sync::Arc,
};

use anyhow::Result;
use idem_core::{Guard, Operation, identity::Namespace, keys, store::Store};
use idem_sql::SqlStore;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Site {
    pub(crate) url: String,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) guard: Guard,
    _dir: Option<TempDir>,
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Site {
    pub(crate) async fn sqlite() -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let url = format!("sqlite://{}", dir.path().join("idem.db").display());
        Ok(Self { _dir: Some(dir), ..Self::sql::<idem_sql::sqlx::Sqlite>(url).await? })
    }

    /// With no background purge, which would race the tool's.
    pub(crate) async fn sql<DB: idem_sql::Dialect>(url: String) -> Result<Self> {
        let store = SqlStore::<DB>::builder(namespace()?).purge_every(None).connect(&url).await?;
        Ok(Self::on(url, Arc::new(store)))
    }

    pub(crate) fn on(url: String, store: Arc<dyn Store>) -> Self {
        Self { url, guard: Guard::new(store.clone()), store, _dir: None }
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = idem(&["--namespace", self.store.namespace().as_str()]);
        command.env("IDEM_STORE", &self.url).args(args);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Run {
        run(&mut self.command(args))
    }

    /// The objects that a successful command prints with `--json`.
    pub(crate) fn json(&self, args: &[&str]) -> Vec<Value> {
        let run = run(self.command(args).arg("--json"));
        assert_eq!(run.code, 0, "{run:?}");
        run.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Starts a command, and returns once it has asked its question.
    pub(crate) fn until_asked(&self, args: &[&str]) -> Result<Child> {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn()?;
        let (mut asked, mut byte) = (Vec::new(), [0]);
        while !asked.ends_with(b"[y/N] ") {
            child.stderr.as_mut().unwrap().read_exact(&mut byte)?;
            asked.extend(byte);
        }
        Ok(child)
    }
}

pub(crate) fn namespace() -> Result<Namespace> {
    Ok(keys::random().parse()?)
}

/// The tool, with none of the caller's settings.
pub(crate) fn idem(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_idem"));
    for name in ["STORE", "NAMESPACE", "TABLE", "SECRET", "SECRET_HEX"] {
        command.env_remove(format!("IDEM_{name}"));
    }
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) fn run(command: &mut Command) -> Run {
    finish(command.spawn().unwrap())
}

pub(crate) fn answer(mut child: Child, answer: &str) -> Run {
    child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
    finish(child)
}

fn finish(child: Child) -> Run {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

/// Leaves the outcome of `key` unknown, and returns the record's id.
pub(crate) async fn leave_unknown(operation: &Operation, key: &str, note: &str) -> String {
    let call = operation.call("ada", key, &()).note(note);
    let error = call.run(async |_| Err::<(), _>("timed out".into())).await.unwrap_err();
    assert_eq!(error.code(), idem_core::ErrorCode::OutcomeUnknown);
    error.record_id().unwrap().to_string()
}

impl Run {
    #[track_caller]
    pub(crate) fn is(&self, code: i32, said: &str) {
        assert!(
            self.code == code && (self.out.contains(said) || self.err.contains(said)),
            "{self:?}"
        );
    }
}
