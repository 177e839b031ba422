//! Keys made from the values that name an intent.

use super::{KeyError, check_len};

const ESCAPE: char = '\\';

/// Joins parts into a key. A backslash escapes a separator or backslash inside a part, so no two
/// lists of parts give one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompositeKeys {
    prefix: Option<String>,
    separator: char,
}

impl CompositeKeys {
    /// No prefix, and `:` between parts.
    pub const fn new() -> Self {
        Self { prefix: None, separator: ':' }
    }

    /// A part that comes before the others in every key.
    pub fn prefix(self, prefix: impl Into<String>) -> Result<Self, KeyError> {
        match prefix.into() {
            prefix if prefix.is_empty() => Err(KeyError::EmptyPrefix),
            prefix => Ok(Self { prefix: Some(prefix), ..self }),
        }
    }

    /// What goes between parts: any character but a backslash.
    pub fn separator(self, separator: char) -> Result<Self, KeyError> {
        match separator {
            ESCAPE => Err(KeyError::BackslashSeparator),
            _ => Ok(Self { separator, ..self }),
        }
    }

    /// The key of one or more parts, none of them empty.
    pub fn key(&self, parts: impl IntoIterator<Item: AsRef<str>>) -> Result<String, KeyError> {
        let mut parts = parts.into_iter().enumerate().peekable();
        parts.peek().ok_or(KeyError::Empty)?;

        let mut key = String::with_capacity(64);
        if let Some(prefix) = &self.prefix {
            self.append(prefix, &mut key);
        }
        for (index, part) in parts {
            match part.as_ref() {
                "" => return Err(KeyError::EmptyPart { index }),
                part => self.append(part, &mut key),
            }
        }
        check_len(key.len())?;
        Ok(key)
    }

    fn append(&self, part: &str, key: &mut String) {
        if !key.is_empty() {
            key.push(self.separator);
        }
        let mut copied = 0;
        for (at, _) in part.match_indices([self.separator, ESCAPE]) {
            key.push_str(&part[copied..at]);
            key.push(ESCAPE);
            copied = at;
        }
        key.push_str(&part[copied..]);
    }
}

impl Default for CompositeKeys {
    fn default() -> Self {
        Self::new()
    }
}
