//! How a key may be spelled.

use idem_core::Settings;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::{Draft, Rig, Wire, post, soon};

fn with_headers(values: &[&str]) -> Draft {
    values.iter().fold(Draft::keyless(), |draft, value| draft.header("idempotency-key", value))
}

#[tokio::test]
async fn every_spelling_names_the_same_key() {
    let spellings: [(&str, &[&str]); 8] = [
        ("a", &[r#""a""#]),
        ("a", &[" \ta "]),
        ("a", &["a", r#""a""#]),
        ("a", &["a, a"]),
        ("a", &[r#""a", "a""#]),
        ("a", &[r#""a";unknown=1"#]),
        (r#"a "b" \c"#, &[r#""a \"b\" \\c""#]),
        (&"k".repeat(255), &[&format!("\"{}\"", "k".repeat(255))]),
    ];
    for (bare, other) in spellings {
        let rig = Rig::new();
        let client = rig.serve_receipts(Wire::Direct, rig.layer());
        let first = client.send(post(bare)).await;
        client.send(with_headers(other)).await.assert_replays(&first);
    }
}

#[tokio::test]
async fn keys_are_compared_as_bytes() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, rig.layer());
    for key in ["a", "A", "%61", r#"" a""#, r#""a ""#, r#""a,a""#, "a;b", "a b", "'a'"] {
        client.send(post(key)).await.assert_fresh(201);
    }
}

#[tokio::test]
async fn a_bad_key_is_refused_with_its_cause() {
    let cases: [(&[&str], &str); 12] = [
        (&[""], "empty"),
        (&[r#""""#], "empty"),
        (&[&"k".repeat(256)], "255"),
        (&["a", "b"], "two different values"),
        (&["a, b"], "two different values"),
        (&[r#""a", "b""#], "two different values"),
        (&[r#""a"#], "quoted string"),
        (&[r#""a"b"#], "quoted string"),
        (&[r#""a", b"#], "something else follows it"),
        (&[r#""\n""#], "quoted string"),
        (&["caf\u{e9}"], "ASCII"),
        (&["a\tb"], "ASCII"),
    ];
    for wire in Wire::sockets() {
        let rig = Rig::new();
        let client = rig.serve_receipts(wire, rig.layer());
        for (values, cause) in cases {
            let problem =
                client.send(with_headers(values)).await.assert_refused(400, "KEY_INVALID");
            assert!(problem["detail"].as_str().unwrap().contains(cause), "{values:?}: {problem}");
        }
        assert_eq!((rig.runs(), rig.store.total_calls()), (0, 0));
    }
}

#[tokio::test]
async fn the_header_is_found_in_any_letter_case() {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::HyperHttp1, rig.layer());
    client.send(post("k")).await;
    let (mut socket, mut response) = (client.connect().await, String::new());
    socket.write_all(b"POST / HTTP/1.0\r\nIDEMPOTENCY-KEY:k  \r\n\r\n").await.unwrap();
    soon(socket.read_to_string(&mut response)).await.unwrap();
    assert!(response.contains("idempotent-replayed: true"), "{response}");
}

#[tokio::test]
async fn an_old_uuid_v7_is_refused_only_by_choice() {
    const FROM_2022: &str = "017f22e2-79b0-7cc3-98c4-dc0c0c07398f";
    let rig = Rig::with(Settings::builder().refuse_expired_keys(true));
    let strict = rig.serve_receipts(Wire::Direct, rig.layer());
    strict.send(post(FROM_2022)).await.assert_refused(400, "KEY_EXPIRED");

    let lenient = rig.serve_receipts(Wire::Direct, rig.layer().settings(Settings::default()));
    let first = lenient.send(post(FROM_2022)).await;
    strict.send(post(FROM_2022)).await.assert_replays(&first);
}
