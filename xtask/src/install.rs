//! Installs the servers that the tests need.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use idem_harness::Service;
use rustix::process::geteuid;

use crate::shell;

/// Installs every server that is missing. Fault tests start their own, whatever URLs are set.
pub(crate) fn missing_servers() -> Result<()> {
    packages(&missing()?.into_iter().map(Service::package).collect::<Vec<_>>())
}

pub(crate) fn packages(packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let names = packages.join(" ");
    eprintln!("Installing with apt: {names}");
    eprintln!("These packages may enable system services, which the tests don't use.");
    shell::run(apt_get().arg("update"))
        .and_then(|()| {
            shell::run(apt_get().args(["install", "-y", "--no-install-recommends"]).args(packages))
        })
        .with_context(|| format!("cannot install {names}"))
}

/// Fails, naming them all, if there are servers that are neither installed nor given by URL.
pub(crate) fn require_servers() -> Result<()> {
    let mut lacking = Vec::new();
    for service in missing()? {
        if service.configured_url().is_some() {
            eprintln!("warning: {service} is not installed; tests that start their own will fail");
        } else {
            let (package, variable) = (service.package(), service.url_variable());
            lacking.push(format!("  {service}: install {package}, or set {variable}"));
        }
    }
    ensure!(
        lacking.is_empty(),
        "the tests need servers that are missing:\n{}\n`cargo xtask test --install` installs them",
        lacking.join("\n")
    );
    Ok(())
}

fn missing() -> Result<Vec<Service>> {
    let mut missing = Vec::new();
    for service in Service::ALL {
        if service.find_program()?.is_none() {
            missing.push(service);
        }
    }
    Ok(missing)
}

fn apt_get() -> Command {
    if geteuid().is_root() {
        let mut apt_get = Command::new("apt-get");
        apt_get.env("DEBIAN_FRONTEND", "noninteractive");
        apt_get
    } else {
        let mut sudo = Command::new("sudo");
        sudo.args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]);
        sudo
    }
}
