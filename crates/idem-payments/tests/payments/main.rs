//! Drives the example service as a process, over loopback.

mod fixture;
mod replay;
mod shutdown;
