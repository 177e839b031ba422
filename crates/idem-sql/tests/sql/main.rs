//! The stores and their transactions, on real databases.
#![cfg(all(feature = "postgres", feature = "mysql", feature = "sqlite"))]

#[macro_use]
mod fixture;

mod batches;
mod conformance;
mod faults;
mod misuse;
mod opening;
mod sessions;
mod transactions;
mod upkeep;
mod urls;
