//! Compiles and runs the Rust examples of `README.md` and `docs/` as doctests.
//!
//! Each page has a module here. What its examples use goes into this crate's dev-dependencies.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/custom-store.md")]
mod custom_store {}
