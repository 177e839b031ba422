//! The one way in which names become digests.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::Secret;

/// SHA-256, or HMAC-SHA-256 under a [`Secret`], over length-prefixed parts.
///
/// The input is the domain, the context, zeros up to the next multiple of 64 bytes, and the
/// parts. Each but the zeros follows its length in LEB128. Thanks to the padding, the domain and
/// context are hashed once, and a short scope with a UUID key takes a single block.
#[derive(Clone)]
pub(crate) struct Digester(State);

#[derive(Clone)]
enum State {
    Plain(Sha256),
    Keyed(Hmac<Sha256>),
}

const BLOCK: usize = 64;

impl Digester {
    /// Starts the digests of one `domain`, such as `"idem.identity.v1"`.
    ///
    /// `context` holds the parts that they all share. A domain must always have the same number
    /// of context parts.
    pub(crate) fn new(domain: &str, secret: Option<&Secret>, context: &[&[u8]]) -> Self {
        let mut prefix = Vec::with_capacity(BLOCK);
        for part in [domain.as_bytes()].iter().chain(context) {
            write_len(part.len(), |byte| prefix.push(byte));
            prefix.extend_from_slice(part);
        }
        prefix.resize(prefix.len().next_multiple_of(BLOCK), 0);
        Self(match secret {
            None => State::Plain(Sha256::new_with_prefix(prefix)),
            Some(secret) => {
                let hmac = Hmac::new_from_slice(secret.expose()).expect("any key length is valid");
                State::Keyed(hmac.chain_update(prefix))
            }
        })
    }

    /// The digest of `parts`. No two lists of parts give the same input.
    pub(crate) fn digest(&self, parts: &[&[u8]]) -> [u8; 32] {
        match &self.0 {
            State::Plain(hash) => finish(hash.clone(), parts),
            State::Keyed(hmac) => finish(hmac.clone(), parts),
        }
    }
}

fn finish<H>(mut hash: H, parts: &[&[u8]]) -> [u8; 32]
where
    H: sha2::digest::FixedOutput<OutputSize = sha2::digest::consts::U32>,
{
    for part in parts {
        write_len(part.len(), |byte| hash.update(&[byte]));
        hash.update(part);
    }
    hash.finalize_fixed().into()
}

/// Writes `len` in LEB128: seven bits a byte, low bits first.
#[inline]
pub(crate) fn write_len(mut len: usize, mut write: impl FnMut(u8)) {
    while len >= 0x80 {
        write(len.to_le_bytes()[0] | 0x80);
        len >>= 7;
    }
    write(len.to_le_bytes()[0]);
}

impl fmt::Debug for Digester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Digester").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::{Digester, Secret};

    #[test]
    fn debug_shows_nothing_that_comes_from_the_secret() {
        let digester = Digester::new("test", Some(&Secret::new([7; 16]).unwrap()), &[]);
        assert_eq!(format!("{digester:?}"), "Digester { .. }");
    }

    #[test]
    fn only_equal_lists_of_parts_have_equal_digests() {
        // These bytes are also the parts' lengths, which makes them the easiest to confuse.
        let parts: [&[u8]; 7] = [&[], &[0], &[1], &[0, 0], &[0, 1], &[1, 0], &[1, 1]];
        let mut lists = vec![vec![]];
        for first in parts {
            lists.push(vec![first]);
            lists.extend(parts.map(|second| vec![first, second]));
        }
        let digester = Digester::new("test", None, &[]);
        let digests: HashSet<_> = lists.iter().map(|list| digester.digest(list)).collect();
        assert_eq!(digests.len(), lists.len());
    }
}
