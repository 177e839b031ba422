//! The table's name.

use std::{fmt, str::FromStr};

/// The name of the table of records: an ASCII letter, then up to 47 letters, digits or `_`.
///
/// A name in another case is the same table. The default is `idem_records`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table(Box<str>);

/// A name that cannot be a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a valid table name: use an ASCII letter, then up to 47 letters, digits or '_'"
)]
pub struct InvalidTable(String);

impl Table {
    /// PostgreSQL cuts names at 63 bytes, and the indexes add a suffix.
    const MAX_LEN: usize = 48;

    /// Checks a name.
    pub fn new(name: &str) -> Result<Self, InvalidTable> {
        let is_valid = name.len() <= Self::MAX_LEN
            && name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_valid {
            Ok(Self(name.to_ascii_lowercase().into()))
        } else {
            Err(InvalidTable(name.to_owned()))
        }
    }

    /// The name, in lower case.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Table {
    fn default() -> Self {
        Self("idem_records".into())
    }
}

impl FromStr for Table {
    type Err = InvalidTable;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::new(name)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
