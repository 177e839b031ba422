//! Composite and random keys.

use std::collections::HashSet;

use idem_core::{
    Uuid,
    keys::{self, CompositeKeys, KeyError, RandomKeys},
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::rig::seeded;

fn split(key: &str, separator: char) -> Vec<String> {
    let (mut parts, mut chars) = (vec![String::new()], key.chars());
    while let Some(next) = chars.next() {
        match next {
            '\\' => parts.last_mut().unwrap().push(chars.next().unwrap()),
            _ if next == separator => parts.push(String::new()),
            _ => parts.last_mut().unwrap().push(next),
        }
    }
    parts
}

proptest! {
    #![proptest_config(seeded(1000))]

    /// A key that gives its parts back cannot be the key of other parts too.
    #[test]
    fn no_two_lists_of_parts_give_one_key(
        parts in vec(r"[a:/é\\]{1,5}", 2..6),
        separator in select(&[':', '/', 'a', 'é'][..]),
    ) {
        let keys = CompositeKeys::new().separator(separator)?;
        prop_assert_eq!(&split(&keys.key(&parts)?, separator), &parts);
        prop_assert_eq!(&split(&keys.prefix(&parts[0])?.key(&parts[1..])?, separator), &parts);
    }
}

#[test]
fn a_composite_key_keeps_its_spelling() {
    assert_eq!(keys::composite(["a:b", r"c\", "d"]).unwrap(), r"a\:b:c\\:d");
    assert_eq!(CompositeKeys::default().prefix("p").unwrap().key(["a"]).unwrap(), "p:a");
}

#[test]
fn a_composite_key_with_something_missing_or_too_much_is_refused() {
    let prefixed = CompositeKeys::new().prefix("p").unwrap();
    assert_eq!(prefixed.key([""; 0]), Err(KeyError::Empty));
    assert_eq!(prefixed.key(["a", ""]), Err(KeyError::EmptyPart { index: 1 }));
    assert_eq!(prefixed.key(["a".repeat(253)]).unwrap().len(), 255);
    assert_eq!(prefixed.key([":".repeat(127)]), Err(KeyError::TooLong { len: 256 }));
    assert_eq!(CompositeKeys::new().prefix(""), Err(KeyError::EmptyPrefix));
    assert_eq!(CompositeKeys::new().separator('\\'), Err(KeyError::BackslashSeparator));
}

#[test]
fn random_keys_are_distinct_version_4_uuids() {
    let keys: HashSet<_> = (0..1000).map(|_| keys::random()).collect();
    assert_eq!(keys.len(), 1000);
    assert!(keys.iter().all(|key| Uuid::parse_str(key).unwrap().get_version_num() == 4));
}

#[test]
fn a_random_key_takes_a_prefix_that_fits_and_a_generator() {
    let keys = RandomKeys::new().prefix("pay_").unwrap();
    assert_eq!(keys.key_from(|| u128::MAX), "pay_ffffffff-ffff-4fff-bfff-ffffffffffff");
    assert_eq!(RandomKeys::new().prefix("p".repeat(219)).unwrap().key().len(), 255);
    assert_eq!(RandomKeys::new().prefix("p".repeat(220)), Err(KeyError::TooLong { len: 256 }));
}
