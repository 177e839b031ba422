//! Each decision, as a table.

use std::time::Duration;

use super::{LEASE, RETENTION, open, request};
use crate::{
    Payload,
    state::{
        AttemptId, Ending, EndingKind, Fence, Holder, Intent,
        Next::{Done, Refused, Write},
        Phase, Record, Step, on_call, on_changed, on_missing,
    },
    store::Lifetime,
};

const TICK: Duration = Duration::from_nanos(1);
const OWNER: Holder = Holder::Owner(AttemptId(1));

#[test]
fn a_lease_is_live_until_its_last_instant() {
    for phase in [Phase::Running, Phase::Reconciling(9)] {
        let step = |age| on_call(Record::Open(open(phase)), age, &request(1));
        assert_eq!(step(Duration::ZERO), Step::InProgress { lease_left: LEASE });
        assert_eq!(step(LEASE.saturating_sub(TICK)), Step::InProgress { lease_left: TICK });
        assert_eq!(step(LEASE), Step::Unknown(open(phase)));
        assert_eq!(step(Duration::MAX), Step::Unknown(open(phase)));
    }
}

#[test]
fn a_fence_rises_and_never_wraps() {
    let step = |fence| on_call(Record::Released(Fence(fence)), Duration::ZERO, &request(2));
    assert_eq!(step(5), Step::TakeOver(Fence(6)));
    assert_eq!(step(u64::MAX), Step::TakeOver(Fence(u64::MAX)));
}

#[test]
fn only_a_resolved_record_expires() {
    let (payload, expires) = (Payload::raw("x"), Lifetime::Expires(RETENTION));
    for (ending, name, lifetime) in [
        (Ending::Succeeded(payload.clone()), "succeeded", expires),
        (Ending::Failed(payload), "failed", expires),
        (Ending::NotExecuted, "not_executed", expires),
        (Ending::Unknown, "unknown", Lifetime::Unresolved),
    ] {
        assert_eq!(ending.kind().as_str(), name);
        assert_eq!(open(Phase::Running).end(&ending).lifetime(RETENTION), lifetime);
    }
}

#[test]
fn a_holder_goes_on_only_from_a_record_that_is_still_its_own() {
    let success = Ending::Succeeded(Payload::raw("x"));
    let (stranger, reconciler) = (Holder::Owner(AttemptId(2)), Holder::Reconciler(9));
    let found = |phase| Record::Open(open(phase));
    // What follows a renewal, an ending of "unknown", and any other ending.
    for (holder, record, [renew, unknown, known]) in [
        (OWNER, found(Phase::Running), [Write; 3]),
        (OWNER, found(Phase::Unknown), [Refused, Done, Write]),
        (OWNER, found(Phase::Reconciling(9)), [Refused, Done, Write]),
        (OWNER, Record::Released(Fence(5)), [Refused; 3]),
        (OWNER, open(Phase::Running).end(&success), [Refused; 3]),
        (stranger, found(Phase::Running), [Refused; 3]),
        (stranger, found(Phase::Unknown), [Refused; 3]),
        (stranger, found(Phase::Reconciling(9)), [Refused; 3]),
        (reconciler, found(Phase::Reconciling(9)), [Write; 3]),
        (reconciler, found(Phase::Reconciling(8)), [Refused; 3]),
        (reconciler, found(Phase::Running), [Refused; 3]),
        (reconciler, found(Phase::Unknown), [Refused; 3]),
        (reconciler, Record::Released(Fence(5)), [Refused; 3]),
    ] {
        for (intent, next) in [
            (Intent::Renew, renew),
            (Intent::End(EndingKind::Unknown), unknown),
            (Intent::End(EndingKind::Succeeded), known),
            (Intent::End(EndingKind::Failed), known),
            (Intent::End(EndingKind::NotExecuted), known),
        ] {
            assert_eq!(
                on_changed(holder, intent, &record),
                next,
                "{holder:?} {intent:?} {record:?}"
            );
        }
    }
}

#[test]
fn only_an_owner_writes_back_a_record_and_only_one_that_cannot_have_expired() {
    assert_eq!(on_missing(OWNER, RETENTION.saturating_sub(TICK), RETENTION), Write);
    assert_eq!(on_missing(OWNER, RETENTION, RETENTION), Refused);
    assert_eq!(on_missing(Holder::Reconciler(9), Duration::ZERO, RETENTION), Refused);
}
