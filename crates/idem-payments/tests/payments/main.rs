//! Drives the example service as a process, over loopback.

mod fixture;
mod orders;
mod otlp;
mod redis;
mod replay;
mod restart;
mod shutdown;
mod transactional;
