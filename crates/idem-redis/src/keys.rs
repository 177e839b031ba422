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

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const KINDS: [Kind; 4] = [Kind::Record, Kind::Lock, Kind::Fence, Kind::Cache];

    type Inputs = ([Namespace; 3], Kind, RecordId);

    /// Short names over few letters make near misses likely. Any other text is tried too.
    fn name() -> impl Strategy<Value = Namespace> {
        let text =
            prop_oneof![4 => "[a.r1-]{1,2}", 1 => "[a-z0-9._-]{64}", 2 => "[a:{}*?\\[ ]{1,3}"];
        text.prop_map(|text| Namespace::new(&text).unwrap_or_default())
    }

    fn inputs() -> impl Strategy<Value = Inputs> {
        let id = prop_oneof![any::<[u8; 32]>(), Just([b'{'; 32]), Just([b'}'; 32])];
        let kind = prop::sample::select(&KINDS[..]);
        ([name(), name(), name()], kind, id.prop_map(RecordId::from_bytes))
    }

    fn keys(([application, environment, purpose], kind, _): Inputs) -> Keys {
        KeySpace { application, environment, purpose }.keys(kind)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_key_belongs_to_one_space_and_kind(a in inputs(), mut b in inputs(), same in 0..5usize) {
            // They differ in at most the last few inputs, or in where a name ends.
            b.0[..same.min(3)].clone_from_slice(&a.0[..same.min(3)]);
            let run_together = format!("{}{}", a.0[0], a.0[1]);
            if same == 4 && let Ok(joined) = Namespace::new(&run_together[1..]) {
                b.0[..2].clone_from_slice(&[run_together[..1].parse()?, joined]);
                b.1 = a.1;
            }
            let (key, other) = (keys(a.clone()).key(&a.2), keys(b.clone()));
            let is_same = (&a.0, a.1) == (&b.0, b.1);
            prop_assert_eq!(other.key(&a.2) == key, is_same);
            prop_assert_eq!(other.id(key.as_bytes()), is_same.then_some(a.2));

            let pattern = other.pattern();
            let literal = pattern.strip_suffix('*').unwrap();
            prop_assert!(!literal.contains(['*', '?', '[', '\\']));
            prop_assert_eq!(key.0.starts_with(literal), is_same);
        }

        #[test]
        fn the_id_alone_is_the_one_hash_tag(a in inputs(), b in inputs()) {
            let key = keys(a.clone()).key(&a.2);
            let parts: Vec<_> = key.0.split(['{', '}']).collect();
            prop_assert_eq!(parts.len(), 3);
            prop_assert_eq!(parts[1].as_bytes(), key.hash_tag());

            let (same_id, other_id) = (keys(b.clone()).key(&a.2), keys(a.clone()).key(&b.2));
            prop_assert_eq!(same_id.hash_tag(), key.hash_tag());
            prop_assert_eq!(other_id.hash_tag() == key.hash_tag(), a.2 == b.2);
        }

        #[test]
        fn a_key_is_bounded_and_printable(inputs in inputs()) {
            let key = keys(inputs.clone()).key(&inputs.2);
            prop_assert!(key.0.len() <= Key::MAX_LEN);
            prop_assert!(key.0.bytes().all(|byte| byte.is_ascii_graphic()));
        }

        #[test]
        fn no_raw_id_appears(inputs in inputs(), raw in prop::array::uniform3("[a-zA-Z0-9{}@]{8,40}")) {
            let guard = idem_core::Guard::new(idem_core::memory::MemoryStore::new());
            let id = guard.operation(&raw[0]).record_id(&raw[1], &raw[2])?;
            let key = keys(inputs).key(&id);
            prop_assert!(raw.iter().all(|raw| !key.0.contains(&raw[..8])), "{key:?}");
        }
    }
}
