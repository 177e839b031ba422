//! The benchmarks, a module for each group. Servers' URLs come in the `TEST_*_URL` variables.

pub mod layer;
pub mod memory;

use anyhow::Result;

use crate::report::Report;

/// Every group, in the order of the report.
pub const GROUPS: &[fn(&mut Report) -> Result<()>] = &[memory::run, layer::run];
