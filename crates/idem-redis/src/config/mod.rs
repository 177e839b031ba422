//! From a source and options to a checked connection.

mod options;
mod source;
mod tls;
mod url;

use std::{sync::Arc, time::Duration};

use idem_core::store::{Namespace, StoreError};

use self::options::Options;
pub use self::source::Source;
use crate::{
    Durability, Redis,
    fault::Fault,
    keys::KeySpace,
    transport::{Terms, Transport},
};

const TIMEOUT: Duration = Duration::from_secs(5);

/// Options for a [`Redis`] connection. Each can be stated in the URL instead; if both state one,
/// they must agree.
#[derive(Debug)]
#[must_use]
pub struct RedisBuilder {
    source: Source,
    application: Namespace,
    options: Options,
}

impl RedisBuilder {
    pub(crate) fn new(source: Source, application: Namespace) -> Self {
        Self { source, application, options: Options::default() }
    }

    /// What you rely on to keep records.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.options.durability = Some(durability);
        self
    }

    /// The second part of every key, for stages that share a server. The default is `default`.
    ///
    /// Records that were written under another name are not seen, and their work runs again.
    pub fn environment(mut self, environment: Namespace) -> Self {
        self.options.environment = Some(environment);
        self
    }

    /// The third part of every key, which sets idem's keys apart from the application's others.
    /// The default is `idem`.
    ///
    /// Records that were written under another name are not seen, and their work runs again.
    pub fn purpose(mut self, purpose: Namespace) -> Self {
        self.options.purpose = Some(purpose);
        self
    }

    /// How long a server may take to connect or to answer before its connection is replaced. The
    /// default is 5 s, and the range 10 ms to an hour. Replicas get half of it for
    /// [`Durability::Wait`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// Trusts only the authorities in this PEM file, in place of the system's.
    #[cfg(feature = "tls")]
    pub fn tls_ca(mut self, file: impl Into<std::path::PathBuf>) -> Self {
        self.options.tls.ca = Some(file.into());
        self
    }

    /// Presents the certificate and key in these PEM files to the server.
    #[cfg(feature = "tls")]
    pub fn tls_identity(
        mut self,
        cert: impl Into<std::path::PathBuf>,
        key: impl Into<std::path::PathBuf>,
    ) -> Self {
        (self.options.tls.cert, self.options.tls.key) = (Some(cert.into()), Some(key.into()));
        self
    }

    /// Connects to every primary and checks it.
    ///
    /// The error is `Misconfigured` if a person must act: a bad URL, a refused login, a server that
    /// is too old or not durable. It is `Unavailable` if a later try may work. Its sources say what
    /// to set, and never hold a password.
    pub async fn connect(self) -> Result<Redis, StoreError> {
        let (topology, options) = self.source.resolve(self.options)?;
        let timeout = options.timeout.unwrap_or(TIMEOUT);
        if !(Duration::from_millis(10)..=Duration::from_hours(1)).contains(&timeout) {
            return Err(Fault::misconfigured("`timeout` must be between 10ms and 1h").into());
        }
        let default_purpose = || Namespace::new("idem").map_err(Fault::misconfigured);
        let space = KeySpace {
            application: self.application,
            environment: options.environment.unwrap_or_default(),
            purpose: options.purpose.map_or_else(default_purpose, Ok)?,
        };
        let terms = Terms { stated: options.durability, timeout };
        let transport = Box::pin(Transport::connect(topology, terms)).await?;
        Ok(Redis { transport: Arc::new(transport), space })
    }
}
