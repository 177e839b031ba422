//! The adapters, against real servers.

mod conformance;
