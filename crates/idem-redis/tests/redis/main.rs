//! The adapters, against real servers.

mod access;
mod cluster;
mod conformance;
mod connecting;
mod faults;
mod fleet;
mod formats;
mod locks;
mod replicas;
mod sentinel;
mod sources;
mod support;
mod traffic;
