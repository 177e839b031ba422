//! Binds a namespace to its first secret.
//!
//! A guard with another secret computes other ids. It would find no records and run everything
//! again, so each guard compares a check value before its first claim.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Guard;
use crate::{
    Error, RecordId,
    identity::{Digester, Namespace, Secret},
    store::{Entry, Lifetime, Replaced, Revision, Stored},
};

const FORMAT: u8 = 1;

pub(super) struct SecretCheck {
    value: Vec<u8>,
    has_passed: AtomicBool,
}

impl SecretCheck {
    pub(super) fn new(secret: Option<&Secret>, namespace: &Namespace) -> Self {
        let digester = Digester::new("idem.secret-check.v1", secret, &[]);
        let digest = digester.digest(&[namespace.as_str().as_bytes()]);
        Self { value: [&[FORMAT], &digest[..]].concat(), has_passed: AtomicBool::new(false) }
    }
}

impl Guard {
    /// Checks, without writing, that the namespace's records were made with this guard's secret.
    ///
    /// Calls check this by themselves. Use it to fail at start-up, or before looking up a key.
    pub async fn verify_secret(&self) -> Result<(), Error> {
        let stored = self.store().get(&RecordId::SECRET_CHECK).await?;
        stored.map_or(Ok(()), |stored| self.compare_secret(&stored))
    }

    pub(crate) fn is_secret_bound(&self) -> bool {
        self.0.secret_check.has_passed.load(Relaxed)
    }

    /// Writes the check value, or compares the one that is there. Concurrent first calls each do
    /// this, since queueing behind a slow one would take them past their deadlines.
    pub(crate) async fn bind_secret(&self) -> Result<(), Error> {
        let check = &self.0.secret_check;
        let revision = Revision::draw(self.runtime());
        let entry = Entry { revision, bytes: &check.value, lifetime: Lifetime::Kept };
        if let Replaced::Changed(stored) =
            self.store().write(&RecordId::SECRET_CHECK, None, entry).await?
        {
            self.compare_secret(&stored)?;
        }
        check.has_passed.store(true, Relaxed);
        Ok(())
    }

    fn compare_secret(&self, stored: &Stored) -> Result<(), Error> {
        let value = &self.0.secret_check.value;
        if stored.bytes == *value {
            Ok(())
        } else if stored.bytes.len() == value.len() && stored.bytes[0] == FORMAT {
            Err(Error::SecretMismatch { namespace: self.0.store.namespace().clone() })
        } else {
            let reason = "the secret's check value is corrupt, or is from a newer release";
            Err(Error::unreadable(&RecordId::SECRET_CHECK, reason))
        }
    }
}
