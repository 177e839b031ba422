//! The stores and their transactions, on real databases.
#![cfg(all(feature = "postgres", feature = "mysql", feature = "sqlite"))]

mod conformance;
