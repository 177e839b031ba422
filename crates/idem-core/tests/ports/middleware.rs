//! Middleware for any request type.

use idem_core::{
    Error, ErrorCode, Failure, Fingerprint, Guard,
    memory::MemoryStore,
    metrics::Metrics,
    middleware::{Extractors, Handled, Middleware, OnConflict},
};
use tokio::time::sleep;

use crate::secs;

#[derive(Clone, Copy)]
struct Command {
    key: Option<&'static str>,
    account: &'static str,
    kind: &'static str,
    amount: u32,
    may_read: bool,
}

const CHARGE: Command =
    Command { key: Some("key"), account: "acct", kind: "charge", amount: 5, may_read: true };
const KEYLESS: Command = Command { key: None, ..CHARGE };

fn on(guard: &Guard) -> Middleware<Command, u32> {
    let extractors = Extractors {
        key: |command: &Command| command.key.map(str::as_bytes),
        scope: |command| command.account.into(),
        operation: |command| command.kind,
        fingerprint: |command| Fingerprint::of(&command.amount),
    };
    Middleware::new(guard, extractors)
}

fn middleware() -> Middleware<Command, u32> {
    on(&Guard::new(MemoryStore::new()))
}

/// Sends `command` to work that takes a second to answer `response`, and names the result.
async fn send(middleware: &Middleware<Command, u32>, command: Command, response: u32) -> String {
    let next = |_, _| async move {
        sleep(secs(1)).await;
        Ok(response)
    };
    match middleware.handle(command, next).await {
        Ok(Handled::Passthrough(value)) => format!("passthrough {value}"),
        Ok(Handled::Hit(outcome)) => format!("hit {}", outcome.value),
        Ok(Handled::Miss(outcome)) => format!("miss {}", outcome.value),
        Ok(Handled::Conflict(conflict)) => format!("conflict {:?}", conflict.retry_after),
        Err(error) => format!("{:?}", error.code()),
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_is_a_hit_and_any_other_identity_is_a_miss() {
    let middleware = middleware();
    assert_eq!(send(&middleware, CHARGE, 1).await, "miss 1");
    for (command, expected) in [
        (CHARGE, "hit 1"),
        (Command { key: Some("other"), ..CHARGE }, "miss 2"),
        (Command { account: "other", ..CHARGE }, "miss 2"),
        (Command { kind: "refund", ..CHARGE }, "miss 2"),
        (Command { amount: 6, ..CHARGE }, "ResponseMismatch"),
        (Command { account: "", ..CHARGE }, "ScopeMissing"),
        (Command { key: Some(""), ..CHARGE }, "KeyInvalid"),
    ] {
        assert_eq!(send(&middleware, command, 2).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_with_no_key_passes_through_unless_one_is_required() {
    let (store, metrics) = (MemoryStore::new(), Metrics::new());
    let middleware = on(&Guard::builder(store.clone()).observer(metrics.clone()).build());
    assert_eq!(send(&middleware, KEYLESS, 1).await, "passthrough 1");
    assert_eq!(send(&middleware, KEYLESS, 2).await, "passthrough 2");
    assert!(store.is_empty());

    assert_eq!(send(&middleware.require_key(), KEYLESS, 3).await, "KeyMissing");
    assert_eq!(metrics.snapshot().total.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_is_returned_raised_or_waited_on() {
    for (strategy, expected) in [
        (OnConflict::Return, "conflict 1s"),
        (OnConflict::Raise, "KeyConflict"),
        (OnConflict::Wait(secs(2)), "hit 1"),
        (OnConflict::Wait(std::time::Duration::MAX), "hit 1"),
        (OnConflict::Wait(secs(1) / 2), "KeyConflict"),
    ] {
        let middleware = middleware().on_conflict(strategy);
        let ends = tokio::join!(biased; send(&middleware, CHARGE, 1), send(&middleware, CHARGE, 2));
        assert_eq!(ends, ("miss 1".into(), expected.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn each_operation_has_its_own_retention() {
    let guard = Guard::new(MemoryStore::new());
    let middleware = on(&guard)
        .operation(&guard.operation("quote").with_retention(secs(10)))
        .on_conflict(OnConflict::Wait(secs(1)));
    let quote = Command { kind: "quote", ..CHARGE };
    send(&middleware, CHARGE, 1).await;
    send(&middleware, quote, 1).await;
    sleep(secs(10)).await;

    assert_eq!(send(&middleware, CHARGE, 2).await, "hit 1");
    assert_eq!(send(&middleware, quote, 2).await, "miss 2");
}

#[tokio::test(start_paused = true)]
async fn the_first_caller_gets_the_response_and_replays_get_its_transform() {
    let middleware = middleware().transform(|card| card % 100);
    assert_eq!(send(&middleware, CHARGE, 4242).await, "miss 4242");
    assert_eq!(send(&middleware, CHARGE, 0).await, "hit 42");
}

#[tokio::test(start_paused = true)]
async fn the_hook_judges_each_replay_and_no_first_call() {
    let middleware = middleware().authorize_replay(async |command, _| command.may_read);
    let barred = Command { may_read: false, ..CHARGE };
    assert_eq!(send(&middleware, barred, 1).await, "miss 1");
    assert_eq!(send(&middleware, barred, 2).await, "ReplayDenied");
    assert_eq!(send(&middleware, CHARGE, 3).await, "hit 1");
}

#[tokio::test(start_paused = true)]
async fn failures_end_as_they_do_in_a_call() {
    let failures = || [Failure::Final(402), Failure::not_executed("busy"), "timeout".into()];
    let firsts = [Ok(Err(402)), Err(ErrorCode::NotExecuted), Err(ErrorCode::OutcomeUnknown)];
    let retries = [Ok(Err(402)), Ok(Ok(1)), Err(ErrorCode::OutcomeUnknown)];
    for (command, retries) in [(CHARGE, retries), (KEYLESS, [Ok(Ok(1)); 3])] {
        for ((failure, first), retry) in failures().into_iter().zip(firsts).zip(retries) {
            let middleware = middleware();
            let send = async |result| {
                let handled = middleware.handle_fallible(command, async |_, attempt| {
                    assert_eq!(attempt.is_some(), command.key.is_some());
                    result
                });
                handled.await.and_then(Handled::into_response).map_err(|e: Error| e.code())
            };
            assert_eq!((send(Err(failure)).await, send(Ok(1)).await), (first, retry));
        }
    }
}
