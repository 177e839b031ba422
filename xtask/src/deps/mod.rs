//! `cargo xtask deps`

mod closure;
mod table;

use anyhow::{Result, ensure};
use cargo_metadata::{DependencyKind, Metadata, Package};

use self::closure::Closure;
use self::table::Role;
use crate::workspace::{Workspace, is_published};

/// Check that each crate depends only on what the architecture allows
#[derive(Debug, clap::Args)]
pub(crate) struct Deps {
    #[command(flatten)]
    workspace: Workspace,
}

impl Deps {
    pub(crate) fn run(&self) -> Result<()> {
        let metadata = self.workspace.metadata()?;
        let members = metadata.workspace_packages();
        let mut breaches = Vec::new();
        for member in &members {
            breaches.extend(breaches_of(member, &metadata)?);
        }
        ensure!(breaches.is_empty(), "the crate table is broken:\n  {}", breaches.join("\n  "));
        eprintln!("All {} crates keep to the crate table", members.len());
        Ok(())
    }
}

fn breaches_of(member: &Package, metadata: &Metadata) -> Result<Vec<String>> {
    let name = &member.name;
    let Some(role) = Role::of(name) else {
        return Ok(vec![format!("{name} is missing from the table in xtask/src/deps/table.rs")]);
    };

    let mut breaches = Vec::new();
    if role == Role::Tool && is_published(member) {
        breaches.push(format!("{name} is a tool, and must have `publish = false`"));
    }

    let closure = Closure::of(member, metadata)?;
    for path in closure.paths() {
        // Only a path's first breach is told: whatever lies behind it goes when it does.
        let first = path.iter().skip(1).find_map(|&used| Some((used, role.objection_to(used)?)));
        if let Some((used, rule)) = first
            && path.last() == Some(&used)
        {
            breaches.push(format!("{}: {rule}", path.join(" -> ")));
        }
    }

    for used in member.dependencies.iter().filter(|used| used.kind == DependencyKind::Development) {
        if used.name != name.as_str()
            && let Some(rule) = role.objection_in_tests_to(&used.name)
        {
            breaches.push(format!("{name} -> {} (dev-dependency): {rule}", used.name));
        }
    }
    Ok(breaches)
}
