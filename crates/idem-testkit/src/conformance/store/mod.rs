//! The checks for a [`Store`].
//!
//! [`store_conformance!`](crate::store_conformance) runs them all. Each is also a function that
//! takes a [`Backend`] and panics, with the guarantee that was broken, if the store is at fault.
//!
//! The checks expect a healthy server: any error fails them, and so does a write that the store
//! repeated. They can't see what a restart or a failover loses, so test that yourself.
//!
//! The [parent module](super) has examples.
#![allow(clippy::missing_panics_doc, reason = "to panic on a fault is what each check is for")]

mod age;
mod cancellation;
mod contents;
mod expiry;
mod guarded;
mod listing;
mod namespaces;
mod probe;
mod races;
mod versions;
mod writes;

use std::sync::Arc;

use idem_core::store::{Namespace, Store};

use self::probe::Probe;
pub use self::{
    age::*, cancellation::*, contents::*, expiry::*, guarded::*, listing::*, namespaces::*,
    races::*, versions::*, writes::*,
};
use super::factory::Factory;

/// Where the checks get their stores.
#[derive(Debug)]
pub struct Backend(Factory<Probe>);

impl Backend {
    /// Stores come from `factory`, which is called once for each namespace that a check uses.
    ///
    /// If stores can share a server, a table or a file, have them share it: that is how the checks
    /// find one that strays from its namespace.
    pub fn new<S: Store>(factory: impl AsyncFn(Namespace) -> S + 'static) -> Self {
        Self(Factory::new(factory, |store| Probe { raw: Arc::new(store) }))
    }

    async fn open(&self, namespace: Namespace) -> Probe {
        self.0.open(namespace).await
    }

    async fn fresh(&self) -> Probe {
        self.0.fresh().await
    }
}

/// Makes a module with one test for each [store check](crate::conformance::store).
///
/// It takes attributes for every test, the module's name, and an async function or closure from a
/// [`Namespace`] to a store. The factory sees the items of the enclosing module. Under `src/`,
/// put `#[cfg(test)]` on the call, since only tests can see a dev-dependency.
///
/// Each test has a Tokio runtime and random namespaces of its own, so the tests can run in
/// parallel, and again and again, on one server. Connect inside the factory: a connection dies
/// with the runtime that made it.
///
/// ```test_harness,no_run
/// # use idem_core::{BoxError, memory::MemoryStore, store::Namespace};
/// # async fn connect(_: &str, _: Namespace) -> Result<MemoryStore, BoxError> { Err("no server".into()) }
/// idem_testkit::store_conformance!(
///     #[ignore = "needs a database"]
///     conformance,
///     async |namespace| connect("mydb://localhost/test", namespace).await.unwrap()
/// );
/// ```
#[macro_export]
macro_rules! store_conformance {
    ($(#[$attribute:meta])* $module:ident, $factory:expr $(,)?) => {
        $crate::__conformance_tests!(store, [$(#[$attribute])*], $module, $factory, [
            an_unknown_id_is_absent,
            an_insert_never_overwrites,
            a_replace_at_the_current_revision_applies,
            a_delete_frees_the_id,
            a_stale_revision_loses,
            a_repeated_write_finds_its_first_copy,
            every_bit_of_a_revision_counts,
            ids_are_compared_as_bytes,
            an_empty_value_is_a_record,
            binary_values_come_back_intact,
            large_values_come_back_intact,
            no_record_is_dropped_to_make_room,
            racing_inserts_have_one_winner,
            racing_inserts_after_expiry_have_one_winner,
            a_purge_spares_a_racing_insert,
            racing_replaces_have_one_winner,
            racing_deletes_have_one_winner,
            a_replace_and_a_delete_never_both_win,
            an_id_has_one_holder_at_a_time,
            a_read_is_whole_and_current,
            concurrent_calls_get_their_own_answers,
            an_expired_record_is_absent,
            a_record_lives_for_its_lifetime,
            a_replace_can_shorten_the_lifetime,
            a_replace_can_extend_the_lifetime,
            a_replace_can_change_the_kind_of_lifetime,
            a_losing_write_leaves_the_lifetime_alone,
            the_longest_lifetime_is_accepted,
            a_purge_keeps_to_its_limit,
            a_purge_removes_only_expired_records,
            age_grows_with_time,
            age_restarts_at_each_write,
            only_unresolved_records_are_listed,
            paging_finds_every_unresolved_record,
            paging_skips_nothing_while_records_change,
            a_store_knows_its_namespace,
            namespaces_share_no_records,
            a_listing_keeps_to_its_namespace,
            a_purge_keeps_to_its_namespace,
            a_dropped_write_is_all_or_nothing,
            a_dropped_read_leaves_the_store_usable,
            concurrent_duplicates_run_once,
            a_lapsed_lease_is_unknown_and_listed,
            a_history_follows_its_strategy,
            racing_writers_lose_no_version,
        ]);
    };
}
