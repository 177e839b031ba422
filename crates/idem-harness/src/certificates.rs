use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::output_of;

/// A throwaway authority, and a certificate from it that serves as `127.0.0.1` or as a client.
///
/// They are PEM files, made by the `openssl` program and removed when this is dropped.
#[derive(Debug)]
pub struct Certificates(TempDir);

impl Certificates {
    /// Makes the files.
    pub fn generate() -> Result<Self> {
        let dir = TempDir::with_prefix("idem-certificates-")?;
        let request = |args: &str| {
            let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2";
            let args = common.split(' ').chain(args.split(' '));
            output_of(Command::new("openssl").current_dir(&dir).args(args))
        };
        request("-subj /CN=authority -keyout ca.key -out ca.pem")?;
        request(
            "-subj /CN=holder -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
        )?;
        Ok(Self(dir))
    }

    /// The authority's certificate.
    pub fn ca(&self) -> PathBuf {
        self.0.path().join("ca.pem")
    }

    /// The holder's certificate.
    pub fn cert(&self) -> PathBuf {
        self.0.path().join("cert.pem")
    }

    /// The holder's private key.
    pub fn key(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }
}
