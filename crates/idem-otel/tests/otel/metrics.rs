//! The instruments.

use idem_core::store::StoreErrorKind;
use idem_otel::OtelObserver;
use idem_testkit::{Fault, Method};
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use tokio::time::timeout;

use crate::rig::{Rig, pay, secs};

#[tokio::test(start_paused = true)]
async fn every_event_reaches_its_instrument() {
    let rig = Rig::new();
    rig.do_everything().await;
    let series = rig.series();

    let calls = |methods: &[Method]| methods.iter().map(|&m| rig.store.calls(m)).sum::<usize>();
    let sets = i64::try_from(calls(&[Method::Insert, Method::Replace])).unwrap();
    for (name, expected) in [
        ("request.total{idem.operation=charge,outcome=hit}", 1),
        ("request.total{idem.operation=charge,outcome=miss}", 4),
        ("request.total{idem.operation=charge,outcome=conflict}", 1),
        ("request.total{idem.operation=charge,outcome=mismatch}", 1),
        ("request.total{idem.operation=charge,outcome=error}", 1),
        ("request.total{idem.operation=charge,outcome=unknown}", 1),
        ("request.total{idem.operation=refund,outcome=miss}", 2),
        ("execution.duration_ms.count{ending=succeeded,idem.operation=charge}", 3),
        ("execution.duration_ms.sum{ending=succeeded,idem.operation=charge}", 2000),
        ("execution.unknown.total{}", 1),
        ("lease.lost.total{}", 2),
        ("save.pending{}", 0),
        ("save.lost.total{}", 1),
        ("reconciliation.total{ending=not_executed,idem.operation=refund}", 1),
        ("lock.acquisition.total{result=acquired}", 1),
        ("lock.acquisition.total{result=retried}", 2),
        ("lock.acquisition.total{result=failed}", 1),
        ("lock.wait_ms.count{result=acquired}", 1),
        ("lock.wait_ms.count{result=failed}", 1),
        ("lock.lost.total{}", 1),
        ("store.operation.total{operation=get}", 1),
        ("store.operation.total{operation=set}", sets),
        ("store.operation.total{operation=delete}", 1),
        ("store.operation.total{operation=cleanup}", 1),
        ("store.duration_ms.count{operation=set}", sets),
        ("store.error.total{error.type=unavailable,operation=set}", 3),
    ] {
        assert_eq!(series.get(&format!("idempotency.{name}")), Some(&expected), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_counts_as_pending_until_it_is_recorded() {
    let rig = Rig::new();
    rig.store.inject_until_healed(Method::Replace, Fault::Fail(StoreErrorKind::Unavailable));
    pay(&rig.charge, "a", 0).await.unwrap();
    assert_eq!(rig.series()["idempotency.save.pending{}"], 1);

    rig.store.heal();
    rig.guard.drain(secs(10)).await.unwrap();
    let series = rig.series();
    assert_eq!(
        (series["idempotency.save.pending{}"], series["idempotency.save.lost.total{}"]),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_store_error_has_its_documented_label() {
    for (kind, label) in [
        (StoreErrorKind::Interrupted, "interrupted"),
        (StoreErrorKind::TimedOut, "timed_out"),
        (StoreErrorKind::Unavailable, "unavailable"),
        (StoreErrorKind::Full, "full"),
        (StoreErrorKind::TooLarge, "too_large"),
        (StoreErrorKind::Misconfigured, "misconfigured"),
        (StoreErrorKind::Corrupt, "corrupt"),
    ] {
        let rig = Rig::new();
        rig.store.inject_until_healed(Method::Get, Fault::Fail(kind));
        rig.guard.verify_secret().await.unwrap_err();
        let name = format!("idempotency.store.error.total{{error.type={label},operation=get}}");
        assert_eq!(rig.series().get(&name), Some(&1), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_counts_as_an_unknown_ending() {
    let rig = Rig::new();
    timeout(secs(1), pay(&rig.charge, "a", 2)).await.unwrap_err();
    assert_eq!(rig.series()["idempotency.execution.unknown.total{}"], 1);
}

#[tokio::test(start_paused = true)]
async fn the_series_to_alert_on_start_at_zero() {
    let rig = Rig::new();
    pay(&rig.charge, "a", 0).await.unwrap();
    let series = rig.series();
    for name in [
        "request.total{idem.operation=charge,outcome=unknown}",
        "execution.unknown.total{}",
        "lease.lost.total{}",
        "lock.lost.total{}",
        "save.lost.total{}",
        "save.pending{}",
    ] {
        assert_eq!(series.get(&format!("idempotency.{name}")), Some(&0), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn operations_past_the_limit_share_one_label() {
    let rig = Rig::new();
    for number in 0..200 {
        pay(&rig.guard.operation(&format!("job-{number}")), "a", 0).await.unwrap();
    }
    let series = rig.series();
    assert_eq!(series.keys().filter(|name| name.ends_with("outcome=miss}")).count(), 65);
    assert_eq!(series["idempotency.request.total{idem.operation=_OTHER,outcome=miss}"], 136);
}

#[tokio::test(start_paused = true)]
async fn a_guard_works_with_no_exporter_and_with_no_provider() {
    let unread = SdkMeterProvider::default();
    for meter in [unread.meter("idem"), opentelemetry::global::meter("idem")] {
        let rig = Rig::observed_by(|_| OtelObserver::new(&meter));
        rig.do_everything().await;
        assert!(pay(&rig.charge, "a", 2).await.unwrap().is_replay());
    }
}
