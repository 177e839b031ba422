//! Keys for intents that have no natural name.

use uuid::fmt::Hyphenated;

use super::{KeyError, check_len};

/// Makes random keys: a prefix, if any, and a version 4 UUID.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RandomKeys {
    prefix: String,
}

impl RandomKeys {
    /// No prefix.
    pub const fn new() -> Self {
        Self { prefix: String::new() }
    }

    /// Text that starts every key, such as `pay_`. It may have up to 219 bytes.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Result<Self, KeyError> {
        self.prefix = prefix.into();
        check_len(self.prefix.len() + Hyphenated::LENGTH)?;
        Ok(self)
    }

    /// A key from the thread's cryptographic generator.
    pub fn key(&self) -> String {
        self.key_from(rand::random)
    }

    /// A key from your own generator of 128 random bits.
    pub fn key_from(&self, random: impl FnOnce() -> u128) -> String {
        let uuid = uuid::Builder::from_random_bytes(random().to_be_bytes()).into_uuid();
        format!("{}{uuid}", self.prefix)
    }
}
