//! Stands in for a card network: a file with one line for each charge, never deduplicated.
//!
//! Several processes may share it. Charging and voiding take the same file lock, so an attempt
//! either charged before it was voided or never will.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use idem_core::{AttemptId, Fence};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub(crate) struct Ledger(Arc<Path>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Charge {
    #[serde(flatten)]
    pub(crate) receipt: Receipt,
    pub(crate) account: String,
    /// The [`reference()`] of the attempt that made it. A request without a key has none.
    pub(crate) reference: Option<String>,
}

/// What the client is told.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) id: String,
    /// An upload has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) amount: Option<u64>,
}

/// The network's name for an attempt. A fence alone would repeat once a key's retention has ended.
pub(crate) fn reference(attempt: AttemptId, fence: Fence) -> String {
    format!("{attempt}-{fence}")
}

impl Ledger {
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        let ledger = Self(path.into());
        ledger.file().with_context(|| format!("cannot open the ledger {}", path.display()))?;
        Ok(ledger)
    }

    /// Appends `charge`, or returns `false` if its attempt was voided.
    pub(crate) async fn charge(&self, charge: Charge) -> io::Result<bool> {
        self.locked(move |mut file, voids| {
            if let Some(reference) = &charge.reference
                && voids.join(reference).try_exists()?
            {
                return Ok(false);
            }
            // One write, so that a crash leaves no half line.
            file.write_all((serde_json::to_string(&charge)? + "\n").as_bytes())?;
            Ok(true)
        })
        .await
    }

    /// The charge that the attempt made. If there is none, there never will be.
    pub(crate) async fn find_or_void(&self, reference: String) -> io::Result<Option<Charge>> {
        self.locked(move |file, voids| {
            for line in BufReader::new(file).lines() {
                let line = line?;
                if line.contains(&reference) {
                    let charge: Charge = serde_json::from_str(&line)?;
                    if charge.reference.as_ref() == Some(&reference) {
                        return Ok(Some(charge));
                    }
                }
            }
            fs::create_dir_all(&voids)?;
            File::create(voids.join(reference))?;
            Ok(None)
        })
        .await
    }

    /// Runs `work` on the locked ledger and the folder of voids beside it.
    async fn locked<T: Send + 'static>(
        &self,
        work: impl FnOnce(&File, PathBuf) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let ledger = self.clone();
        tokio::task::spawn_blocking(move || {
            let file = ledger.file()?;
            file.lock()?;
            work(&file, ledger.0.with_added_extension("voids"))
        })
        .await?
    }

    fn file(&self) -> io::Result<File> {
        File::options().read(true).append(true).create(true).open(&self.0)
    }
}
