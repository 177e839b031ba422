//! Error codes, and what errors and `Debug` keep to themselves.

use std::{error::Error as StdError, fmt::Write};

use idem_core::{
    Ending, ErrorCode, Guard, Payload, Scope, fingerprint::FingerprintBuilder, identity::Secret,
    memory::MemoryStore, store::Store,
};

use crate::rig::*;

#[test]
fn codes_keep_their_names_and_their_advice() {
    let names = |is_retryable| {
        let codes = ErrorCode::ALL.iter().filter(|code| code.is_retryable() == is_retryable);
        codes
            .map(|code| code.to_string().strip_prefix("IDEMPOTENCY.").unwrap().to_owned())
            .collect()
    };
    let (retry, give_up): (Vec<_>, Vec<_>) = (names(true), names(false));
    let expect = |names: &[String], expected: &str| {
        for name in expected.split_whitespace() {
            assert!(names.iter().any(|known| known == name), "{name}");
        }
    };
    expect(&retry, "KEY_CONFLICT BODY_INCOMPLETE NOT_EXECUTED STORE_ERROR OVERLOADED CANCELLED");
    expect(&retry, "RECORD_CHANGED LOCK_ACQUISITION_FAILED");
    expect(&give_up, "KEY_MISSING KEY_INVALID KEY_EXPIRED SCOPE_MISSING REQUEST_INVALID");
    expect(&give_up, "BODY_TOO_LARGE RESPONSE_MISMATCH OUTCOME_UNKNOWN RESPONSE_NOT_KEPT");
    expect(&give_up, "GUARDED_TWICE");
    expect(&give_up, "REPLAY_DENIED RECORD_UNREADABLE SECRET_MISMATCH VERSION_CONFLICT");
}

/// An error as a log would show it: its `Debug`, and the message of each source.
pub(crate) fn logged(error: &(dyn StdError + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.fold(format!("{error:?}"), |text, error| format!("{text}: {error}"))
}

/// Whether `text` holds `private`, as text or as the list that `Debug` makes of bytes.
pub(crate) fn shows(text: &str, private: &str) -> bool {
    let list = format!("{:?}", private.as_bytes());
    text.contains(private) || text.contains(list.trim_matches(['[', ']']))
}

#[tokio::test(start_paused = true)]
async fn no_error_event_or_debug_text_shows_a_key_scope_request_result_or_secret() {
    let [secret, request, result] = ["a secret of some length", "card 4242", "receipt 99"];
    let key = Secret::new(secret).unwrap();
    let rig = Rig::built(|guard| guard.secret(key.clone())).await;
    let call = || rig.charge.call(SCOPE, KEY, request);
    let mut text = String::new();
    let mut show = |value: &dyn std::fmt::Debug| write!(text, "{value:?}").unwrap();

    show(&(&key, Scope::from(SCOPE)));
    show(&(Scope::shared_by_all_callers(), FingerprintBuilder::new().bytes(request.as_bytes())));
    show(&(
        Guard::builder(MemoryStore::new()).secret(key.clone()),
        &rig.guard,
        &rig.charge,
        call(),
    ));
    let claimed = call().claim().await.unwrap();
    show(&(&claimed, rig.unresolved().await, rig.guard.unresolved()));
    let mut errors = vec![rig.run(call()).await, rig.pay().await];
    rig.clock.advance(LEASE);
    errors.push(rig.run(call()).await);

    let idem_core::Claimed::Won(claim) = claimed else { panic!("{claimed:?}") };
    let ending = Ending::Succeeded(Payload::not_kept(result));
    show(&(&ending, Payload::encode(result), Payload::raw(result)));
    claim.finish(ending).await;
    show(&(rig.guard.inspect(&rig.id()).await, rig.store.get(&rig.id()).await, rig.store.inner()));
    errors.push(rig.run(call()).await);
    errors.push(rig.run(call().authorize_replay(|_| async { false })).await);
    for error in errors.into_iter().map(Result::unwrap_err) {
        assert_eq!(error.record_id(), Some(rig.id()));
        assert_eq!(error.retry_after().is_some(), error.code().is_retryable());
        show(&logged(&error));
    }
    show(&logged(&rig.run(rig.charge.call(SCOPE, KEY.repeat(40), request)).await.unwrap_err()));
    show(&rig.events());

    for private in [secret, request, result, SCOPE, KEY] {
        assert!(!shows(&text, private), "{private} is in {text}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_never_sees_a_key_scope_or_request() {
    let rig = Rig::new().await;
    let _claim = rig.charge.call(SCOPE, KEY, "card 4242").claim().await.unwrap();
    let bytes = rig.bytes().await;
    for private in [SCOPE, KEY, "card 4242"] {
        assert!(!shows(&String::from_utf8_lossy(&bytes), private));
    }
}

#[tokio::test(start_paused = true)]
async fn the_error_for_a_result_of_another_type_does_not_quote_it() {
    let rig = Rig::new().await;
    executed(rig.call().run(|_| async { Ok(String::from("card 4242")) }).await);
    let retry = rig.call().run(|_| async { Ok(Ok::<u8, u8>(1)) }).await;
    let text = logged(&retry.unwrap_err());
    assert!(!shows(&text, "card 4242"), "{text}");
}
