//! Logs and, with `--otlp`, metrics and traces.

use std::{
    io::{self, IsTerminal},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, ensure};
use axum::{
    extract::{MatchedPath, Request},
    http::{Uri, uri::Scheme},
    middleware::Next,
    response::Response,
};
use idem_core::GuardBuilder;
use idem_otel::OtelObserver;
use opentelemetry::{
    metrics::MeterProvider, propagation::TextMapPropagator, trace::TracerProvider,
};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{
    Resource, metrics::SdkMeterProvider, propagation::TraceContextPropagator,
    trace::SdkTracerProvider,
};
use tracing::{Instrument, field::Empty, level_filters::LevelFilter};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

const SERVICE: &str = env!("CARGO_PKG_NAME");

/// A collector that does not answer delays the exit by at most twice this.
const EXPORT_TIMEOUT: Duration = Duration::from_secs(3);

/// The base URL of an OTLP/HTTP collector, with no slash at its end.
#[derive(Clone)]
pub(crate) struct Collector(String);

impl FromStr for Collector {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        const HINT: &str = "give the collector as http://HOST:PORT";
        let url: Uri = url.trim().parse().context(HINT)?;
        ensure!(url.scheme() == Some(&Scheme::HTTP) && url.query().is_none(), HINT);
        Ok(Self(url.to_string().trim_end_matches('/').to_owned()))
    }
}

/// The exporters, if there is a collector. Dropping this sends what they still hold.
pub(crate) struct Telemetry(Option<(SdkMeterProvider, SdkTracerProvider)>);

impl Telemetry {
    pub(crate) fn start(collector: Option<&Collector>) -> anyhow::Result<Self> {
        let providers = collector.map(providers).transpose()?;
        let spans = providers.as_ref().map(|(_, tracers)| {
            tracing_opentelemetry::layer().with_tracer(tracers.tracer(SERVICE))
        });
        let logs = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_ansi(io::stderr().is_terminal());
        tracing_subscriber::registry().with(logs).with(spans).with(LevelFilter::INFO).init();
        Ok(Self(providers))
    }

    pub(crate) fn observe(&self, guard: GuardBuilder) -> GuardBuilder {
        match &self.0 {
            Some((meters, _)) => guard.observer(OtelObserver::new(&meters.meter("idem"))),
            None => guard,
        }
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        let Some((meters, tracers)) = &self.0 else { return };
        for error in [meters.shutdown(), tracers.shutdown()].into_iter().filter_map(Result::err) {
            tracing::warn!(%error, "telemetry was not delivered");
        }
    }
}

fn providers(Collector(url): &Collector) -> anyhow::Result<(SdkMeterProvider, SdkTracerProvider)> {
    let resource = Resource::builder().with_service_name(SERVICE).build();
    let metrics = MetricExporter::builder().with_http().with_timeout(EXPORT_TIMEOUT);
    let metrics = metrics.with_endpoint(format!("{url}/v1/metrics")).build()?;
    let spans = SpanExporter::builder().with_http().with_timeout(EXPORT_TIMEOUT);
    let spans = spans.with_endpoint(format!("{url}/v1/traces")).build()?;

    let meters = SdkMeterProvider::builder().with_resource(resource.clone());
    let tracers = SdkTracerProvider::builder().with_resource(resource);
    Ok((meters.with_periodic_exporter(metrics).build(), tracers.with_batch_exporter(spans).build()))
}

/// Gives each request a span, in its client's trace if it sent a `traceparent`.
pub(crate) async fn trace(route: MatchedPath, request: Request, next: Next) -> Response {
    let span = tracing::info_span!(
        "request",
        otel.kind = "server",
        http.route = route.as_str(),
        http.response.status_code = Empty,
    );
    // This fails only if spans are not exported.
    _ = span.set_parent(TraceContextPropagator::new().extract(&HeaderExtractor(request.headers())));
    let response = next.run(request).instrument(span.clone()).await;
    span.record("http.response.status_code", i64::from(response.status().as_u16()));
    response
}
