//! A guard's events as OpenTelemetry metrics.
//!
//! [`OtelObserver`] records on a [`Meter`](opentelemetry::metrics::Meter) of yours. Its labels are
//! bounded, and none holds a key, a scope or a payload. The repository's
//! `docs/observability.md` lists the instruments, and the alerts worth setting.
//!
//! A meter that is taken from the global provider before that is set records nothing, for good.
//!
//! ```
//! use idem_core::{Guard, memory::MemoryStore};
//! use idem_otel::OtelObserver;
//!
//! let meter = opentelemetry::global::meter("idem");
//! let guard = Guard::builder(MemoryStore::new()).observer(OtelObserver::new(&meter)).build();
//! ```
//!
//! Traces need nothing from this crate. Each guarded call is a `tracing` span called `idem.call`,
//! under the span that was current, and `tracing-opentelemetry` exports it:
//!
//! ```
//! use idem_core::{Guard, memory::MemoryStore};
//! use idem_otel::OtelObserver;
//! use opentelemetry::{metrics::MeterProvider, trace::TracerProvider};
//! use opentelemetry_sdk::{metrics::SdkMeterProvider, trace::SdkTracerProvider};
//! use tracing_subscriber::prelude::*;
//!
//! fn guard(meters: &SdkMeterProvider, tracers: &SdkTracerProvider) -> Guard {
//!     let spans = tracing_opentelemetry::layer().with_tracer(tracers.tracer("shop"));
//!     tracing_subscriber::registry().with(spans).init();
//!     Guard::builder(MemoryStore::new()).observer(OtelObserver::new(&meters.meter("idem"))).build()
//! }
//! ```

mod labels;
mod observer;

pub use self::observer::OtelObserver;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
