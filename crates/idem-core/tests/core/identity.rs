//! Namespaces, record ids and secrets.

use std::future::ready;

use idem_core::{
    Error, ErrorCode, Guard, RecordId, Scope,
    identity::{Namespace, Secret},
    memory::MemoryStore,
    store::{Entry, Lifetime, Revision, Store, StoreErrorKind},
};
use idem_testkit::{Fault, FaultyStore};

use crate::rig::*;

pub(crate) const SECRET_CHECK: RecordId =
    RecordId::from_bytes(*b"idem.secret-check.v1\0\0\0\0\0\0\0\0\0\0\0\0");

fn guard(store: &(impl Store + Clone), secret: Option<u8>) -> Guard {
    let builder = Guard::builder(store.clone());
    match secret {
        Some(byte) => builder.secret(Secret::new([byte; 16]).unwrap()).build(),
        None => builder.build(),
    }
}

async fn pay(guard: &Guard, key: &str, amount: u32) -> Answer {
    guard.operation("charge").call(SCOPE, key, &amount).run(|_| ready(Ok(1))).await
}

#[tokio::test]
async fn a_namespace_refuses_every_secret_but_its_first() {
    for (first, other) in [(Some(1), Some(2)), (Some(1), None), (None, Some(1))] {
        let store = MemoryStore::new();
        executed(pay(&guard(&store, first), KEY, 1).await);

        let stranger = guard(&store, other);
        assert_eq!(code(stranger.verify_secret().await), ErrorCode::SecretMismatch);
        for _ in 0..2 {
            assert_eq!(code(pay(&stranger, KEY, 1).await), ErrorCode::SecretMismatch);
        }
        guard(&store, first).verify_secret().await.unwrap();
        replayed(pay(&guard(&store, first), KEY, 1).await);
    }
}

#[tokio::test(start_paused = true)]
async fn the_check_of_the_secret_outlives_every_record() {
    let store = MemoryStore::new();
    executed(pay(&guard(&store, Some(1)), KEY, 1).await);
    tokio::time::advance(1000 * RETENTION).await;
    assert_eq!(store.cleanup(), 1);
    assert_eq!(code(pay(&guard(&store, None), KEY, 1).await), ErrorCode::SecretMismatch);
}

#[tokio::test]
async fn verifying_a_secret_does_not_bind_it() {
    let store = MemoryStore::new();
    guard(&store, Some(1)).verify_secret().await.unwrap();
    executed(pay(&guard(&store, Some(2)), KEY, 1).await);
}

#[tokio::test]
async fn a_check_that_the_store_failed_is_made_again() {
    let store = FaultyStore::new(MemoryStore::new());
    executed(pay(&guard(&store, Some(1)), KEY, 1).await);
    let stranger = guard(&store, Some(2));
    store.outage(Fault::Fail(StoreErrorKind::Unavailable));
    assert_eq!(code(pay(&stranger, KEY, 1).await), ErrorCode::StoreError);
    store.heal();
    assert_eq!(code(pay(&stranger, KEY, 1).await), ErrorCode::SecretMismatch);
}

#[tokio::test]
async fn a_check_value_that_cannot_be_read_stops_every_call() {
    for bytes in [&[][..], &[1; 32], &[2; 33]] {
        let store = MemoryStore::new();
        let entry = Entry { revision: Revision(1), bytes, lifetime: Lifetime::Kept };
        _ = store.insert(&SECRET_CHECK, entry).await.unwrap();
        assert_eq!(code(pay(&guard(&store, None), KEY, 1).await), ErrorCode::RecordUnreadable);
    }
}

#[tokio::test]
async fn with_a_secret_equal_requests_under_two_keys_look_unrelated() {
    let guard = guard(&MemoryStore::new(), Some(1));
    let stored = async |key| {
        executed(pay(&guard, key, 1).await);
        let Err(Error::Mismatch { stored, .. }) = pay(&guard, key, 2).await else { panic!() };
        stored
    };
    assert_ne!(stored("a").await, stored("b").await);
}

#[test]
fn a_short_secret_is_refused() {
    assert_eq!(Secret::new([1; 15]).unwrap_err().to_string(), "a secret needs at least 16 bytes");
}

#[test]
fn a_namespace_enters_the_identity_whatever_its_letter_case() {
    let id = |name: &str| {
        let store = MemoryStore::builder().namespace(name.parse().unwrap()).build();
        Guard::new(store).operation("charge").record_id(SCOPE, KEY).unwrap()
    };
    assert_eq!(id("Pay.EU_1-a"), id("pay.eu_1-a"));
    assert_ne!(id("pay"), id("billing"));
    assert_eq!(Namespace::new("PAY").unwrap().to_string(), "pay");
}

#[test]
fn a_namespace_is_short_and_plain() {
    assert!(Namespace::new(&"n".repeat(64)).is_ok());
    for name in ["", "a b", "a:b", "a*", "é", "a\n", &"n".repeat(65)] {
        assert!(Namespace::new(name).unwrap_err().to_string().contains(&format!("{name:?}")));
    }
}

#[test]
fn a_record_id_parses_as_people_paste_it() {
    let (id, hex) = (RecordId::from_bytes([0xab; 32]), "ab".repeat(32));
    assert_eq!((id.to_string(), format!("{id:?}")), (hex.clone(), format!("RecordId({hex})")));
    assert_eq!(format!(" {}\r\n", hex.to_uppercase()).parse::<RecordId>().unwrap(), id);
    for text in ["", &hex[2..], &format!("{hex}00"), &"zz".repeat(32)] {
        assert!(text.parse::<RecordId>().is_err());
    }
}

#[test]
fn an_id_is_the_same_scope_as_its_text() {
    let charge = guard(&MemoryStore::new(), None).operation("charge");
    let id = |scope: Scope<'_>| charge.record_id(scope, "a").unwrap();
    let uuid = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    assert_eq!(id(uuid.parse::<uuid::Uuid>().unwrap().into()), id(uuid.into()));
    assert_eq!([id(42.into()), id(42_u64.into())], [id("42".into()); 2]);
    assert_ne!(id((-42_i64).into()), id("42".into()));
}
