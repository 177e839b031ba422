//! The promise itself, with real guards on the store.

use std::{
    assert_matches,
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use idem_core::{Claimed, Ending, Error, Guard, Payload, Settings, reconcile::Status};

use super::{
    Backend,
    probe::{BRIEF, outlive},
};
use crate::{
    FakeClock,
    conformance::{PATIENCE, race},
};

/// Duplicates that reach several guards at once run the work once, and all get its result.
pub async fn concurrent_duplicates_run_once(backend: &Backend) {
    const NODES: usize = 8;
    let store = backend.fresh().await;
    let patient = Settings::builder().lease(PATIENCE).wait(PATIENCE).store_timeout(PATIENCE);
    let settings = patient.build().expect("the settings are in range");
    let nodes = [(); NODES]
        .map(|()| Guard::builder(store.raw.clone()).settings(settings).build().operation("charge"));

    for round in 0..6 {
        let runs = Arc::new(AtomicUsize::new(0));
        let calls = nodes.clone().into_iter().enumerate().map(|(node, charge)| {
            let runs = Arc::clone(&runs);
            async move {
                let call = charge.call("account", format!("order-{round}"), &1200);
                let outcome = call.run(|_| async {
                    runs.fetch_add(1, Ordering::SeqCst);
                    tokio::task::yield_now().await;
                    Ok(node)
                });
                outcome.await.expect("a duplicate should get the result")
            }
        });
        let outcomes = race(round, calls).await;
        assert_eq!(runs.load(Ordering::SeqCst), 1, "the work should run once");
        let results: BTreeSet<_> = outcomes.iter().map(|outcome| outcome.value).collect();
        assert_eq!(results.len(), 1, "every duplicate should get the same result");
        let replays = outcomes.iter().filter(|outcome| outcome.is_replay()).count();
        assert_eq!(replays, NODES - 1, "every call but one should be a replay");
    }
}

/// When a lease lapses by the store's clock, the outcome is unknown and the record is listed. The
/// work does not run again, and its owner can still record it.
pub async fn a_lapsed_lease_is_unknown_and_listed(backend: &Backend) {
    let store = backend.fresh().await;
    let settings = Settings::builder().lease(BRIEF).build().expect("the settings are in range");
    // The guards' clocks stand still: nothing renews the lease, and only the store can end it.
    let [owner, other] = [(); 2].map(|()| {
        let guard = Guard::builder_on(store.raw.clone(), FakeClock::new()).settings(settings);
        guard.build().operation("charge")
    });
    let retry = || other.call("account", "order", &1200).run(|_| async { Ok(String::new()) });

    let Ok(Claimed::Won(claim)) = owner.call("account", "order", &1200).claim().await else {
        panic!("the first call should win its claim");
    };
    outlive(BRIEF).await;
    store.purge(100).await;
    let answer = retry().await;
    assert_matches!(answer, Err(Error::OutcomeUnknown { .. }), "a retry got {answer:?}");

    let listed = other.guard().unresolved().next().await;
    let listed = listed.expect("the record should be listed").expect("the listing failed");
    assert_eq!((listed.id, listed.status), (claim.attempt().record_id(), Status::Unknown));

    claim.finish(Ending::Succeeded(Payload::encode("receipt").expect("a string encodes"))).await;
    assert_eq!(retry().await.expect("a retry should get the late result").value, "receipt");
    let listed = other.guard().unresolved().next().await;
    assert!(listed.is_none(), "nothing should be listed any more: {listed:?}");
}
