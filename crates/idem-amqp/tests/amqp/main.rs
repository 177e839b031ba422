//! The consumer against a real broker. Each test counts the effects of its handler.

mod access;
mod dead_letters;
mod delays;
mod duplicates;
mod keys;
mod lifecycle;
mod rig;
#[cfg(feature = "tls")]
mod tls;
