//! Each method is one atomic step.

use std::{
    collections::BTreeMap,
    iter::{once, repeat, repeat_n},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use idem_core::store::{Lifetime, RecordId, Revision, Stored};

use super::{
    Backend,
    probe::{Answer, BRIEF, LASTING, LONG, Probe, Record, fresh_id, outlive},
};
use crate::conformance::race;

const ROUNDS: usize = 20;
const RACERS: usize = 12;

#[derive(Clone, Copy, Debug)]
enum Write {
    Insert,
    Replace(Revision),
    Delete(Revision),
}

/// Of many inserts under one id, exactly one applies, and the others return it.
pub async fn racing_inserts_have_one_winner(backend: &Backend) {
    let store = backend.fresh().await;
    for round in 0..ROUNDS {
        contest(&store, round, fresh_id(), repeat_n(Write::Insert, RACERS)).await;
    }
}

/// Inserts over an expired record have one winner too.
pub async fn racing_inserts_after_expiry_have_one_winner(backend: &Backend) {
    let store = backend.fresh().await;
    let expired = store.create_many(ROUNDS, Lifetime::Expires(BRIEF)).await;
    outlive(BRIEF).await;
    for (round, id) in expired.into_keys().enumerate() {
        contest(&store, round, id, repeat_n(Write::Insert, RACERS)).await;
    }
}

/// A purge spares a record that takes an expired one's place while the purge is under way.
pub async fn a_purge_spares_a_racing_insert(backend: &Backend) {
    let (store, instant) = (backend.fresh().await, Duration::from_millis(1));
    for round in 0..ROUNDS / 2 {
        let expired = store.create_many(RACERS, Lifetime::Expires(instant)).await;
        outlive(instant).await;
        let successors: BTreeMap<_, _> =
            expired.into_keys().map(|id| (id, Record::new(Lifetime::Unresolved))).collect();
        let purge_then_inserts = once(None).chain(successors.clone().into_iter().map(Some));
        let racers =
            purge_then_inserts.zip(repeat(store.clone())).map(|(insert, store)| async move {
                match insert {
                    Some((id, record)) => store.put(id, &record).await,
                    None => _ = store.purge(100).await,
                }
            });
        race(round, racers).await;
        store.assert_holds_all(&successors).await;
    }
}

/// Of many replaces at one revision, exactly one applies, and the others return it.
pub async fn racing_replaces_have_one_winner(backend: &Backend) {
    contest_revisions(backend, &[Write::Replace]).await;
}

/// Of many deletes at one revision, exactly one applies, and the others find nothing.
pub async fn racing_deletes_have_one_winner(backend: &Backend) {
    contest_revisions(backend, &[Write::Delete]).await;
}

/// Of replaces and deletes at one revision, exactly one applies, and the others see its effect.
pub async fn a_replace_and_a_delete_never_both_win(backend: &Backend) {
    contest_revisions(backend, &[Write::Replace, Write::Delete]).await;
    contest_revisions(backend, &[Write::Delete, Write::Replace]).await;
}

/// Callers that take turns at an id, by inserting and deleting, never hold it together.
pub async fn an_id_has_one_holder_at_a_time(backend: &Backend) {
    let (store, id) = (backend.fresh().await, fresh_id());
    let held = Arc::new(AtomicBool::new(false));
    for round in 0..ROUNDS {
        let callers =
            repeat_n((store.clone(), Arc::clone(&held)), 4).map(|(store, held)| async move {
                let record = Record::new(Lifetime::Unresolved);
                while store.insert(id, &record).await != Answer::Applied {
                    tokio::task::yield_now().await;
                }
                assert!(!held.swap(true, Ordering::SeqCst), "two inserts hold one id");
                store.assert_holds(id, &record).await;
                held.store(false, Ordering::SeqCst);
                store.remove(id, &record).await;
            });
        race(round, callers).await;
    }
}

/// A read beside writes returns the revision, bytes and age of one write, and never of one older
/// than the last that was acknowledged.
pub async fn a_read_is_whole_and_current(backend: &Backend) {
    let (store, id) = (backend.fresh().await, fresh_id());
    let history: Arc<[Record]> = LASTING.into_iter().cycle().take(60).map(Record::new).collect();
    store.put(id, &history[0]).await;
    let acknowledged = Arc::new(AtomicUsize::new(0));

    let callers = (0..4).map(|caller| {
        let (store, history, acknowledged) = (store.clone(), history.clone(), acknowledged.clone());
        async move {
            let stale = Record::new(LONG);
            loop {
                let floor = acknowledged.load(Ordering::SeqCst);
                let Some(next) = history.get(floor + 1) else { break };
                let seen = match caller {
                    0 => {
                        store.update(id, &history[floor], next).await;
                        acknowledged.store(floor + 1, Ordering::SeqCst);
                        store.get(id).await
                    }
                    1 => store.get(id).await,
                    2 => store.insert(id, &stale).await.lost("a second insert"),
                    _ => store.replace(id, stale.revision, &stale).await.lost("a stale replace"),
                };
                assert_is_one_of(&history[floor..], seen.as_ref());
                tokio::task::yield_now().await;
            }
        }
    });
    race(1, callers).await;
}

/// Concurrent calls under different ids each get their own answer, also from a store that batches.
pub async fn concurrent_calls_get_their_own_answers(backend: &Backend) {
    let store = backend.fresh().await;
    for round in 0..4 {
        let lifetimes = LASTING.into_iter().cycle();
        let callers =
            repeat_n(store.clone(), 24).zip(lifetimes).map(|(store, lifetime)| async move {
                let ((id, first), second) = (store.create(lifetime).await, Record::new(LONG));
                store.insert(id, &second).await.assert_lost_to(&first, "a second insert");
                store.update(id, &first, &second).await;
                store.delete(id, first.revision).await.assert_lost_to(&second, "a stale delete");
                store.assert_holds(id, &second).await;
                store.remove(id, &second).await;
            });
        race(round, callers).await;
    }
}

fn assert_is_one_of(writes: &[Record], seen: Option<&Stored>) {
    let revision = seen.map(|seen| seen.revision);
    let Some(write) = writes.iter().find(|write| Some(write.revision) == revision) else {
        panic!("a read missed a write that was acknowledged before it, and returned {seen:?}");
    };
    write.assert_is(seen, "a read beside writes");
}

/// Races `kinds` of write, taken in turn, at the revision of a record.
async fn contest_revisions(backend: &Backend, kinds: &[fn(Revision) -> Write]) {
    let store = backend.fresh().await;
    for (round, lifetime) in (0..ROUNDS).zip(LASTING.into_iter().cycle()) {
        let (id, record) = store.create(lifetime).await;
        let writes = kinds.iter().cycle().take(RACERS).map(|kind| kind(record.revision));
        contest(&store, round, id, writes).await;
    }
}

/// Races `writes`, and asserts that one wins and that all others, and a later read, see it.
async fn contest(store: &Probe, round: usize, id: RecordId, writes: impl Iterator<Item = Write>) {
    let racers = writes.zip(LASTING.into_iter().cycle()).map(|(write, lifetime)| {
        let (store, record) = (store.clone(), Record::new(lifetime));
        async move {
            match write {
                Write::Insert => (store.insert(id, &record).await, Some(record)),
                Write::Replace(at) => (store.replace(id, at, &record).await, Some(record)),
                Write::Delete(at) => (store.delete(id, at).await, None),
            }
        }
    });
    let (mut winners, mut seen) = (Vec::new(), Vec::new());
    for (answer, written) in race(round, racers).await {
        match answer {
            Answer::Applied => winners.push(written),
            Answer::Lost(found) => seen.push(("a write that lost a race", found)),
        }
    }
    let [winner] = &winners[..] else {
        panic!("exactly one racing write should apply, but {} did", winners.len());
    };
    seen.push(("get", store.get(id).await));
    for (source, found) in seen {
        match winner {
            Some(record) => record.assert_is(found.as_ref(), source),
            None => assert_eq!(found, None, "{source} should find nothing, since a delete won"),
        }
    }
}
