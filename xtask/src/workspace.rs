//! The Cargo workspace that a task acts on.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use cargo_metadata::{CargoOpt, Metadata, MetadataCommand, Package};

#[derive(Debug, clap::Args)]
pub(crate) struct Workspace {
    /// The workspace to act on, in place of the one that this program belongs to
    #[arg(long, value_name = "DIR", hide_default_value = true)]
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/.."))]
    pub(crate) root: PathBuf,
}

impl Workspace {
    /// `cargo` in the workspace's root, with the white-space-separated `args`.
    pub(crate) fn cargo(&self, args: &str) -> Command {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.current_dir(&self.root).args(args.split_whitespace());
        // `cargo run` describes this package in our environment. Some build scripts watch those
        // variables, and would run again whenever a task and a plain `cargo` take turns.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        cargo
    }

    /// Every package that any feature of any member can bring in, on any platform.
    pub(crate) fn metadata(&self) -> Result<Metadata> {
        let mut command = MetadataCommand::new();
        command.current_dir(&self.root).features(CargoOpt::AllFeatures);
        command.exec().context("cannot read the workspace")
    }
}

pub(crate) fn is_published(package: &Package) -> bool {
    // `publish = false` shows as an empty list of registries.
    package.publish.as_ref().is_none_or(|registries| !registries.is_empty())
}
