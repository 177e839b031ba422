//! Work that no client waits for: messages and sweeps.
#![cfg(feature = "tokio")]

mod disposition;
mod sweep;
