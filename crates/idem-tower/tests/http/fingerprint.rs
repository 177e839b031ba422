//! Which requests count as the same.

use std::fmt::Write;

use axum::Router;
use http::{HeaderName, Method};
use idem_core::Fingerprint;
use idem_tower::IdempotencyLayer;

use crate::rig::{Draft, Rig, Wire, post};

pub(crate) const FORM: &str = "application/x-www-form-urlencoded";

/// A form of `(disposition parameters and further headers, content)`.
pub(crate) fn multipart(boundary: &str, parts: &[(&str, &str)]) -> Draft {
    let mut body = String::new();
    for (head, content) in parts {
        write!(body, "--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n{content}\r\n")
            .unwrap();
    }
    let media_type = format!("multipart/form-data; boundary=\"{boundary}\"");
    post("k").typed(&media_type, format!("{body}--{boundary}--\r\n"))
}

/// Whether `second` gets the response of `first`, and not a mismatch.
pub(crate) async fn replays(
    options: fn(IdempotencyLayer) -> IdempotencyLayer,
    [first, second]: [Draft; 2],
) -> bool {
    let rig = Rig::new();
    let client = rig.serve_receipts(Wire::Direct, options(rig.layer()));
    client.send(first).await.assert_fresh(201);
    let second = client.send(second).await;
    if !second.is_replay() {
        second.assert_refused(422, "RESPONSE_MISMATCH");
    }
    second.is_replay()
}

async fn assert_all(is_same: bool, pairs: impl IntoIterator<Item = [Draft; 2]>) {
    for (index, pair) in pairs.into_iter().enumerate() {
        assert_eq!(replays(|layer| layer, pair).await, is_same, "pair {index}");
    }
}

fn uri(uri: &str) -> Draft {
    post("k").uri(uri)
}

fn json(body: &str) -> Draft {
    post("k").json(body)
}

fn typed((media_type, body): (&str, &str)) -> Draft {
    post("k").typed(media_type, body)
}

#[tokio::test]
async fn the_method_and_the_path_count_and_other_headers_do_not() {
    let traced = |id| post("k").header("x-request-id", id).header("authorization", id);
    assert_all(true, [[traced("1"), traced("2")], ["/~%c3%a9", "/%7E%C3%A9"].map(uri)]).await;
    assert_all(false, [[post("k"), post("k").method(Method::PATCH)]]).await;
    let paths = [["/a", "/b"], ["/a", "/A"], ["/a", "/a/"], ["/a/b", "/a%2Fb"], ["/%2F", "/%252F"]];
    assert_all(false, paths.map(|pair| pair.map(uri))).await;
}

#[tokio::test]
async fn queries_and_forms_ignore_the_order_of_names_and_the_spelling_of_escapes() {
    let same = [["a=1&b=2", "b=2&a=1"], ["a=x+y", "%61=x%20y"], ["a=1&", "&a=1"], ["a", "a="]];
    let different = [
        ["a=1", "a=2"],
        ["a=1", "A=1"],
        ["a=1", "a=1&a=1"],
        ["a=1&a=2", "a=2&a=1"],
        ["a=1&b=2", "a=1%26b%3D2"],
        ["a=+", "a=%2B"],
        ["a=%FE", "a=%FF"],
        ["", "a"],
    ];
    for (is_same, pairs) in [(true, &same[..]), (false, &different)] {
        assert_all(is_same, pairs.iter().map(|p| p.map(|query| uri(&format!("/?{query}"))))).await;
        assert_all(is_same, pairs.iter().map(|p| p.map(|form| typed((FORM, form))))).await;
    }
    assert_all(false, [[typed((FORM, "")).uri("/?a=1"), typed((FORM, "a=1"))]]).await;
}

#[tokio::test]
async fn json_ignores_spelling_and_keeps_every_digit() {
    let same = [
        [r#"{"a":1,"b":{"c":2,"d":3}}"#, "{\r\n \"b\": {\"d\": 3, \"c\": 2},\t\"a\": 1\r\n}\r\n"],
        [r#""é/😀""#, r#""\u00e9\/\ud83d\ude00""#],
        ["{}", "\u{feff}{}"],
        ["{not json", "{not json"],
    ];
    let different = [
        ["9007199254740992", "9007199254740993"],
        ["1.0", "1.00"],
        ["1", r#""1""#],
        ["[1,2]", "[2,1]"],
        ["{}", r#"{"a":null}"#],
        [r#"{"a":1,"a":2}"#, r#"{"a":2,"a":1}"#],
        ["{} 1", "{} 2"],
    ];
    assert_all(true, same.map(|pair| pair.map(json))).await;
    assert_all(false, different.map(|pair| pair.map(json))).await;
}

#[tokio::test]
async fn deep_nesting_is_compared_as_bytes() {
    let nested = |core: &str| json(&("[".repeat(200_000) + core + &"]".repeat(200_000)));
    assert_all(true, [["1", "1"].map(nested)]).await;
    assert_all(false, [["1", "2"].map(nested)]).await;
}

#[tokio::test]
async fn the_media_type_counts_and_its_spelling_does_not() {
    let spellings = [
        "Application/JSON",
        "application/json;charset=UTF-8",
        "application/json ; charset=\"utf-8\"",
        "application/json;",
    ];
    assert_all(true, spellings.map(|spelling| [json("[1]"), typed((spelling, "[ 1 ]"))])).await;
    let same = [
        [("application/merge-patch+json", "[1]"), ("application/merge-patch+json", "[ 1 ]")],
        [("text/csv; a=1; b=2", "x"), ("text/csv;B=\"2\";a=1", "x")],
    ];
    let different = [
        [("application/json", "1"), ("application/merge-patch+json", "1")],
        [("application/json; version=1", "1"), ("application/json; version=2", "1")],
        [("text/plain", "x"), ("text/plain; charset=utf-16", "x")],
        [("text/plain", "[1]"), ("text/plain", "[ 1 ]")],
        [("no type", "x"), ("none either", "x")],
    ];
    assert_all(true, same.map(|pair| pair.map(typed))).await;
    assert_all(false, different.map(|pair| pair.map(typed))).await;
}

#[tokio::test]
async fn multipart_ignores_its_boundary_and_the_order_of_names() {
    let (a, file) = (("name=\"a\"", "1"), ("name=\"f\"; filename=\"x.txt\"", "text"));
    let form = || multipart("one", &[a, file]);
    let same = [[a, file], [file, a], [("name=a", "1"), file]];
    let different: [&[_]; 6] = [
        &[a],
        &[a, a, file],
        &[(a.0, "2"), file],
        &[("name=\"b\"", "1"), file],
        &[a, ("name=\"f\"; filename=\"y.txt\"", "text")],
        &[("name=\"a\"\r\nContent-Type: text/html", "1"), file],
    ];
    assert_all(true, same.map(|parts| [form(), multipart("=_Two 2", &parts)])).await;
    assert_all(false, different.map(|parts| [form(), multipart("one", parts)])).await;

    let broken = |body| typed(("multipart/form-data; boundary=b", body));
    assert_all(true, [["--b\r\n\r\ncut", "--b\r\n\r\ncut"].map(broken)]).await;
    assert_all(false, [["--b\r\n\r\ncut", "--b\r\n\r\nCUT"].map(broken), ["1", "2"].map(broken)])
        .await;
}

#[tokio::test]
async fn nested_routers_count_the_whole_path() {
    let rig = Rig::new();
    let inner = Router::new().route("/pay", rig.route()).route_layer(rig.layer());
    let client = Wire::AxumHttp1.serve(Router::new().nest("/a", inner.clone()).nest("/b", inner));
    let first = client.send(uri("/a/pay")).await;
    client.send(uri("/b/pay")).await.assert_refused(422, "RESPONSE_MISMATCH");
    client.send(uri("/a/pay")).await.assert_replays(&first);
}

#[tokio::test]
async fn a_retry_may_come_by_another_server_and_protocol() {
    let rig = Rig::new();
    for wire in Wire::sockets() {
        let reply = rig.serve_receipts(wire, rig.layer()).send(json("1").uri("/a?b=c")).await;
        assert_eq!((reply.status, rig.runs()), (201, 1));
    }
}

#[tokio::test]
async fn an_ignored_field_is_left_out_wherever_it_is() {
    let options = |layer: IdempotencyLayer| layer.ignore_field("at").ignore_field("meta.at");
    let same = [
        ["/?at=1", "/"].map(uri),
        [(FORM, "a=1&at=1"), (FORM, "a=1&at=2")].map(typed),
        [r#"{"at":1,"meta":{"at":1}}"#, r#"{"at":2,"meta":{"at":2}}"#].map(json),
        ["1", "2"].map(|at| multipart("b", &[("name=at", at)])),
    ];
    for pair in same {
        assert!(replays(options, pair).await);
    }
    assert!(!replays(options, [r#"{"pay":{"at":1}}"#, r#"{"pay":{"at":2}}"#].map(json)).await);
}

#[tokio::test]
async fn a_header_counts_when_asked_for() {
    let options =
        |layer: IdempotencyLayer| layer.fingerprint_header(HeaderName::from_static("x-version"));
    let version = |version| post("k").header("x-version", version);
    assert!(replays(options, ["1", "1"].map(version)).await);
    assert!(!replays(options, ["1", "2"].map(version)).await);
    assert!(!replays(options, [post("k"), version("")]).await);
}

#[tokio::test]
async fn a_custom_fingerprint_replaces_all_but_the_method_and_the_path() {
    let options = |layer: IdempotencyLayer| {
        layer.fingerprint(|_, body| Fingerprint::of_bytes(&body.to_ascii_lowercase()))
    };
    assert!(replays(options, [json("a").uri("/?x"), post("k").body("A")]).await);
    assert!(!replays(options, ["a", "b"].map(json)).await);
    assert!(!replays(options, ["/a", "/b"].map(uri)).await);
}
