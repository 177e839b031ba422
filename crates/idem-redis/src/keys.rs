//! The one builder of physical keys: `application:environment:purpose:kind:{digest}`.
//!
//! Names are [`Namespace`]s, which hold no `:`, brace or glob character, and an id is a digest
//! before it gets here. So two key spaces never meet, and the digest is the only hash tag.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use idem_core::store::{Namespace, RecordId};

/// A digest in base64url. Hex would put a usual key into a larger allocation on the server.
const TAG_LEN: usize = 43;

/// The names that keep one deployment's keys apart from another's.
#[derive(Clone, Debug)]
pub(crate) struct KeySpace {
    pub(crate) application: Namespace,
    pub(crate) environment: Namespace,
    pub(crate) purpose: Namespace,
}

/// What a key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Record,
    Lock,
    /// The last fencing token of the lock with the same id.
    Fence,
    Cache,
}

impl KeySpace {
    pub(crate) fn keys(&self, kind: Kind) -> Keys {
        // The digit is the version of the value's format.
        let kind = match kind {
            Kind::Record => "r1",
            Kind::Lock => "l1",
            Kind::Fence => "f1",
            Kind::Cache => "c1",
        };
        let Self { application, environment, purpose } = self;
        Keys { prefix: format!("{application}:{environment}:{purpose}:{kind}:{{").into() }
    }
}

/// The keys of one kind in one space.
#[derive(Clone, Debug)]
pub(crate) struct Keys {
    prefix: Arc<str>,
}

impl Keys {
    pub(crate) fn key(&self, id: &RecordId) -> Key {
        let mut key = String::with_capacity(self.prefix.len() + TAG_LEN + 1);
        key.push_str(&self.prefix);
        URL_SAFE_NO_PAD.encode_string(id.as_bytes(), &mut key);
        key.push('}');
        Key(key)
    }

    /// The id that `key` was made from, if it is one of these keys.
    pub(crate) fn id(&self, key: &[u8]) -> Option<RecordId> {
        let tag = key.strip_prefix(self.prefix.as_bytes())?.strip_suffix(b"}")?;
        Some(RecordId::from_bytes(URL_SAFE_NO_PAD.decode(tag).ok()?.try_into().ok()?))
    }

    /// A `SCAN` pattern for these keys.
    pub(crate) fn pattern(&self) -> String {
        format!("{}*", self.prefix)
    }
}

/// A physical key. Only [`Keys`] makes one.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Key(String);

impl Key {
    /// The longest key: three names and a kind with their colons, and the tag in its braces.
    pub(crate) const MAX_LEN: usize = 3 * (Namespace::MAX_LEN + 1) + 3 + TAG_LEN + 2;

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// The part that picks the key's slot in a cluster.
    pub(crate) fn hash_tag(&self) -> &[u8] {
        let end = self.0.len() - 1;
        &self.as_bytes()[end - TAG_LEN..end]
    }
}
