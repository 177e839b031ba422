//! One named kind of work.

use std::{fmt, sync::Arc, time::Duration};

use serde::Serialize;

use super::Guard;
use crate::{
    Call, Error, Fingerprint, RecordId, Scope, Settings, identity::Digester, keys,
    settings::SettingsBuilder,
};

/// A named kind of work, such as `charge`, with its settings. Clone it freely.
#[derive(Clone)]
pub struct Operation(Arc<Inner>);

/// Aligned so that the reference count, which every attempt writes, has its own cache line.
#[repr(align(128))]
struct Inner {
    guard: Guard,
    name: Box<str>,
    settings: Settings,
    identities: Digester,
}

impl Operation {
    #[track_caller]
    pub(crate) fn new(guard: &Guard, name: &str, settings: Settings) -> Self {
        assert!((1..=255).contains(&name.len()), "an operation's name has 1 to 255 bytes");
        let context = [guard.namespace().as_str().as_bytes(), name.as_bytes()];
        let identities = guard.digester("idem.identity.v1", &context);
        Self(Arc::new(Inner { guard: guard.clone(), name: name.into(), settings, identities }))
    }

    /// Starts a call by `scope` under `key`. `request` is fingerprinted, and never stored.
    pub fn call<'s, R: Serialize + ?Sized>(
        &self,
        scope: impl Into<Scope<'s>>,
        key: impl AsRef<[u8]>,
        request: &R,
    ) -> Call<'_> {
        Call::new(self, &scope.into(), key.as_ref(), Fingerprint::of(request).map_err(Error::from))
    }

    /// Starts a call whose request you have fingerprinted yourself.
    pub fn call_fingerprinted<'s>(
        &self,
        scope: impl Into<Scope<'s>>,
        key: impl AsRef<[u8]>,
        fingerprint: Fingerprint,
    ) -> Call<'_> {
        Call::new(self, &scope.into(), key.as_ref(), Ok(fingerprint))
    }

    /// The id of the record of `key` in `scope`.
    pub fn record_id<'s>(
        &self,
        scope: impl Into<Scope<'s>>,
        key: impl AsRef<[u8]>,
    ) -> Result<RecordId, Error> {
        self.identify(&scope.into(), key.as_ref())
    }

    /// The same operation with other settings.
    #[must_use]
    pub fn with_settings(&self, settings: Settings) -> Self {
        Self::new(self.guard(), self.name(), settings)
    }

    /// The same operation with another [retention](SettingsBuilder::retention).
    ///
    /// # Panics
    ///
    /// If it is out of range. For a value from outside, use [`with_settings`](Self::with_settings).
    #[must_use]
    #[track_caller]
    pub fn with_retention(&self, retention: Duration) -> Self {
        self.with(self.settings().to_builder().retention(retention))
    }

    /// The same operation with another [wait](SettingsBuilder::wait).
    ///
    /// # Panics
    ///
    /// If it is out of range. For a value from outside, use [`with_settings`](Self::with_settings).
    #[must_use]
    #[track_caller]
    pub fn with_wait(&self, wait: Duration) -> Self {
        self.with(self.settings().to_builder().wait(wait))
    }

    /// The operation's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The operation's settings.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The guard that it belongs to.
    pub fn guard(&self) -> &Guard {
        &self.0.guard
    }

    pub(crate) fn identify(&self, scope: &Scope<'_>, key: &[u8]) -> Result<RecordId, Error> {
        let scope = scope.part()?;
        keys::check_len(key.len())?;
        Ok(RecordId::from_bytes(self.0.identities.digest(&[scope, key])))
    }

    /// The fingerprint as it is stored. With a secret, equal requests under two keys look unrelated.
    pub(crate) fn conceal(&self, id: &RecordId, mut fingerprint: Fingerprint) -> Fingerprint {
        if let Some(digester) = &self.guard().0.fingerprints {
            fingerprint.digest = digester.digest(&[id.as_bytes(), &fingerprint.digest]);
        }
        fingerprint
    }

    #[track_caller]
    pub(crate) fn with(&self, settings: SettingsBuilder) -> Self {
        match settings.build() {
            Ok(settings) => self.with_settings(settings),
            Err(error) => panic!("{error}"),
        }
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation")
            .field("name", &self.name())
            .field("settings", self.settings())
            .finish_non_exhaustive()
    }
}
