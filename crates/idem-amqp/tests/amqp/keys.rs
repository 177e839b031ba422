use std::assert_matches;

use anyhow::Result;
use idem_amqp::{Inbox, Key, Message, lapin::types::AMQPValue};
use idem_core::{
    Error, ErrorCode, Fingerprint,
    disposition::{Cause, Disposition},
};

use crate::rig::{Answer, Effects, ship, succeed, table, text, with_id};

fn key_of<const N: usize>(headers: [(&str, AMQPValue); N]) -> Result<Vec<u8>, Cause> {
    let message = Message::new("", "orders", with_id("unused").with_headers(table(headers)), "");
    Key::header("Order-Id").of(&message).map(Into::into).map_err(|reason| reason.cause)
}

#[test]
fn a_header_is_one_key_whatever_its_letter_case_and_type() {
    for name in ["Order-Id", "order-id", "ORDER-ID"] {
        for value in [
            text("77"),
            AMQPValue::ByteArray(b"77"[..].into()),
            AMQPValue::ShortString("77".into()),
            AMQPValue::ShortShortInt(77),
            AMQPValue::ShortShortUInt(77),
            AMQPValue::ShortInt(77),
            AMQPValue::ShortUInt(77),
            AMQPValue::LongInt(77),
            AMQPValue::LongUInt(77),
            AMQPValue::LongLongInt(77),
        ] {
            assert_eq!(key_of([(name, value)]), Ok(b"77".to_vec()));
        }
    }
    assert_eq!(key_of([("order-id", text("7")), ("Order-Id", text("7"))]), Ok(b"7".to_vec()));
}

#[test]
fn a_header_that_is_absent_or_unclear_is_no_key() {
    let [missing, invalid] = [ErrorCode::KeyMissing, ErrorCode::KeyInvalid].map(Cause::Error);
    assert_eq!(key_of([]), Err(missing));
    assert_eq!(key_of([("order-id", AMQPValue::Void)]), Err(missing));
    assert_eq!(key_of([("order-id", AMQPValue::Double(7.0))]), Err(invalid));
    assert_eq!(key_of([("order-id", text("7")), ("Order-Id", text("8"))]), Err(invalid));
}

#[tokio::test]
async fn debug_shows_no_key_scope_or_body() {
    let inbox = Inbox::new(ship(), "s3cret").key(Key::header("Order-Id"));
    let message = Message::new("sales", "s3cret", with_id("s3cret"), "s3cret");
    let shown = format!("{inbox:?} {message:?}").to_lowercase();
    assert!(shown.contains("order-id") && shown.contains("sales"), "{shown}");
    assert!(!shown.contains("s3cret"), "{shown}");
}

#[tokio::test]
async fn an_inbox_takes_its_key_fingerprint_and_note_from_functions() -> Result<()> {
    let ship = ship();
    let handler = Inbox::new(ship.clone(), "warehouse")
        .key(Key::from_fn(|message| Some(message.routing_key().to_owned())))
        .fingerprint(|_| Fingerprint::of_bytes(b""))
        .note(|_| "é".repeat(200))
        .handler(|_, _| async { Answer::Err("timed out".into()) });

    let first = handler(Message::new("", "order-7", with_id("m1"), "one")).await;
    let second = handler(Message::new("", "order-7", with_id("m2"), "another")).await;

    let record = ship.guard().unresolved().next().await.expect("an unresolved record")?;
    assert_eq!(
        (record.id, record.note),
        (ship.record_id("warehouse", "order-7")?, "é".repeat(128))
    );
    assert_matches!(first, Disposition::Redeliver(_));
    let unknown = Cause::Error(ErrorCode::OutcomeUnknown);
    assert_matches!(second, Disposition::DeadLetter(reason) if reason.cause == unknown);
    Ok(())
}

#[tokio::test]
async fn a_panic_before_the_work_is_not_an_unknown_outcome() {
    let inbox = || Inbox::new(ship(), "warehouse");
    for inbox in [
        inbox().key(Key::from_fn(|_| -> Option<String> { panic!("a planted panic") })),
        inbox().fingerprint(|_| panic!("a planted panic")),
        inbox().note(|_| panic!("a planted panic")),
    ] {
        let handler = inbox.handler(|message, _| succeed(message));
        let fate = handler(Message::new("", "orders", with_id("m1"), "")).await;
        let invalid = Cause::Error(ErrorCode::RequestInvalid);
        assert_matches!(fate, Disposition::DeadLetter(reason) if reason.cause == invalid);
    }
}

#[tokio::test]
async fn the_stored_fingerprint_of_a_message_never_changes() {
    let ship = ship();
    let properties = with_id("m1").with_type("order.created".into());
    let message = Message::new("shop", "eu.orders", properties, r#"{"order": 7}"#);
    assert_eq!(Effects::default().handler(&ship, succeed)(message).await, Disposition::Ack);

    let other = ship.call("warehouse", "m1", &()).claim().await;
    let Err(Error::Mismatch { stored, .. }) = other else { panic!("{other:?}") };
    assert_eq!(
        stored.to_string(),
        "v1:1a739a8e208700f28ea149ad1b7e8547ebabd3d05e2c933a19bb5f90aea7f4fb"
    );
}
