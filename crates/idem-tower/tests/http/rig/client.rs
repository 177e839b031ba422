//! Requests, and what comes back.

use std::net::SocketAddr;

use axum::{Router, body::Body, extract::Request, response::Response};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use idem_core::BoxError;
use serde_json::{Value, json};
use tokio::{net::TcpStream, task::JoinHandle};
use tower::ServiceExt;

use super::{Wire, soon};

pub(super) const HOLD: &str = "x-hold";

/// A request that is being put together.
pub(crate) struct Draft(pub(crate) Request);

/// An empty POST to `/` under `key`.
pub(crate) fn post(key: &str) -> Draft {
    Draft::keyless().header("idempotency-key", key)
}

impl Draft {
    pub(crate) fn keyless() -> Self {
        Self(Request::post("/").header("te", "trailers").body(Body::empty()).unwrap())
    }

    pub(crate) fn method(mut self, method: Method) -> Self {
        *self.0.method_mut() = method;
        self
    }

    pub(crate) fn uri(mut self, uri: &str) -> Self {
        *self.0.uri_mut() = uri.parse().unwrap();
        self
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.0.headers_mut().append(name, HeaderValue::from_bytes(value.as_ref()).unwrap());
        self
    }

    pub(crate) fn body(self, body: impl Into<Body>) -> Self {
        Self(self.0.map(|_| body.into()))
    }

    pub(crate) fn typed(self, media_type: &str, body: impl Into<String>) -> Self {
        self.header("content-type", media_type).body(body.into())
    }

    pub(crate) fn json(self, body: impl Into<String>) -> Self {
        self.typed("application/json", body)
    }

    /// Its handler waits for [`Rig::release`](super::Rig::release).
    pub(crate) fn held(self) -> Self {
        self.header(HOLD, "1")
    }
}

/// Sends each request on a new connection, which closes if the response is dropped.
#[derive(Clone)]
pub(crate) enum Client {
    Direct(Router),
    Socket(SocketAddr, Wire),
}

impl Client {
    pub(crate) async fn send(&self, request: Draft) -> Reply {
        self.try_send(request).await.unwrap()
    }

    pub(crate) async fn try_send(&self, request: Draft) -> Result<Reply, BoxError> {
        Reply::read(self.open(request).await?).await
    }

    /// Sends it in the background. Aborting the task disconnects.
    pub(crate) fn spawn(&self, request: Draft) -> JoinHandle<Reply> {
        let client = self.clone();
        tokio::spawn(async move { client.send(request).await })
    }

    /// Returns once the head has arrived.
    pub(crate) async fn open(&self, Draft(mut request): Draft) -> Result<Response, BoxError> {
        let (addr, wire) = match self {
            Self::Direct(app) => return Ok(soon(app.clone().oneshot(request)).await?),
            Self::Socket(addr, wire) => (addr, wire),
        };
        let io = TokioIo::new(self.connect().await);
        let response = if wire.is_http2() {
            *request.uri_mut() = format!("http://{addr}{}", request.uri()).parse()?;
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), io).await?;
            tokio::spawn(connection);
            soon(sender.send_request(request)).await?
        } else {
            let (mut sender, connection) = http1::handshake(io).await?;
            tokio::spawn(connection);
            soon(sender.send_request(request)).await?
        };
        Ok(response.map(Body::new))
    }

    pub(crate) async fn connect(&self) -> TcpStream {
        let Self::Socket(addr, _) = self else { panic!("this wire has no socket") };
        let stream = TcpStream::connect(addr).await.unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }
}

pub(crate) async fn next_chunk(response: &mut Response) -> Bytes {
    soon(response.body_mut().frame()).await.unwrap().unwrap().into_data().unwrap()
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) trailers: HeaderMap,
}

impl Reply {
    /// Reads what is left of `response`.
    pub(crate) async fn read(response: Response) -> Result<Self, BoxError> {
        let (head, body) = response.into_parts();
        let body = soon(body.collect()).await?;
        Ok(Self {
            status: head.status.as_u16(),
            headers: head.headers,
            trailers: body.trailers().cloned().unwrap_or_default(),
            body: body.to_bytes(),
        })
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.header("idempotent-replayed") == Some("true")
    }

    #[track_caller]
    pub(crate) fn assert_fresh(&self, status: u16) {
        assert_eq!((self.status, self.is_replay()), (status, false), "{self:?}");
    }

    #[track_caller]
    pub(crate) fn assert_replays(&self, first: &Self) {
        assert!(self.is_replay(), "{self:?}");
        assert_eq!((self.status, &self.trailers), (first.status, &first.trailers));
        assert!(self.body == first.body, "the bodies differ");
    }

    /// Asserts that it is the problem `IDEMPOTENCY.{code}`, and returns the document.
    #[track_caller]
    pub(crate) fn assert_refused(&self, status: u16, code: &str) -> Value {
        assert_eq!(self.header("content-type"), Some("application/problem+json"), "{self:?}");
        let problem: Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!(
            (self.status, &problem["status"], &problem["code"]),
            (status, &json!(status), &json!(format!("IDEMPOTENCY.{code}"))),
        );
        assert_eq!(self.header("retry-after").is_some(), matches!(status, 409 | 503));
        problem
    }
}
