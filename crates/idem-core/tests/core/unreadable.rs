//! Records that are corrupt, or come from a newer release.

use std::future::ready;

use idem_core::{ErrorCode, Origin, Recording, store::StoreErrorKind};
use idem_testkit::{Fault, Method};

use crate::{errors::logged, rig::*};

#[tokio::test(start_paused = true)]
async fn a_damaged_record_is_an_error_and_never_absent() {
    let rig = Rig::built(|guard| guard.rerun_unknown("charge")).await;
    executed(rig.pay().await);
    let good = rig.bytes().await;
    let cut = (0..good.len()).map(|len| good[..len].to_vec());
    let flipped = (0..good.len()).map(|at| [&good[..at], &[!good[at]], &good[at + 1..]].concat());

    for bytes in cut.chain(flipped).chain([[&good[..], b"\0"].concat()]) {
        rig.plant(&bytes).await;
        assert_eq!(code(rig.pay().await), ErrorCode::RecordUnreadable);
        assert_eq!(code(rig.guard.inspect(&rig.id()).await), ErrorCode::RecordUnreadable);
        assert_eq!(rig.bytes().await, bytes);
    }
    assert_eq!(rig.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_record_from_a_newer_release_is_named_as_such() {
    let rig = Rig::new().await;
    rig.plant(b"\x02whatever comes next").await;
    let text = logged(&rig.pay().await.unwrap_err());
    assert!(text.contains("its format is 2, which this release does not know"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn an_owner_does_not_overwrite_a_record_that_it_cannot_read() {
    let rig = Rig::new().await;
    let work = rig.start().await;
    rig.plant(b"\x02").await;
    assert_eq!(work.end(Ok(1)).await.unwrap().origin, Origin::Executed(Recording::Refused));
    assert_eq!(rig.bytes().await, "\x02");
}

#[tokio::test(start_paused = true)]
async fn a_result_of_another_type_is_an_error_and_runs_nothing() {
    let rig = Rig::new().await;
    executed(rig.call().run(|_| ready(Ok(String::from("receipt")))).await);
    assert_eq!((code(rig.pay().await), rig.runs()), (ErrorCode::RecordUnreadable, 0));
}

#[tokio::test(start_paused = true)]
async fn data_that_the_store_cannot_read_is_not_worth_a_retry() {
    let rig = Rig::new().await;
    rig.store.inject(Method::Insert, Fault::Fail(StoreErrorKind::Corrupt), 1);
    let error = rig.pay().await.unwrap_err();
    assert_eq!((error.code(), error.retry_after()), (ErrorCode::RecordUnreadable, None));
}
