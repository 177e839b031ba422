//! Whose key it is.

use std::{borrow::Cow, fmt};

use crate::Error;

/// The authenticated principal, or a consumer's stable name. Each scope has its own keys.
///
/// It converts from a string, or from an integer or a UUID as that prints. An empty string is
/// refused when it is used, since it usually means that authentication did not run.
#[derive(Clone, PartialEq, Eq)]
pub struct Scope<'a>(Option<Cow<'a, str>>);

impl Scope<'_> {
    /// No scope: any caller who sends a key gets the result that was saved under it.
    pub const fn shared_by_all_callers() -> Self {
        Self(None)
    }

    /// The scope's part of an identity. Only the shared scope's is empty.
    pub(crate) fn part(&self) -> Result<&[u8], Error> {
        match self.0.as_deref() {
            None => Ok(b""),
            Some("") => Err(Error::ScopeMissing),
            Some(name) => Ok(name.as_bytes()),
        }
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Scope<'a> {
    fn from(name: &'a T) -> Self {
        Self(Some(Cow::Borrowed(name.as_ref())))
    }
}

impl From<String> for Scope<'_> {
    fn from(name: String) -> Self {
        Self(Some(Cow::Owned(name)))
    }
}

macro_rules! from_id {
    ($($type:ty),*) => {$(
        impl From<$type> for Scope<'_> {
            fn from(id: $type) -> Self {
                id.to_string().into()
            }
        }
    )*};
}

from_id!(i32, i64, u32, u64, uuid::Uuid);

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Scope(..)" } else { "Scope(shared by all callers)" })
    }
}
