//! Test tools for idem and for code that uses or extends it.
//!
//! - [`store_conformance!`] checks a store against the guarantees of the port.
//! - [`lock_conformance!`] and [`cache_conformance!`] do so for lock and cache providers.
//! - [`FakeClock`] lets a lease lapse or a record expire without waiting.
//! - [`FaultyStore`] fails, hangs, repeats or delays a store's calls, and counts them.

mod clock;
pub mod conformance;
mod faulty;

pub use self::{
    clock::FakeClock,
    faulty::{Fault, FaultyStore, HeldWrite, Method},
};
