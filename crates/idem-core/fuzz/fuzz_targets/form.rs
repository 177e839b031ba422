//! Form fingerprints, against a plain parser: one body on each line of the input.
#![no_main]

use std::collections::BTreeMap;

use http::StatusCode;
use idem_fuzz::Server;

const FORM: &str = "application/x-www-form-urlencoded";

fn decode(mut text: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::new();
    while let [byte, rest @ ..] = text {
        let digit = |at: usize| u8::try_from(char::from(*rest.get(at)?).to_digit(16)?).ok();
        let (byte, used) = match (*byte, digit(0), digit(1)) {
            (b'%', Some(high), Some(low)) => (high << 4 | low, 2),
            (b'+', ..) => (b' ', 0),
            (byte, ..) => (byte, 0),
        };
        decoded.push(byte);
        text = &rest[used..];
    }
    decoded
}

fn meaning(body: &[u8]) -> BTreeMap<Vec<u8>, Vec<Vec<u8>>> {
    let mut fields = BTreeMap::<_, Vec<_>>::new();
    for field in body.split(|byte| *byte == b'&').filter(|field| !field.is_empty()) {
        let equals = field.iter().position(|byte| *byte == b'=').unwrap_or(field.len());
        let value = field.get(equals + 1..).unwrap_or_default();
        fields.entry(decode(&field[..equals])).or_default().push(decode(value));
    }
    fields
}

fn respell(body: &[u8]) -> String {
    let escape = |text: &[u8]| text.iter().map(|byte| format!("%{byte:02x}")).collect::<String>();
    let mut text = String::new();
    for (name, values) in meaning(body).iter().rev() {
        text.extend(values.iter().map(|value| format!("{}={}&", escape(name), escape(value))));
    }
    text
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.splitn(2, |byte| *byte == b'\n');
    let (first, second) = (lines.next().unwrap(), lines.next().unwrap_or_default());
    let server = Server::default();

    assert_eq!(server.post(FORM, first), StatusCode::OK);
    assert_eq!(server.post(FORM, respell(first).as_bytes()), StatusCode::OK);
    assert_eq!(server.post(FORM, second) == StatusCode::OK, meaning(first) == meaning(second));
    assert_eq!(server.runs(), 1);
});
