//! Accounts, keys and bodies on each route.

use crate::fixture::Payments;

const ALICE: (&str, &str) = ("authorization", "Bearer alice");
const KEY: (&str, &str) = ("idempotency-key", "k");
const JSON: (&str, &str) = ("content-type", "application/json");
const PAYMENT: &str = r#"{"amount": 1200, "memo": "ignored"}"#;

#[test]
fn a_stranger_gets_401_and_no_replay() {
    let service = Payments::start("memory", &[]);
    service.client.post("/payments", &[ALICE, KEY], PAYMENT).unwrap();
    let strangers: [&[_]; 4] =
        [&[], &[KEY], &[KEY, ("authorization", "Bearer ")], &[KEY, ("authorization", "Basic a")]];
    for path in ["/payments", "/uploads"] {
        for headers in strangers {
            assert_eq!(service.client.post(path, headers, PAYMENT).unwrap().status, 401);
        }
    }
    assert_eq!(service.ledger.charges().len(), 1);
}

#[test]
fn each_account_has_its_own_keys_however_its_header_is_spaced() {
    let service = Payments::start("memory", &[]);
    for (value, is_replay) in [("Bearer a", false), ("Bearer b", false), ("bearer   a", true)] {
        let reply = service.client.post("/payments", &[("authorization", value), KEY], PAYMENT);
        assert_eq!(reply.unwrap().is_replay(), is_replay, "{value}");
    }
    let charges = service.ledger.charges();
    assert_eq!(charges.iter().map(|charge| &charge["account"]).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_payment_needs_a_key_and_a_valid_body() {
    let service = Payments::start("memory", &[]);
    let keyless = service.client.post("/payments", &[ALICE, JSON], PAYMENT).unwrap();
    keyless.assert_refused(400, "KEY_MISSING");
    for (body, cause) in [("{}", "amount"), (r#"{"amount":1;"#, "column"), ("", "EOF")] {
        let reply = service.client.post("/payments", &[ALICE, JSON, (KEY.0, cause)], body).unwrap();
        assert_eq!(reply.status, 400);
        assert!(reply.json()["error"].as_str().unwrap().contains(cause), "{}", reply.json());
    }
    assert_eq!(service.client.pay("k", "no such card").status, 400);
    assert_eq!(service.ledger.charges().len(), 0);
}

#[test]
fn a_payment_is_the_same_however_its_json_is_spelled() {
    let service = Payments::start("memory", &[]);
    let first = service.client.pay("k", "ok");
    let respelled = "\u{feff}{\r\n  \"card\": \"\\u006fk\",\r\n  \"amount\": 1200\r\n}\r\n";
    let retry = service.client.post("/payments", &[ALICE, JSON, KEY], respelled).unwrap();
    assert_eq!((retry.is_replay(), retry.body), (true, first.body));
}

#[test]
fn an_upload_takes_any_body_and_is_guarded_only_with_a_key() {
    let service = Payments::start("memory", &[]);
    let upload =
        |headers: &[_], body: &[u8]| service.client.post("/uploads", headers, body).unwrap();
    let (first, retry) = (upload(&[ALICE, KEY], b"\xff\0"), upload(&[ALICE, KEY], b"\xff\0"));
    assert_eq!((first.status, retry.is_replay(), &retry.body), (201, true, &first.body));
    upload(&[ALICE, KEY], b"\xfe\0").assert_refused(422, "RESPONSE_MISMATCH");

    let keyless = [0, 3 << 20].map(|size| upload(&[ALICE], &vec![0; size]).json()["id"].clone());
    let ids: Vec<_> = service.ledger.charges().iter().map(|line| line["id"].clone()).collect();
    assert_eq!(ids[1..], keyless);
    assert_ne!(keyless[0], keyless[1]);
}
