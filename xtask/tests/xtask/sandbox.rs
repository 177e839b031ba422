use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// A workspace whose members are in `crates/`. Those in `vendor/` stand for third parties.
pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        let manifest = "[workspace]\nresolver = '3'\nmembers = ['crates/*']\n\
                        exclude = ['vendor', 'benches']";
        sandbox.write("Cargo.toml", manifest);
        sandbox
    }

    /// Adds an empty library in `dir`, named after it. `rest` ends its manifest.
    pub(crate) fn package(&self, dir: &str, rest: &str) -> &Self {
        let name = dir.rsplit('/').next().unwrap();
        let head = format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2024'");
        self.write(&format!("{dir}/Cargo.toml"), &format!("{head}\n{rest}"));
        self.write(&format!("{dir}/src/lib.rs"), "\n")
    }

    pub(crate) fn write(&self, file: &str, text: &str) -> &Self {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub(crate) fn xtask(&self, task: &str) -> Command {
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
        xtask.args([task, "--root"]).arg(self.0.path());
        // The build that runs these tests may hold the lock on a shared target directory.
        xtask.env("CARGO_TARGET_DIR", self.path("target"));
        xtask
    }
}

/// Asserts that `command` succeeds, and returns what it printed.
#[track_caller]
pub(crate) fn passes(command: &mut Command) -> String {
    let (success, printed) = outcome(command);
    assert!(success, "{printed}");
    printed
}

/// Asserts that `command` fails and says `complaint`, and returns what it printed.
#[track_caller]
pub(crate) fn fails(command: &mut Command, complaint: &str) -> String {
    let (success, printed) = outcome(command);
    assert!(!success && printed.contains(complaint), "expected `{complaint}` in:\n{printed}");
    printed
}

fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
