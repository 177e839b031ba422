//! Drives the example service as a process, over loopback.

mod fixture;
mod otlp;
mod redis;
mod replay;
mod shutdown;
