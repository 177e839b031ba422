//! Drives the example service as a process, over loopback.

mod cards;
mod fixture;
mod flags;
mod orders;
mod otlp;
mod redis;
mod replay;
mod restart;
mod routes;
mod shutdown;
mod transactional;
