//! `cargo xtask lint`

use std::iter;

use anyhow::{Context, Result};
use cargo_metadata::{Package, Target};
use clap::ValueEnum;

use crate::shell;
use crate::workspace::{Workspace, is_published};

/// One selection for clippy and check, so that they share the dependencies' builds.
const ALL_CODE: &str = "--workspace --all-targets --all-features";
const BENCHES: &str = "benches/Cargo.toml";

/// Run the static checks
#[derive(Debug, clap::Args)]
pub(crate) struct Lint {
    /// The checks to run [default: all]
    checks: Vec<Check>,
    #[command(flatten)]
    workspace: Workspace,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Check {
    /// rustfmt would change nothing
    Fmt,
    /// Dependencies' licences, sources and features are acceptable (needs cargo-deny)
    Deny,
    /// Clippy has no warnings, on all targets and features
    Clippy,
    /// The compiler accepts all targets and features
    Build,
    /// rustdoc has no warnings
    Doc,
    /// Each published library has no warnings with no features, and with each one alone
    Features,
    /// The benchmarks' workspace passes rustfmt and clippy
    Benches,
}

impl Lint {
    pub(crate) fn run(&self) -> Result<()> {
        let checks = if self.checks.is_empty() { Check::value_variants() } else { &self.checks };
        checks.iter().try_for_each(|&check| self.check(check))
    }

    fn check(&self, check: Check) -> Result<()> {
        match check {
            Check::Fmt => self.cargo("fmt --all --check"),
            Check::Deny => self.deny(),
            Check::Clippy => self.clippy(ALL_CODE),
            Check::Build => self.cargo(&format!("check {ALL_CODE}")),
            Check::Doc => {
                let mut doc = self.workspace.cargo("doc --workspace --all-features --no-deps");
                shell::run(doc.env("RUSTDOCFLAGS", "-D warnings"))
            }
            Check::Features => self.features(),
            Check::Benches => self.benches(),
        }
    }

    fn deny(&self) -> Result<()> {
        self.cargo("deny --version").context("run `cargo install --locked cargo-deny`")?;
        // Offline, it needs the sources of every platform's dependencies at hand.
        self.cargo("fetch")?;
        self.cargo("deny --offline check bans licenses sources")
    }

    /// One package at a time: in a joint build, one's features would hide what another lacks.
    fn features(&self) -> Result<()> {
        let metadata = self.workspace.metadata()?;
        for package in metadata.workspace_packages().into_iter().filter(|p| is_library(p)) {
            let bare = format!("--package {} --lib --no-default-features", package.name);
            let alone = package.features.keys().map(|name| format!("{bare} --features {name}"));
            for selection in iter::once(bare.clone()).chain(alone) {
                self.clippy(&selection)?;
            }
        }
        Ok(())
    }

    fn benches(&self) -> Result<()> {
        if !self.workspace.root.join(BENCHES).exists() {
            eprintln!("There is no {BENCHES} to check");
            return Ok(());
        }
        self.cargo(&format!("fmt --all --check --manifest-path {BENCHES}"))?;
        // Our target directory has most dependencies.
        self.clippy(&format!("--manifest-path {BENCHES} {ALL_CODE} --target-dir target"))
    }

    fn clippy(&self, selection: &str) -> Result<()> {
        self.cargo(&format!("clippy {selection} -- -D warnings"))
    }

    fn cargo(&self, args: &str) -> Result<()> {
        shell::run(&mut self.workspace.cargo(args))
    }
}

fn is_library(package: &Package) -> bool {
    is_published(package) && package.targets.iter().any(Target::is_lib)
}
