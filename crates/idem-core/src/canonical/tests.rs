use std::assert_matches;

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{decode, deserializer::DecodeError, encode};

#[derive(Debug, PartialEq, Deserialize)]
struct Receipt {
    id: u8,
    memo: Option<String>,
}

#[test]
fn a_type_may_gain_optional_fields_and_lose_any() {
    let old = encode(&json!({ "gone": [{ "a": null }, 1.5], "id": 7 })).unwrap();
    assert_eq!(decode::<Receipt>(&old).unwrap(), Receipt { id: 7, memo: None });
}

#[test]
fn a_missing_field_is_named() {
    let error = decode::<Receipt>(&encode(&json!({})).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "it has no field `id`");
}

#[test]
fn what_a_type_leaves_unread_is_an_error() {
    assert!(decode::<(u8, u8)>(&encode(&[1, 2, 3]).unwrap()).is_err());
    assert!(decode::<bool>(b"tt").is_err());
    assert!(decode::<()>(b"n?").is_err());
}

#[test]
fn malformed_forms_are_errors() {
    let endless_length = [&b"s"[..], &[0xff; 12]].concat();
    for form in [
        &b""[..],
        b"x",
        b"s",
        b"s\x05ab",
        b"s\x01\xff",
        b"#\x01x",
        b".\x01a",
        b"[",
        b"{t",
        &endless_length,
    ] {
        assert_matches!(decode::<IgnoredAny>(form), Err(DecodeError::Mismatch), "{form:?}");
    }
    assert!(decode::<Result<u8, u8>>(b"t").is_err());
}

#[test]
fn nesting_is_read_up_to_its_limit() {
    let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat().into_bytes();
    assert!(decode::<Value>(&nested(256)).is_ok());
    assert_matches!(decode::<Value>(&nested(257)), Err(DecodeError::TooDeep));
}

proptest! {
    #![proptest_config(Config { cases: 4096, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_decodes_survives_a_round_trip(form in vec(select(&b"n?tf#s[]{}\x00\x011"[..]), 0..8)) {
        if let Ok(value) = decode::<Value>(&form) {
            prop_assert_eq!(decode::<Value>(&encode(&value).unwrap()).unwrap(), value);
        }
    }
}
