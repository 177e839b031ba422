//! Times idem beside its peers. `cargo xtask bench` runs it; `docs/performance.md` has the method.

pub mod chart;
pub mod contest;
pub mod executions;
pub mod report;
pub mod rows;
pub mod timing;
pub mod workload;
