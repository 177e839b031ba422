//! Key versions, with real guards on the store.

use std::{assert_matches, collections::BTreeMap, num::NonZeroU16};

use idem_core::{
    Error, Fingerprint, Guard, Settings,
    versions::{Recorded, Status, Strategy, VersionedKey, Versions},
};

use super::{Backend, probe::Probe};
use crate::conformance::{PATIENCE, race};

/// The histories as one more process sees them.
fn node(store: &Probe, strategy: Strategy, max_versions: u16) -> Versions {
    let settings = Settings::builder().store_timeout(PATIENCE).build().expect("it is in range");
    let guard = Guard::builder(store.raw.clone()).settings(settings).build();
    let max_versions = NonZeroU16::new(max_versions).expect("checks keep some versions");
    guard.operation("quote").versions().with_strategy(strategy).with_max_versions(max_versions)
}

fn cart(versions: &Versions, cart: usize) -> VersionedKey<'_> {
    versions.key("account", format!("cart-{cart}")).expect("the key is valid")
}

async fn record(key: VersionedKey<'_>, request: u8) -> Result<Recorded, Error> {
    key.record(Fingerprint::of_bytes(&[request]), &request, Status::Succeeded).await
}

/// The requests in a history, by their numbers.
async fn requests(key: VersionedKey<'_>) -> BTreeMap<u64, u8> {
    let versions = key.list().await.expect("list failed").into_iter();
    versions.map(|v| (v.number, v.response.decode().expect("it was a number"))).collect()
}

/// Another request is rejected, overwrites or is appended, and the oldest version is pruned.
pub async fn a_history_follows_its_strategy(backend: &Backend) {
    let store = backend.fresh().await;
    let [rejects, overwrites, appends] = [Strategy::Reject, Strategy::Overwrite, Strategy::Append]
        .map(|strategy| node(&store, strategy, 2));

    record(cart(&rejects, 0), 10).await.expect("the first version should be recorded");
    let other = record(cart(&rejects, 0), 20).await;
    assert_matches!(other, Err(Error::VersionConflict { latest: 1, .. }), "it got {other:?}");
    for (versions, request, expected) in [
        (&appends, 20, [(1, 10), (2, 20)]),
        (&overwrites, 30, [(1, 10), (3, 30)]),
        (&appends, 40, [(3, 30), (4, 40)]),
    ] {
        record(cart(versions, 0), request).await.expect("record failed");
        assert_eq!(requests(cart(&rejects, 0)).await, expected.into());
    }
}

/// Writers on guards of their own each get a number, and their versions are all there.
pub async fn racing_writers_lose_no_version(backend: &Backend) {
    const WRITERS: u8 = 8;
    let store = backend.fresh().await;
    let nodes = [(); WRITERS as usize].map(|()| node(&store, Strategy::Append, 100));
    for round in 0..4 {
        let writers = (0..).zip(nodes.clone()).map(|(writer, versions)| async move {
            let mut written = Vec::new();
            for request in [writer, writer + WRITERS] {
                let recorded = record(cart(&versions, round), request).await;
                written.push((recorded.expect("record failed").number, request));
            }
            written
        });
        let written: BTreeMap<_, _> = race(round, writers).await.into_iter().flatten().collect();
        let all = 1..=u64::from(2 * WRITERS);
        assert!(written.keys().copied().eq(all), "every writer should get a number of its own");
        assert_eq!(requests(cart(&nodes[0], round)).await, written, "no version should be lost");
    }
}
