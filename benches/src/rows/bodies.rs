//! The layer's time for each kind of body, at two sizes that are ten times apart.

use std::fmt::Write;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use idem_core::{Guard, memory::MemoryStore};
use tower::{Layer, service_fn};

use super::layer::{handler, layer, request, send};
use crate::{contest, report::Report, timing::micros};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data; boundary=----7MA4YWxkTrZu0gW";
const BYTES: &str = "application/octet-stream";

/// A name, a media type, what makes a body of a given count, and the larger count.
type Kind = (&'static str, &'static str, fn(usize) -> String, usize);

const KINDS: [Kind; 8] = [
    ("opaque bytes", BYTES, |count| "x".repeat(count), 2 << 20),
    ("JSON records", JSON, records, 20_000),
    ("JSON members", JSON, members, 50_000),
    ("JSON levels around 1 MiB", JSON, |count| nested(count, 1 << 20), 120),
    ("JSON levels around nothing", JSON, |count| nested(count, 0), 120),
    ("form fields", FORM, form, 50_000),
    ("multipart fields", MULTIPART, |count| multipart(count, 10), 10_000),
    ("multipart files of 100 KiB", MULTIPART, |count| multipart(count, 100 << 10), 20),
];

pub fn run(report: &mut Report) -> Result<()> {
    if !report.wants("bodies") {
        return Ok(());
    }
    contest::runtime(1)?.block_on(async {
        report.figure("first call, empty body", first_call(JSON, String::new()).await, "µs");
        for (name, media_type, make, large) in KINDS {
            for count in [large / 10, large] {
                let body = make(count);
                let name =
                    format!("first call, {count} {name} ({} KiB)", body.len().div_ceil(1024));
                report.figure(name, first_call(media_type, body).await, "µs");
            }
        }
        for chunks in [100, 1000] {
            let name = format!("first call, response streamed in {chunks} chunks of 1 KiB");
            report.figure(name, streamed(chunks).await, "µs");
        }
    });
    Ok(())
}

async fn first_call(media_type: &'static str, body: String) -> f64 {
    let mut service = layer(&Guard::new(MemoryStore::new())).layer(service_fn(handler));
    let (media_type, body) = (HeaderValue::from_static(media_type), Bytes::from(body));
    micros(async |number| {
        let request =
            request(Some(&number.to_string()), media_type.clone(), Full::new(body.clone()));
        send(&mut service, request).await;
    })
    .await
}

async fn streamed(chunks: usize) -> f64 {
    let handler = service_fn(move |_| async move {
        let frames = stream::iter(0..chunks).then(|_| async {
            tokio::task::yield_now().await;
            Ok::<_, !>(Frame::data(Bytes::from_static(&[b'x'; 1024])))
        });
        Response::builder().status(StatusCode::CREATED).body(StreamBody::new(frames))
    });
    let mut service = layer(&Guard::new(MemoryStore::new())).layer(handler);
    micros(async |number| {
        let media_type = HeaderValue::from_static(JSON);
        let request = request(Some(&number.to_string()), media_type, Full::<Bytes>::default());
        assert_eq!(send(&mut service, request).await, chunks * 1024);
    })
    .await
}

/// `0..count` in an order that is far from sorted.
fn shuffled(count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| index * 7919 % count)
}

fn joined(items: impl Iterator<Item = String>, separator: &str) -> String {
    items.collect::<Vec<_>>().join(separator)
}

fn records(count: usize) -> String {
    let record = |n| {
        format!(
            r#"{{"sku":"item-{n}","quantity":3,"price":19.99,"gift":false,"note":"caf\u00e9"}}"#
        )
    };
    format!("[{}]", joined((0..count).map(record), ","))
}

fn members(count: usize) -> String {
    format!("{{{}}}", joined(shuffled(count).map(|n| format!(r#""member_{n}":{n}"#)), ","))
}

fn nested(levels: usize, payload: usize) -> String {
    format!(r#"{}"{}"{}"#, r#"{"z":1,"a":"#.repeat(levels), "x".repeat(payload), "}".repeat(levels))
}

fn form(count: usize) -> String {
    joined(shuffled(count).map(|n| format!("field%5B{n}%5D=some+value")), "&")
}

fn multipart(count: usize, size: usize) -> String {
    let (boundary, content) = ("------7MA4YWxkTrZu0gW", "x".repeat(size));
    let mut body = String::new();
    for n in shuffled(count) {
        let disposition = format!(r#"Content-Disposition: form-data; name="part{n}""#);
        write!(body, "{boundary}\r\n{disposition}\r\n\r\n{content}\r\n").unwrap();
    }
    body + boundary + "--\r\n"
}
