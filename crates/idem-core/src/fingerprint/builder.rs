//! Hashes the parts of a request, one after another.

use std::fmt;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Fingerprint, FingerprintError, Version, json};
use crate::{
    canonical::{Canonical, Tag},
    identity::write_len,
};

/// A hash function for fingerprints. Two requests that collide replay each other's results, so
/// choose one that resists collisions.
pub trait FingerprintHash {
    /// Appends to the input. Where the input is cut into calls must not matter.
    fn update(&mut self, bytes: &[u8]);

    /// The digest of the input. Pad a shorter one with zeros.
    fn finish(self) -> [u8; 32];
}

/// SHA-256, the default [`FingerprintHash`].
#[derive(Clone, Debug, Default)]
pub struct Sha256Hash(Sha256);

impl FingerprintHash for Sha256Hash {
    #[inline]
    fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    #[inline]
    fn finish(self) -> [u8; 32] {
        self.0.finalize().into()
    }
}

/// Makes a [`Fingerprint`] from parts. Their order counts, and so does where each one ends.
#[derive(Clone, Default)]
pub struct FingerprintBuilder<H = Sha256Hash> {
    hash: H,
    ignored: Vec<String>,
}

impl FingerprintBuilder {
    /// Starts a SHA-256 fingerprint.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<H: FingerprintHash> FingerprintBuilder<H> {
    /// Starts a fingerprint with your own hash.
    pub fn with_hash(hash: H) -> Self {
        Self { hash, ignored: Vec::new() }
    }

    /// Leaves a field out of the parts that follow, such as `sent_at` or `meta.trace_id`.
    ///
    /// The path starts at the top of each part and passes through arrays: `items.note` is the
    /// `note` of every item. It also matches a field whose own name is `items.note`.
    pub fn ignore(&mut self, path: impl Into<String>) -> &mut Self {
        self.ignored.push(path.into());
        self
    }

    /// Adds bytes, each of which counts.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.hash.update(&[Tag::Bytes as u8]);
        write_len(bytes.len(), |byte| self.hash.update(&[byte]));
        self.hash.update(bytes);
        self
    }

    /// Adds what a JSON text means or, if that is not clear, its bytes.
    pub fn json(&mut self, text: &[u8]) -> &mut Self {
        let mut form = Canonical::new(&self.ignored, text.len());
        match json::read(text, &mut form) {
            Ok(()) => form.feed(|piece| self.hash.update(piece)),
            Err(json::Unclear) => return self.bytes(text),
        }
        self
    }

    /// Adds a value. It fails only if the value's `Serialize` does.
    pub fn value<T: Serialize + ?Sized>(
        &mut self,
        value: &T,
    ) -> Result<&mut Self, FingerprintError> {
        let mut form = Canonical::new(&self.ignored, 0);
        value.serialize(&mut form).map_err(FingerprintError)?;
        form.feed(|piece| self.hash.update(piece));
        Ok(self)
    }

    /// Adds named fields, as in a form. The order of names does not count; the order of values
    /// under one name does.
    pub fn fields<N, V>(&mut self, fields: impl IntoIterator<Item = (N, V)>) -> &mut Self
    where
        N: AsRef<[u8]>,
        V: AsRef<[u8]>,
    {
        let mut fields = fields.into_iter().peekable();
        if fields.peek().is_none() {
            // What the general case gives, without its buffers.
            self.hash.update(&[Tag::MapStart as u8, Tag::MapEnd as u8]);
            return self;
        }
        let mut form = Canonical::new(&self.ignored, 0);
        let map = form.start_map();
        for (name, value) in fields {
            let member = form.start_named(name.as_ref());
            form.sized(Tag::Bytes, value.as_ref());
            form.end_member(member);
        }
        form.end_map(map);
        form.feed(|piece| self.hash.update(piece));
        self
    }

    /// The fingerprint of the parts.
    pub fn finish(self) -> Fingerprint {
        Fingerprint { version: Version::V1, digest: self.hash.finish() }
    }
}

impl<H> fmt::Debug for FingerprintBuilder<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FingerprintBuilder").field("ignored", &self.ignored).finish_non_exhaustive()
    }
}
