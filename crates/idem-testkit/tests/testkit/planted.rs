//! The suite fails stores that are at fault, and says why.

use idem_core::memory::MemoryStore;
use idem_testkit::conformance::{run, store::*};

use crate::{
    flawed::{Flaw, Flawed},
    memory,
};

fn flawed(flaw: Flaw) -> Backend {
    Backend::new(async move |namespace| Flawed::new(flaw, memory(namespace)))
}

/// One store for every namespace.
fn undivided() -> Backend {
    let store = MemoryStore::new();
    Backend::new(async move |_| store.clone())
}

macro_rules! fails {
    ($($name:ident: $backend:expr, $check:path, $message:literal;)*) => {$(
        #[test]
        #[should_panic(expected = $message)]
        fn $name() {
            run($check(&$backend));
        }
    )*};
}
pub(crate) use fails;

// All twelve racers win, which only the first round's fixed interleaving makes certain.
fails! {
    a_get_then_set_insert_fails: flawed(Flaw::GetThenSet),
        racing_inserts_have_one_winner, "exactly one racing write should apply, but 12 did";
    a_get_then_set_replace_fails: flawed(Flaw::GetThenSet),
        racing_replaces_have_one_winner, "exactly one racing write should apply, but 12 did";
    a_get_then_delete_fails: flawed(Flaw::GetThenSet),
        racing_deletes_have_one_winner, "exactly one racing write should apply, but 12 did";
}

fails! {
    a_get_then_set_store_breaks_the_promise: flawed(Flaw::GetThenSet),
        concurrent_duplicates_run_once, "the work should run once";
    a_get_then_set_store_loses_versions: flawed(Flaw::GetThenSet),
        racing_writers_lose_no_version, "every writer should get a number of its own";
    a_lease_that_never_lapses_fails: flawed(Flaw::LosersSeeNoAge),
        a_lapsed_lease_is_unknown_and_listed, "a retry got";
    a_replace_in_two_steps_fails: flawed(Flaw::ReplacesInTwoSteps),
        a_dropped_write_is_all_or_nothing, "a write after a dropped one should return";
    ignoring_the_revision_fails: flawed(Flaw::IgnoresTheRevision),
        a_stale_revision_loses, "a stale replace should lose";
    comparing_half_the_revision_fails: flawed(Flaw::ComparesHalfTheRevision),
        every_bit_of_a_revision_counts, "one bit off should lose";
    folding_case_fails: flawed(Flaw::FoldsCase),
        ids_are_compared_as_bytes, "an insert under a free id";
    cutting_values_fails: flawed(Flaw::CutsValues),
        large_values_come_back_intact, "get returned the wrong bytes";
    evicting_fails: flawed(Flaw::Evicts),
        no_record_is_dropped_to_make_room, "but had no record";
    never_expiring_fails: flawed(Flaw::NeverExpires),
        an_expired_record_is_absent, "get should find nothing once the lifetime is over";
    hiding_the_age_from_losers_fails: flawed(Flaw::LosersSeeNoAge),
        age_grows_with_time, "a second insert should give an age";
    an_age_that_stands_still_fails: flawed(Flaw::AgeStandsStill),
        age_grows_with_time, "get gave an age of 0ns";
    listing_finished_records_fails: flawed(Flaw::ListsFinishedRecords),
        only_unresolved_records_are_listed, "the listing has records that don't belong";
    paging_by_offset_fails: flawed(Flaw::PagesByOffset),
        paging_skips_nothing_while_records_change, "paging skipped";
    paging_in_a_circle_fails: flawed(Flaw::RepeatsThePage),
        paging_finds_every_unresolved_record, "the listing does not end";
    purging_without_limit_fails: flawed(Flaw::PurgesWithoutLimit),
        a_purge_keeps_to_its_limit, "over its limit";
    purging_live_records_fails: flawed(Flaw::PurgesLiveRecords),
        a_purge_removes_only_expired_records, "but had no record";
    reading_across_namespaces_fails: undivided(),
        namespaces_share_no_records, "that another namespace wrote";
    listing_across_namespaces_fails: undivided(),
        a_listing_keeps_to_its_namespace, "the listing has records that don't belong";
}

#[test]
fn a_get_then_set_store_looks_right_until_it_is_raced() {
    let backend = flawed(Flaw::GetThenSet);
    run(an_insert_never_overwrites(&backend));
    run(a_stale_revision_loses(&backend));
    run(a_repeated_write_finds_its_first_copy(&backend));
}
