//! The options that a URL or the builder has stated.

use std::time::Duration;

use idem_core::store::Namespace;

use super::tls::TlsFiles;
use crate::{Durability, fault::Fault};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Options {
    pub(super) durability: Option<Durability>,
    pub(super) environment: Option<Namespace>,
    pub(super) purpose: Option<Namespace>,
    pub(super) timeout: Option<Duration>,
    pub(super) tls: TlsFiles,
}

impl Options {
    pub(super) fn merge(mut self, other: Self) -> Result<Self, Fault> {
        state("durability", &mut self.durability, other.durability)?;
        state("environment", &mut self.environment, other.environment)?;
        state("purpose", &mut self.purpose, other.purpose)?;
        state("timeout", &mut self.timeout, other.timeout)?;
        state("tls_ca", &mut self.tls.ca, other.tls.ca)?;
        state("tls_cert", &mut self.tls.cert, other.tls.cert)?;
        state("tls_key", &mut self.tls.key, other.tls.key)?;
        Ok(self)
    }
}

/// Sets an option. Of two different values neither wins, since the wrong one could hide records.
pub(super) fn state<T: PartialEq>(
    name: &str,
    option: &mut Option<T>,
    value: Option<T>,
) -> Result<(), Fault> {
    match (&option, value) {
        (Some(first), Some(second)) if *first != second => {
            return Err(Fault::misconfigured(format!("`{name}` is given two different values")));
        }
        (None, value) => *option = value,
        _ => {}
    }
    Ok(())
}
