//! Spans and logs.

use idem_core::{Guard, memory::MemoryLocks};
use opentelemetry_sdk::trace::SpanData;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, info_span};

use crate::rig::{PRIVATE, Rig, pay, secs};

fn named(rig: &Rig, name: &str) -> Vec<SpanData> {
    rig.spans().into_iter().filter(|span| span.name == name).collect()
}

fn attribute(span: &SpanData, key: &str) -> String {
    let found = span.attributes.iter().find(|attribute| attribute.key.as_str() == key);
    found.map_or_else(String::new, |attribute| attribute.value.to_string())
}

fn facts(span: &SpanData) -> [String; 3] {
    ["idem.operation", "idem.outcome", "idem.ending"].map(|key| attribute(span, key))
}

#[track_caller]
fn assert_under(parent: &SpanData, child: &SpanData) {
    assert_eq!(child.parent_span_id, parent.span_context.span_id());
    assert_eq!(child.span_context.trace_id(), parent.span_context.trace_id());
}

#[tokio::test(start_paused = true)]
async fn each_call_shows_under_its_request_with_its_outcome() {
    let rig = Rig::new();
    for seconds in [1, 1, 2] {
        _ = pay(&rig.charge, "a", seconds).instrument(info_span!("request")).await;
    }

    let calls = named(&rig, "idem.call");
    assert_eq!(
        calls.iter().map(facts).collect::<Vec<_>>(),
        [["charge", "miss", "succeeded"], ["charge", "hit", ""], ["charge", "mismatch", ""]],
    );
    let requests = named(&rig, "request");
    (0..3).for_each(|n| assert_under(&requests[n], &calls[n]));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_shows_its_ending_as_unknown() {
    let rig = Rig::new();
    timeout(secs(1), pay(&rig.charge, "a", 2)).await.unwrap_err();
    rig.guard.drain(secs(1)).await.unwrap();
    assert_eq!(facts(&named(&rig, "idem.call")[0]), ["charge", "miss", "unknown"]);
}

/// Sends a request that is dropped after a second, to a call that begins after `delay`.
async fn outlive_the_request(guard: &Guard, delay: u64) {
    let (charge, locks) = (guard.operation("charge"), guard.locks(MemoryLocks::new()));
    let call = async move {
        sleep(secs(delay)).await;
        let call = charge.call("acct", "key", &1).locked(&locks);
        let work = async |_, _| {
            sleep(secs(2)).await;
            drop(info_span!("provider"));
            Ok(())
        };
        call.run(work).await.unwrap();
    };
    let request = async { guard.detach(call).await };
    timeout(secs(1), request.instrument(info_span!("request"))).await.unwrap_err();
    sleep(secs(10)).await;
}

#[tokio::test(start_paused = true)]
async fn work_that_outlives_its_request_stays_in_its_trace() {
    // The request leaves during the work, and before the call has even begun.
    for delay in [0, 2] {
        let rig = Rig::new();
        outlive_the_request(&rig.guard, delay).await;

        let [request, call, provider] =
            ["request", "idem.call", "provider"].map(|n| named(&rig, n));
        assert_under(&request[0], &call[0]);
        assert_under(&call[0], &provider[0]);
        assert_eq!(facts(&call[0]), ["charge", "miss", "succeeded"]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_key_scope_or_payload_is_in_any_label_span_or_log() {
    let rig = Rig::new();
    rig.do_everything().await;

    let log = rig.log();
    for warning in ["lost its lease", "lost its lock", "too late", "not yet recorded", "too large"]
    {
        assert!(log.contains(warning), "the log should say {warning:?}:\n{log}");
    }
    let seen = format!("{:?}{:?}{log}", rig.series(), rig.spans());
    assert!(seen.contains("idem.call") && seen.contains("idempotency.request.total"));
    let as_numbers = format!("{:?}", PRIVATE.as_bytes());
    assert!(!seen.contains(PRIVATE) && !seen.contains(as_numbers.trim_matches(['[', ']'])));
}
