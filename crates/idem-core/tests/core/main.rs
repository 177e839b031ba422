//! The guard and what it stands on, through the public API.
#![cfg(feature = "tokio")]

mod calls;
mod endings;
mod errors;
mod fingerprints;
mod golden;
mod identity;
mod keys;
mod leases;
mod limits;
mod memory_store;
mod observing;
mod races;
mod reconciling;
mod results;
mod rig;
mod settings;
mod shutdown;
mod store_faults;
mod unreadable;
mod waiting;
