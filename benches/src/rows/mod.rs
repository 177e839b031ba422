//! The benchmarks, a module for each group. Servers' URLs come in the `TEST_*_URL` variables.

pub mod amqp;
pub mod bodies;
pub mod footprint;
pub mod layer;
pub mod load;
pub mod memory;
pub mod ports;
pub mod redis;
pub mod server;
pub mod sql;

use anyhow::{Context, Result};
use idem_harness::Service;

use crate::report::Report;

/// Every group, in the order of the report.
pub const GROUPS: &[fn(&mut Report) -> Result<()>] = &[
    memory::run,
    layer::run,
    redis::run,
    sql::run,
    footprint::run,
    bodies::run,
    ports::run,
    amqp::run,
    load::run,
    server::run,
];

fn url(service: Service) -> Result<String> {
    service.configured_url().with_context(|| format!("{} is not set", service.url_variable()))
}
