//! JSON fingerprints, with `serde_json` as the oracle.
#![no_main]

use idem_core::Fingerprint;
use serde_json::Value;

/// Whether `serde_json` would write every number back with the digits that it read.
fn has_exact_numbers(value: &Value) -> bool {
    match value {
        Value::Number(number) => !number.is_f64(),
        Value::Array(items) => items.iter().all(has_exact_numbers),
        Value::Object(members) => members.values().all(has_exact_numbers),
        _ => true,
    }
}

fn count_members(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_members).sum(),
        Value::Object(members) => members.values().map(|value| 1 + count_members(value)).sum(),
        _ => 0,
    }
}

/// The colons outside the strings of a valid text: one for each member, repeated ones too.
fn count_colons(text: &[u8]) -> usize {
    let (mut bytes, mut is_in_string, mut colons) = (text.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b':' if !is_in_string => colons += 1,
            _ => {}
        }
    }
    colons
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let (meaning, bytes) = (Fingerprint::of_json(text), Fingerprint::of_bytes(text));
    let unmarked = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    match serde_json::from_slice::<Value>(unmarked) {
        Ok(value) if count_members(&value) < count_colons(text) => assert_eq!(meaning, bytes),
        Ok(value) if has_exact_numbers(&value) => {
            assert_eq!(meaning, Fingerprint::of(&value).unwrap());
            assert_eq!(meaning, Fingerprint::of_json(format!("{value:#}").as_bytes()));
        }
        Ok(_) => assert_ne!(meaning, bytes),
        Err(error) => {
            // The oracle has limits of its own, which valid JSON can pass.
            let is_limit = ["number out of range", "recursion limit"]
                .iter()
                .any(|limit| error.to_string().starts_with(limit));
            assert!(is_limit || meaning == bytes, "{error}");
        }
    }
});
