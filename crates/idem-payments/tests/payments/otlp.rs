//! `--otlp`, against a collector on loopback.

use std::{io::Write, net::TcpStream, process::Command, sync::mpsc};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use idem_harness::{Port, wait_for};
use opentelemetry_proto::tonic::{
    collector::{metrics::v1::ExportMetricsServiceRequest, trace::v1::ExportTraceServiceRequest},
    common::v1::{KeyValue, any_value::Value},
    metrics::v1::{metric::Data, number_data_point},
    trace::v1::Span,
};
use prost::Message;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::fixture::Payments;

/// Keeps the bodies of plain protobuf exports.
struct Collector {
    url: String,
    metrics: mpsc::Receiver<Bytes>,
    traces: mpsc::Receiver<Bytes>,
    _server: Runtime,
}

impl Collector {
    fn start() -> Self {
        let keep = || {
            let (sender, bodies) = mpsc::channel();
            let route = post(async move |headers: HeaderMap, body: Bytes| {
                assert_eq!(headers["content-type"], "application/x-protobuf");
                assert!(!headers.contains_key("content-encoding"));
                sender.send(body).unwrap();
            });
            (route, bodies)
        };
        let ((keep_metrics, metrics), (keep_traces, traces)) = (keep(), keep());
        let app = Router::new().route("/v1/metrics", keep_metrics).route("/v1/traces", keep_traces);
        let server = Runtime::new().unwrap();
        let listener = server.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        server.spawn(axum::serve(listener, app).into_future());
        Self { url, metrics, traces, _server: server }
    }

    /// The latest count of calls with each outcome that has any.
    fn outcomes(&self) -> Vec<(String, i64)> {
        let body = self.metrics.try_iter().last().expect("no metrics arrived");
        let export = ExportMetricsServiceRequest::decode(discreet(body)).unwrap();
        let scopes = export.resource_metrics.into_iter().flat_map(|r| r.scope_metrics);
        let requests =
            scopes.flat_map(|s| s.metrics).find(|m| m.name == "idempotency.request.total");
        let Some(Data::Sum(sum)) = requests.unwrap().data else { panic!("it should be a sum") };
        let counts = sum.data_points.iter().filter_map(|point| match point.value {
            Some(number_data_point::Value::AsInt(count @ 1..)) => {
                Some((text(&point.attributes, "outcome"), count))
            }
            _ => None,
        });
        let mut counts: Vec<_> = counts.collect();
        counts.sort();
        counts
    }

    fn spans(&self) -> Vec<Span> {
        let exports = self.traces.try_iter().map(discreet).map(ExportTraceServiceRequest::decode);
        let scopes = exports.flat_map(|e| e.unwrap().resource_spans).flat_map(|r| r.scope_spans);
        scopes.flat_map(|scope| scope.spans).collect()
    }
}

/// Asserts that an export holds no account, key or request.
fn discreet(body: Bytes) -> Bytes {
    let text = String::from_utf8_lossy(&body);
    assert!(!["alice", "order-", "amount"].iter().any(|private| text.contains(private)), "{text}");
    body
}

fn text(attributes: &[KeyValue], key: &str) -> String {
    let found = attributes.iter().find(|attribute| attribute.key == key);
    match found.and_then(|attribute| attribute.value.clone()?.value) {
        Some(Value::StringValue(text)) => text,
        other => panic!("{key} is {other:?}"),
    }
}

#[test]
fn sigterm_flushes_metrics_and_traces() {
    let collector = Collector::start();
    let mut service = Payments::start("memory", &["--otlp", &collector.url]);
    for card in ["ok", "ok", "ok", "declined"] {
        service.client.pay("order-1", card);
    }
    assert!(service.process.terminate().unwrap().success());

    assert_eq!(
        collector.outcomes(),
        [("hit".into(), 2), ("mismatch".into(), 1), ("miss".into(), 1)]
    );
    let (calls, requests): (Vec<_>, Vec<_>) =
        collector.spans().into_iter().partition(|span| span.name == "idem.call");
    let outcomes: Vec<_> =
        calls.iter().map(|span| text(&span.attributes, "idem.outcome")).collect();
    assert_eq!(outcomes, ["miss", "hit", "hit", "mismatch"]);
    let parents = calls.iter().map(|call| &call.parent_span_id);
    assert!(parents.eq(requests.iter().map(|request| &request.span_id)));
}

#[test]
fn a_payment_whose_client_left_ends_in_the_clients_trace() {
    let collector = Collector::start();
    // As people write it: in capitals, with a slash at the end.
    let url = format!("{}/", collector.url.to_uppercase());
    let mut service = Payments::start("memory", &["--otlp", &url]);
    let body = r#"{"amount":1,"card":"slow"}"#;
    let mut client = TcpStream::connect(service.client.addr).unwrap();
    write!(
        client,
        "POST /payments HTTP/1.1\r\nhost: shop\r\nauthorization: Bearer alice\r\n\
         idempotency-key: order-1\r\ntraceparent: 00-{}-{}-01\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        "ab".repeat(16),
        "cd".repeat(8),
        body.len(),
    )
    .unwrap();
    wait_for("the charge", || Ok(service.ledger.charges().pop())).unwrap();
    drop(client);
    assert!(service.process.terminate().unwrap().success());

    let [call, request] = &collector.spans()[..] else { panic!("there should be two spans") };
    assert_eq!((&call.trace_id, &call.parent_span_id), (&vec![0xab; 16], &request.span_id));
    assert_eq!(text(&call.attributes, "idem.ending"), "succeeded");
}

#[test]
fn a_collector_that_is_down_stops_neither_payments_nor_the_exit() {
    let nobody = Port::reserve().unwrap();
    let mut service = Payments::start("memory", &["--otlp", &format!("http://{}", nobody.addr())]);
    assert_eq!(service.client.pay("order-1", "ok").status, 201);
    assert!(service.process.terminate().unwrap().success());
    assert!(service.process.log().contains("telemetry was not delivered"));
}

#[test]
fn a_url_that_cannot_work_is_refused_at_the_start() {
    for url in ["127.0.0.1:1", "https://127.0.0.1:1", "grpc://127.0.0.1:1", "", "http://"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_idem-payments"));
        let output = command.args(["--otlp", url]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains("http://HOST:PORT"), "{message}");
    }
}
