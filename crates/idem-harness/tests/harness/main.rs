//! The harness does to real processes and sockets what it says.

mod port;
mod process;
mod proxy;
mod servers;
