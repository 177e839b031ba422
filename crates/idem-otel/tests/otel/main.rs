//! Real guards, observed through the SDK's in-memory exporters, on Tokio's paused clock.

mod metrics;
mod rig;
mod traces;
