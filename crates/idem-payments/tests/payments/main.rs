//! Drives the example service as a process, over loopback.

mod fixture;
mod redis;
mod replay;
mod shutdown;
