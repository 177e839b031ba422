//! Fingerprints ignore spelling and keep meaning.

use std::collections::{BTreeMap, HashMap};

use idem_core::{
    Fingerprint,
    fingerprint::{FingerprintBuilder, FingerprintHash},
};
use proptest::{collection, prelude::*};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{results::Unserializable, rig::seeded};

fn of_json(text: &str) -> Fingerprint {
    Fingerprint::of_json(text.as_bytes())
}

fn of(value: &(impl Serialize + ?Sized)) -> Fingerprint {
    Fingerprint::of(value).unwrap()
}

fn build(parts: impl FnOnce(&mut FingerprintBuilder) -> &mut FingerprintBuilder) -> Fingerprint {
    let mut builder = FingerprintBuilder::new();
    parts(&mut builder);
    builder.finish()
}

#[track_caller]
fn assert_all_differ(fingerprints: &[Fingerprint]) {
    for (at, fingerprint) in fingerprints.iter().enumerate() {
        assert!(!fingerprints[..at].contains(fingerprint), "number {at} repeats an earlier one");
    }
}

/// Values from few ingredients, so that near misses are common.
fn values() -> impl Strategy<Value = Value> {
    let text = || "(long-name-)?[a1\"😀]{0,2}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1..12).prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// Writes `value` with its members reversed, every character escaped and white space throughout.
fn respell(value: &Value) -> String {
    let quote = |text: &str| {
        let escapes: Vec<_> = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
        format!("\"{}\"", escapes.concat())
    };
    match value {
        Value::String(text) => quote(text),
        Value::Array(items) => {
            format!("[ {}\n]", items.iter().map(respell).collect::<Vec<_>>().join(" ,\t"))
        }
        Value::Object(members) => {
            let member =
                |(name, value): (&String, _)| format!("{} : {}", quote(name), respell(value));
            format!("{{\r\n{} }}", members.iter().rev().map(member).collect::<Vec<_>>().join(", "))
        }
        _ => format!(" {value} "),
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn equal_meanings_give_equal_fingerprints(value in values()) {
        prop_assert_eq!(of_json(&value.to_string()), of(&value));
        prop_assert_eq!(of_json(&respell(&value)), of(&value));
    }

    #[test]
    fn different_meanings_give_different_fingerprints(values in collection::vec(values(), 20)) {
        let mut seen = HashMap::new();
        for value in &values {
            prop_assert_eq!(*seen.entry(of(value)).or_insert(value), value);
        }
    }
}

#[test]
fn every_digit_of_a_number_counts() {
    let numbers = "1 1.0 1.00 10 1e1 1e-1 -1 0 -0 9007199254740992 9007199254740993 \
                   0.1 0.10000000000000000001 1e400 1e401 \"1\"";
    assert_all_differ(&numbers.split_whitespace().map(of_json).collect::<Vec<_>>());
    assert_eq!([of_json("1E3"), of_json("1e+3"), of_json("1E+3")], [of_json("1e3"); 3]);
}

#[test]
fn a_byte_order_mark_is_spelling() {
    assert_eq!(of_json("\u{feff}{ }"), of_json("{}"));
}

#[test]
fn json_whose_meaning_is_not_clear_is_hashed_as_bytes() {
    let nested = |open: &str, close: &str, depth| open.repeat(depth) + "1" + &close.repeat(depth);
    let deep = [nested("[", "]", 129), nested("{\"a\":", "}", 129), "[".repeat(1_000_000)];
    let broken = ["", "{", "[1,]", "{\"a\"}", "1 2", "01", "NaN", "nul", "tru", r#""\ud800""#];
    let repeated = [r#"{"a":1,"a":1}"#, r#"[{"a":1,"b":2,"\u0061":3}]"#];
    for text in broken.into_iter().chain(repeated).chain(deep.iter().map(String::as_str)) {
        assert_eq!(of_json(text), Fingerprint::of_bytes(text.as_bytes()), "{text:.20}");
    }
    assert_eq!(Fingerprint::of_json(b"\"\xff\""), Fingerprint::of_bytes(b"\"\xff\""));
    assert_eq!(of_json(&nested("[", "]", 128)), of_json(&nested("[ ", "]", 128)));
}

#[test]
fn a_hash_map_hashes_alike_whatever_its_order() {
    let entries = || (0..100).map(|number| ((number, 'k'), HashMap::from([(1, 2), (3, number)])));
    assert_eq!(
        of(&entries().collect::<HashMap<_, _>>()),
        of(&entries().collect::<BTreeMap<_, _>>())
    );
}

#[test]
fn a_value_has_the_fingerprint_of_its_json() {
    #[derive(Serialize)]
    struct Unit;
    #[derive(Serialize)]
    struct Newtype(u8);
    #[derive(Serialize)]
    struct Tuple(i8, i16, i32, i64, i128, u16, u32, u64, u128);
    #[derive(Serialize)]
    enum Shape {
        Unit,
        Newtype(Newtype),
        Tuple(char, Option<bool>),
        Struct { z: Unit, a: Option<u8> },
    }
    #[derive(Serialize)]
    struct All {
        shapes: [Shape; 4],
        numbers: Tuple,
    }

    let shapes = [
        Shape::Unit,
        Shape::Newtype(Newtype(1)),
        Shape::Tuple('é', Some(false)),
        Shape::Struct { z: Unit, a: None },
    ];
    let all = All { shapes, numbers: Tuple(-1, -2, -3, -4, i128::MIN, 6, 7, 8, u128::MAX) };
    assert_eq!(of(&all), of_json(&serde_json::to_string(&all).unwrap()));
}

#[test]
fn values_that_json_would_confuse_differ() {
    assert_all_differ(&[
        of(&None::<u8>),
        of(&Some(None::<u8>)),
        of(&Some(Some(None::<u8>))),
        of(&f64::NAN),
        of(&f64::INFINITY),
        of(&0.1),
        of(&0.1_f32),
        of(&BTreeMap::from([(1, 1)])),
        of(&BTreeMap::from([("1", 1)])),
        of(c"a"),
        of("a"),
        of(&[97]),
    ]);
    assert_eq!([of(&-f64::NAN), of(&f32::NAN)], [of(&f64::NAN); 2]);
}

#[test]
fn a_value_that_cannot_be_serialized_has_no_fingerprint() {
    let error = Fingerprint::of(&BTreeMap::from([("a", [Some(Unserializable)])])).unwrap_err();
    assert_eq!(error.to_string(), "the value cannot be fingerprinted: not today");
}

#[test]
fn the_order_and_the_ends_of_parts_count() {
    assert_all_differ(&[
        build(|parts| parts),
        build(|parts| parts.bytes(b"")),
        build(|parts| parts.bytes(b"ab")),
        build(|parts| parts.bytes(b"a").bytes(b"b")),
        build(|parts| parts.bytes(b"b").bytes(b"a")),
        build(|parts| parts.json(b"1").json(b"2")),
        build(|parts| parts.json(b"12")),
    ]);
}

#[test]
fn fields_may_come_in_any_order_of_names_but_not_of_values() {
    let form = |fields: &[(&str, &str)]| build(|parts| parts.fields(fields.iter().copied()));
    let sent = form(&[("a", "1"), ("b", "2"), ("a", "3")]);
    assert_eq!(sent, form(&[("b", "2"), ("a", "1"), ("a", "3")]));
    assert_all_differ(&[
        sent,
        form(&[("a", "3"), ("b", "2"), ("a", "1")]),
        form(&[("", "")]),
        form(&[]),
    ]);
    assert_eq!(build(|parts| parts.ignore("a").fields([("a", "1")])), form(&[]));
}

#[test]
fn an_ignored_path_leaves_out_that_field_and_no_other() {
    let long = "n".repeat(200);
    let sent = json!({
        "at": 1, "meta": {"at": 2, "trace": {"id": 3}}, "items": [{"note": 4, "sku": 5}],
        "note": 6, "atom": 7, &long: 8,
    });
    let kept = json!({"meta": {"at": 2}, "items": [{"sku": 5}], "note": 6, "atom": 7});
    let mut ignoring = FingerprintBuilder::new();
    ignoring.ignore("at").ignore("meta.trace").ignore("items.note").ignore(long);

    let (mut text, mut value) = (ignoring.clone(), ignoring);
    text.json(sent.to_string().as_bytes());
    value.value(&sent).unwrap();
    assert_eq!([text.finish(), value.finish()], [of(&kept); 2]);
}

#[test]
fn a_hash_of_your_own_gets_the_canonical_form() {
    struct Verbatim(Vec<u8>);
    impl FingerprintHash for Verbatim {
        fn update(&mut self, bytes: &[u8]) {
            self.0.extend(bytes);
        }
        fn finish(mut self) -> [u8; 32] {
            self.0.resize(32, b' ');
            self.0.try_into().unwrap()
        }
    }

    let mut builder = FingerprintBuilder::with_hash(Verbatim(Vec::new()));
    builder.json(br#"{"b": [true, null], "a": 12}"#);
    assert_eq!(builder.finish().digest().trim_ascii(), b"{s\x01a#\x0212s\x01b[tn]}");
}

#[test]
fn a_fingerprint_prints_its_version_and_digest() {
    let text = format!("{:?}", Fingerprint::from_digest([0xab; 32]));
    assert_eq!(text, format!("Fingerprint(v0:{})", "ab".repeat(32)));
}

#[test]
fn a_fingerprint_does_not_depend_on_what_its_thread_hashed_before() {
    let small = || of(&json!({"b": 1, "a": [2]}));
    let first = small();

    let large = "x".repeat(1 << 20);
    assert_eq!(of(&large), of_json(&format!("\"{large}\"")));
    assert_eq!(small(), first);
    of_json(r#"{"a": {"b": 1, "c": ["#);
    assert_eq!(small(), first);
    Fingerprint::of(&BTreeMap::from([("a", Some(Unserializable))])).unwrap_err();
    assert_eq!(small(), first);
}
