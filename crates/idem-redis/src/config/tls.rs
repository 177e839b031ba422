//! Certificates for `rediss://`.

use std::path::PathBuf;

use redis::{Client, ConnectionAddr, ConnectionInfo};

use crate::fault::Fault;

/// PEM files. They are read once, at the first connection.
#[derive(Debug, Default, PartialEq)]
pub(super) struct TlsFiles {
    pub(super) ca: Option<PathBuf>,
    pub(super) cert: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

impl TlsFiles {
    /// A client for `server`, with these certificates if it uses TLS.
    pub(super) fn client(&self, server: ConnectionInfo) -> Result<Client, Fault> {
        if matches!(server.addr(), ConnectionAddr::TcpTls { .. }) {
            return self.secure(server);
        }
        self.check_unused()?;
        Client::open(server).map_err(Fault::connecting)
    }

    /// Someone who gives certificates believes that the connection is encrypted with them.
    pub(super) fn check_unused(&self) -> Result<(), Fault> {
        if *self == Self::default() {
            return Ok(());
        }
        Err(Fault::misconfigured("TLS files are given, but the source is not a `rediss` URL"))
    }

    #[cfg(feature = "tls")]
    fn secure(&self, server: ConnectionInfo) -> Result<Client, Fault> {
        let read = |option: &str, file: &Option<PathBuf>| {
            file.as_ref().map(std::fs::read).transpose().map_err(|error| {
                Fault::misconfigured(error).context(format!("cannot read the `{option}` file"))
            })
        };
        let client_tls = match (read("tls_cert", &self.cert)?, read("tls_key", &self.key)?) {
            (Some(client_cert), Some(client_key)) => {
                Some(redis::ClientTlsConfig { client_cert, client_key })
            }
            (None, None) => None,
            _ => return Err(Fault::misconfigured("`tls_cert` and `tls_key` go together")),
        };
        let certificates =
            redis::TlsCertificates { client_tls, root_cert: read("tls_ca", &self.ca)? };

        // The redis crate panics in a build with two providers and no default. This fails, and
        // changes nothing, if the application has chosen one.
        #[allow(deprecated, reason = "ring builds with no more than a C compiler")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Client::build_with_tls(server, certificates).map_err(|error| {
            // After the colon the parser quotes the line that it stopped at, which may be the key.
            let error = error.to_string();
            let cause = error.split(':').next().unwrap_or_default();
            Fault::misconfigured(cause).context("the TLS files must be PEM, with their line ends")
        })
    }

    #[cfg(not(feature = "tls"))]
    #[expect(clippy::unused_self, reason = "it mirrors the form with TLS")]
    fn secure(&self, _: ConnectionInfo) -> Result<Client, Fault> {
        Err(Fault::misconfigured("`rediss` needs the `tls` feature of idem-redis"))
    }
}
