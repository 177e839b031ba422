//! Resident memory for each record, at a million records, in a fresh process for each library.

use std::{env, fs, process::Command, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use idem_core::{keys, memory::MemoryStore};

use super::memory::{Idem, Idempotent, Kit, idempotent_store, kit_store};
use crate::{
    contest::{self, Subject},
    report::Report,
};

const RECORDS: usize = 1_000_000;

pub fn run(report: &mut Report) -> Result<()> {
    if report.wants("footprint") {
        for library in ["idem", "idempotent", "idempotency-kit"] {
            let child =
                Command::new(env::current_exe()?).args(["--footprint-of", library]).output()?;
            ensure!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
            let bytes = String::from_utf8(child.stdout)?.trim().parse()?;
            report.figure(
                format!("memory for each of a million records, {library}"),
                bytes,
                "bytes",
            );
        }
    }
    Ok(())
}

/// The child process's half.
pub fn measure(library: &str) -> Result<f64> {
    contest::runtime(1)?.block_on(async {
        match library {
            "idem" => fill(Idem::new(MemoryStore::new())).await,
            "idempotent" => fill(Idempotent(idempotent_store()?)).await,
            "idempotency-kit" => fill(Kit(Arc::new(kit_store()))).await,
            _ => bail!("there is no library called {library:?}"),
        }
    })
}

async fn fill(mut subject: impl Subject) -> Result<f64> {
    let before = resident_bytes()?;
    for _ in 0..RECORDS {
        subject.call(&keys::random()).await;
    }
    Ok((resident_bytes()? - before) / RECORDS as f64)
}

fn resident_bytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(kib.context("the kernel reports no VmRSS")?.trim().parse::<f64>()? * 1024.0)
}
