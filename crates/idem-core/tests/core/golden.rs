//! What is stored, pinned. The values were computed from `docs/formats.md` by a separate program.
//! A change that fails here would orphan users' records.

use std::collections::BTreeMap;

use idem_core::{
    Ending, Fingerprint, Payload, Scope,
    fingerprint::FingerprintBuilder,
    identity::Secret,
    reconcile::{Snapshot, Status},
    store::Store,
};
use serde::Serialize;
use twox_hash::XxHash3_64;

use crate::{identity::SECRET_CHECK, reconciling::asking, rig::*};

async fn with_secret() -> Rig {
    Rig::built(|guard| guard.secret(Secret::new("0123456789abcdef").unwrap())).await
}

#[tokio::test]
async fn record_ids_are_stable() {
    let (plain, keyed) = (Rig::new().await, with_secret().await);
    let shared = plain.charge.record_id(Scope::shared_by_all_callers(), [0, 0xff]).unwrap();
    let long = plain.guard.operation(&"o".repeat(200)).record_id("é".repeat(100), [b'k'; 255]);
    // The domain and context fill one block exactly, so no zeros follow.
    let unpadded = plain.guard.operation(&"o".repeat(38)).record_id(SCOPE, KEY).unwrap();
    for (id, expected) in [
        (plain.id(), "d21034a960e2cc3b14e3ecd729c88f5a28603bb17b6613960085bbef64dd8847"),
        (keyed.id(), "f5ec1ee68f05c02128c33b1573c35053767b253a936a0876af239177c532d182"),
        (shared, "0bfe46a68ce79adaecf4dacaa8dd08df568cce3d2a13f4292d696d31337c86b3"),
        (long.unwrap(), "6bbd4633743ed602b2ae92877d4b1eb2d8d9a7dfc053f4a332a02fa490144f2d"),
        (unpadded, "a70fc814e66683ca6b89fbf7100a60421bc9361aa2bb89791dacf58485bbbce5"),
    ] {
        assert_eq!(id.to_string(), expected);
    }
}

#[tokio::test]
async fn derived_keys_are_stable() {
    let id = Rig::new().await.id();
    assert_eq!(id.derived_key("provider").to_string(), "0a5d08fc-6fe6-8d28-88af-0595bedaffcf");
    assert_eq!(id.derived_key("").to_string(), "6fb86bbf-1977-87c5-9aa2-05fc01ff9ef3");
}

#[tokio::test]
async fn check_values_are_stable() {
    let plain = "01c65c6a138aa8cac30c7df195334e3d8c1123d5f41dd6593ba554b999e2039773";
    let keyed = "015216da6ba8c5798b71790234455ed33db23177553bf81f4d7a253a817a6137a7";
    for (rig, expected) in [(Rig::new().await, plain), (with_secret().await, keyed)] {
        let stored = rig.store.get(&SECRET_CHECK).await.unwrap().unwrap();
        assert_eq!(hex::encode(stored.bytes), expected);
    }
}

#[derive(Serialize)]
enum Method {
    Cash,
    Card { last4: &'static str, cvc: bool },
}

const METHODS: [Method; 2] = [Method::Cash, Method::Card { last4: "4242", cvc: true }];

#[test]
fn fingerprints_are_stable() {
    let json = r#"{"currency": "\u20ac", "to": [null, true, false], "amount": -1.50E+3}"#;
    let scalars = (Some(None::<u8>), 1.5_f32, f64::NAN, u128::MAX, 'x', c"bytes");
    let mut parts = FingerprintBuilder::new();
    parts.bytes(b"POST").fields([("bb", "1"), ("c", "3"), ("bb", "0")]).json(b"{");
    let actual = [
        Fingerprint::of_bytes(&[7; 300]),
        Fingerprint::of_json(json.as_bytes()),
        Fingerprint::of(&scalars).unwrap(),
        Fingerprint::of(&METHODS).unwrap(),
        Fingerprint::of(&BTreeMap::from([(-1, None::<u8>), (9, None), (10, None)])).unwrap(),
        parts.finish(),
    ];
    let expected = [
        "v1:cc1edf18ff7c5259c0b800bfd16fbc224ac7121492ff8a066fd59253a560be69",
        "v1:f4a96796b0235992c63e74871b2f2978237ebaab1bd16c5ec43cff8dc438f706",
        "v1:05abdd4b0f31f9c03eb2af7cb09893c6f4bc11cfc2b910d74276b3ceaaa6d025",
        "v1:5998527d5cfb1d41bb9bccac59748c3e049ab6cadfebc6c50b7e76717c4e85ba",
        "v1:7bb6d8b848eb4858dfd20efb41a37272cbdf5b74a8670afe0aa4d43b62ff5999",
        "v1:ef35bfac257cfc2f1e6515561f94cfcab09bcf8a77932d820cd7c8b3046c5e54",
    ];
    assert_eq!(actual.map(|fingerprint| fingerprint.to_string()), expected);
}

const RUNNING: &str = "0139f6b42e01010c896c3518264cbed2a9095b0aa166a08d2345cfc08792fe3d8843ab9664279e01\
     02030405060708090a0b0c0d0e0f10000000000000000100000000000075300000000005265c0000\
     0000000000000000000000066368617267656f726465722037";
const UNKNOWN: &str = "019487a47102010c896c3518264cbed2a9095b0aa166a08d2345cfc08792fe3d8843ab9664279e01\
     02030405060708090a0b0c0d0e0f10000000000000000100000000000075300000000005265c0000\
     000000000007d000000000066368617267656f726465722037";
const RECONCILING: &str = "012a96709d030102030405060708090a0b0c0d0e0f10010c896c3518264cbed2a9095b0aa166a08d\
     2345cfc08792fe3d8843ab9664279e0102030405060708090a0b0c0d0e0f10000000000000000100\
     000000000075300000000005265c000000000000000bb800000001066368617267656f7264657220\
     37";
const RELEASED: &str = "01ed95c66d040000000000000001";

/// A token of the bytes 1 to 16, which the tests put in place of random ones.
const TOKEN: &str = "0102030405060708090a0b0c0d0e0f10";

/// The record in hex, with [`TOKEN`] at each of `tokens` and the checksum made to fit.
async fn record_with_tokens_at(rig: &Rig, tokens: &[usize]) -> String {
    let checksum = |bytes: &[u8]| XxHash3_64::oneshot(&bytes[5..]).to_be_bytes()[4..].to_vec();
    let mut bytes = rig.bytes().await.to_vec();
    assert_eq!(bytes[1..5], checksum(&bytes));
    for &at in tokens {
        hex::decode_to_slice(TOKEN, &mut bytes[at..at + 16]).unwrap();
    }
    bytes.splice(1..5, checksum(&bytes));
    hex::encode(bytes)
}

#[tokio::test(start_paused = true)]
async fn open_and_released_records_are_written_as_ever() {
    let (rig, mut questions) = asking().await;
    let claim = rig.claim().await;
    assert_eq!(hex::encode(&rig.bytes().await[39..55]), claim.attempt().id().to_string());
    assert_eq!(record_with_tokens_at(&rig, &[39]).await, RUNNING);

    rig.clock.advance(2 * SECOND);
    claim.finish(Ending::Unknown).await;
    assert_eq!(record_with_tokens_at(&rig, &[39]).await, UNKNOWN);

    rig.clock.advance(SECOND);
    let (reconciled, ()) = tokio::join!(rig.guard.reconcile(rig.unresolved().await), async {
        let (_, reply) = questions.recv().await.unwrap();
        assert_eq!(record_with_tokens_at(&rig, &[6, 55]).await, RECONCILING);
        reply.send(Ok(Ending::NotExecuted)).unwrap();
    });
    reconciled.unwrap();
    assert_eq!(hex::encode(rig.bytes().await), RELEASED);
}

#[tokio::test(start_paused = true)]
async fn open_and_released_records_are_read_as_ever() {
    let rig = Rig::new().await;
    for (bytes, expected) in [
        (RUNNING, (Status::Running, 0, 0)),
        (UNKNOWN, (Status::Unknown, 2, 0)),
        (RECONCILING, (Status::Reconciling, 3, 1)),
    ] {
        rig.plant(&hex::decode(bytes).unwrap()).await;
        let record = rig.unresolved().await;
        assert_eq!((record.status, record.age.as_secs(), record.reconciles), expected);
        assert_eq!(
            (record.attempt.to_string(), record.fence.to_string()),
            (TOKEN.into(), "1".into())
        );
        assert_eq!((&*record.operation, &*record.note), ("charge", "order 7"));
    }
    rig.plant(&hex::decode(RELEASED).unwrap()).await;
    assert_eq!(rig.claim().await.attempt().fence().get(), 2);
}

const VALUE: &str = "0198f5bf3305010c896c3518264cbed2a9095b0aa166a08d2345cfc08792fe3d8843ab9664279e02\
     5b7304436173687b7304436172647b73056c617374347304343234327303637663747d7d5d";
const FAILED: &str = "01bb2b151a06010c896c3518264cbed2a9095b0aa166a08d2345cfc08792fe3d8843ab9664279e02\
     73086465636c696e6564";
const SOME_NONE: &str = "01de2daddb05010c896c3518264cbed2a9095b0aa166a08d2345cfc08792fe3d8843ab9664279e02\
     6e3f";
const RAW: &str = "015dc38dab05010c896c3518264cbed2a9095b0aa166a08d2345cfc08792fe3d8843ab9664279e01\
     00ff";
const NOT_KEPT: &str = "01cfb90e2905010c896c3518264cbed2a9095b0aa166a08d2345cfc08792fe3d8843ab9664279e00\
     323031";
const CONCEALED: &str = "01e4b4b3a50501f25ded1ae5d436f5d6098d56b81a18709d4e3123af1c5c95805313c113ad97e902\
     230131";
const CUSTOM: &str = "0143d7bf240500090909090909090909090909090909090909090909090909090909090909090902\
     230131";

#[tokio::test(start_paused = true)]
async fn finished_records_are_written_and_read_as_ever() {
    for (ending, expected) in [
        (Ending::Succeeded(Payload::encode(&METHODS).unwrap()), VALUE),
        (Ending::Failed(Payload::encode("declined").unwrap()), FAILED),
        (Ending::Succeeded(Payload::encode(&Some(None::<u8>)).unwrap()), SOME_NONE),
        (Ending::Succeeded(Payload::raw(&b"\0\xff"[..])), RAW),
        (Ending::Succeeded(Payload::not_kept("201")), NOT_KEPT),
    ] {
        let rig = Rig::new().await;
        rig.claim().await.finish(ending.clone()).await;
        assert_eq!(hex::encode(rig.bytes().await), expected);

        let record = rig.guard.inspect(&rig.id()).await.unwrap();
        let Some(Snapshot::Finished(replay)) = record else { panic!("{record:?}") };
        let kind = if replay.succeeded { Ending::Succeeded } else { Ending::Failed };
        assert_eq!(kind(replay.payload), ending);
    }
}

#[tokio::test(start_paused = true)]
async fn concealed_and_custom_fingerprints_are_written_as_ever() {
    let rig = with_secret().await;
    executed(rig.pay().await);
    assert_eq!(hex::encode(rig.bytes().await), CONCEALED);

    let (rig, custom) = (Rig::new().await, Fingerprint::from_digest([9; 32]));
    executed(rig.run(rig.charge.call_fingerprinted(SCOPE, KEY, custom)).await);
    assert_eq!(hex::encode(rig.bytes().await), CUSTOM);
}
