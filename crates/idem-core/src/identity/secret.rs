//! The key for HMAC digests.

use std::fmt;

use zeroize::Zeroizing;

/// A key that makes digests unguessable. It is copied in, zeroed on drop and never printed.
///
/// Use one when scopes or requests can be guessed, as e-mail addresses can: without it, anyone
/// who reads the store can test a guess against a digest.
#[derive(Clone)]
pub struct Secret(Zeroizing<Vec<u8>>);

/// A secret with too few bytes to resist guessing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a secret needs at least {} bytes", Secret::MIN_LEN)]
#[non_exhaustive]
pub struct SecretTooShort;

impl Secret {
    /// The shortest secret, in bytes.
    pub const MIN_LEN: usize = 16;

    /// Copies a secret. 32 random bytes are a good choice.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self, SecretTooShort> {
        match bytes.as_ref() {
            bytes if bytes.len() < Self::MIN_LEN => Err(SecretTooShort),
            bytes => Ok(Self(Zeroizing::new(bytes.to_vec()))),
        }
    }

    pub(super) fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
