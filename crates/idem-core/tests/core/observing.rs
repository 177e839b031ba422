//! What observers hear.

use idem_core::store::StoreErrorKind;
use idem_testkit::{Fault, Method};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_first_call_reports_its_store_calls_its_claim_and_its_ending() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.pass(2 * SECOND).await;
    executed(work.end(Ok(1)).await);
    let expected = [
        "StoreCalled { call: Insert, duration: 0ns, error: None }",
        r#"Called { operation: "charge", outcome: Miss }"#,
        r#"Executed { operation: "charge", ending: Succeeded, duration: 2s }"#,
        "StoreCalled { call: Replace, duration: 0ns, error: None }",
    ];
    assert_eq!(rig.events(), expected);
}

#[tokio::test(start_paused = true)]
async fn each_call_is_reported_once_with_what_it_got() {
    let rig = Rig::new().await;
    let claim = rig.claim().await;
    _ = rig.pay().await;
    _ = rig.run(rig.charge.call(SCOPE, KEY, &1)).await;
    rig.clock.advance(LEASE);
    _ = rig.pay().await;
    claim.finish(idem_core::Ending::Succeeded(idem_core::Payload::encode(&1).unwrap())).await;
    _ = rig.pay().await;
    rig.store.inject(Method::Insert, Fault::Fail(StoreErrorKind::Full), 1);
    _ = rig.pay().await;

    for outcome in ["Miss", "Conflict", "Mismatch", "Unknown", "Hit", "Error"] {
        let event = format!(r#"Called {{ operation: "charge", outcome: {outcome} }}"#);
        assert_eq!(rig.heard(&event), 1, "{event}");
    }
    assert_eq!(rig.heard("StoreCalled { call: Insert, duration: 0ns, error: Some(Full) }"), 1);
}

#[test]
fn a_guard_without_observers_builds_no_event() {
    let mut is_built = false;
    idem_core::Guard::new(idem_core::memory::MemoryStore::new()).notify(|| {
        is_built = true;
        let outcome = idem_core::observe::CallOutcome::Hit;
        idem_core::observe::Event::Called { operation: "charge", outcome }
    });
    assert!(!is_built);
}
