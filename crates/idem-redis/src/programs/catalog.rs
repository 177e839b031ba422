//! The closed catalog of programs. Each file under `lua/` states its arguments and replies.
//!
//! A released file never changes: a change is a new version, with a new digest.

use std::ops::RangeInclusive;

use crate::keys::Key;

/// The largest value. A server drops the connection of a client that passes its own limit, and
/// with it everyone else's calls.
pub(crate) const MAX_VALUE: usize = 64 << 20;

const VALUE: RangeInclusive<usize> = 0..=MAX_VALUE;
/// An empty token would match every value.
const TOKEN: RangeInclusive<usize> = 8..=16;
const NUMBER: RangeInclusive<usize> = 1..=20;

/// A Lua program and its bounds.
#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) id: &'static str,
    pub(crate) text: &'static str,
    /// The SHA-1 of `text`, by which the server knows it.
    pub(crate) digest: &'static str,
    /// How many keys one call has.
    pub(crate) keys: usize,
    /// The length in bytes of each argument of one call.
    pub(crate) args: &'static [RangeInclusive<usize>],
    /// Whether one run can serve many calls, each with one key. It then replies with a list.
    pub(crate) is_variadic: bool,
}

macro_rules! catalog {
    ($($name:ident = $id:literal, $digest:literal, $keys:literal, $args:expr, $variadic:literal;)*) => {
        $(pub(crate) static $name: Program = Program {
            id: $id,
            text: include_str!(concat!("lua/", $id, ".lua")),
            digest: $digest,
            keys: $keys,
            args: &$args,
            is_variadic: $variadic,
        };)*

        #[cfg(test)]
        static ALL: &[&Program] = &[$(&$name),*];
    };
}

catalog! {
    // name = id, digest, keys, arguments, is variadic
    READ = "read.v1", "ab2b1ec38bfad0ab6fded97c631390e256d101d9", 1, [], false;
    SET_IF_ABSENT = "set_if_absent.v1", "224d472fb32ff947f4bc5e076124f6fda0ee7a80",
        1, [VALUE, NUMBER], false;
    COMPARE_AND_SET = "compare_and_set.v1", "121527a13dbc339c04efa27060a46fa59b2fa674",
        1, [TOKEN, VALUE, NUMBER], true;
    COMPARE_AND_DELETE = "compare_and_delete.v1", "47f06d413de20c03d184189e51c0ac9651b2769f",
        1, [TOKEN], false;
    COMPARE_AND_EXPIRE = "compare_and_expire.v1", "67cdea333fdd5f838c99af75547672c07bcc7c72",
        1, [TOKEN, NUMBER], false;
    ACQUIRE_LOCK = "acquire_lock.v1", "2e149060413c31dd57365a14b4a1cd5cccd730b6",
        2, [TOKEN, NUMBER, NUMBER], false;
    SCAN = "scan.v1", "61bc7a496c2e00c05d16a012553faea4750eb5ff",
        0, [0..=64, NUMBER, 1..=Key::MAX_LEN, NUMBER, NUMBER, 1..=1], false;
    TOUCH = "touch.v1", "e8f67d58f9262aa6dcbdb1f781118112ab4b8bde", 1, [], false;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_digest_is_that_of_the_exact_text() {
        for program in ALL {
            let digest = sha1_smol::Sha1::from(program.text).digest().to_string();
            assert_eq!(program.digest, digest, "{} has changed", program.id);
        }
    }

    #[test]
    fn every_lua_file_is_in_the_catalog() {
        let files = std::fs::read_dir("src/programs/lua").unwrap();
        let mut files: Vec<_> =
            files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        let mut listed: Vec<_> = ALL.iter().map(|program| format!("{}.lua", program.id)).collect();
        files.sort();
        listed.sort();
        assert_eq!(files, listed);
    }
}
