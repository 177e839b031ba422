//! Responses as bytes. `docs/formats.md` gives the layout, and golden tests pin it.

use std::fmt;

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header::CONTENT_LENGTH};
use idem_core::{Ending, Payload};

use super::headers::storable;
use crate::{Body, IDEMPOTENT_REPLAYED};

const FORMAT: u8 = 1;

/// A response as the layer stores and replays it.
///
/// A reconciler or an operator makes one to settle an unknown outcome:
///
/// ```
/// use http::{StatusCode, header::CONTENT_TYPE};
/// use idem_core::Ending;
/// use idem_tower::StoredResponse;
///
/// let mut found = StoredResponse::new(StatusCode::CREATED, r#"{"id":"pay_1"}"#);
/// found.headers.insert(CONTENT_TYPE, "application/json".parse()?);
/// assert!(matches!(found.to_ending(), Ending::Succeeded(_)));
/// # Ok::<(), idem_core::BoxError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredResponse {
    /// The status.
    pub status: StatusCode,
    /// The headers. Cookies, dates, hop-by-hop headers and request ids are never stored.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
    /// The trailers, which are usually empty.
    pub trailers: HeaderMap,
}

/// A payload that the layer did not write, or that a newer release did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the stored result is not an HTTP response in a format that this release knows")]
#[non_exhaustive]
pub struct NotAResponse;

impl StoredResponse {
    /// A response with no headers.
    pub fn new(status: StatusCode, body: impl Into<Bytes>) -> Self {
        Self { status, headers: HeaderMap::new(), body: body.into(), trailers: HeaderMap::new() }
    }

    /// Reads what the layer stored. Of a response that was not kept, that is its status and `Location`.
    pub fn from_payload(payload: Payload) -> Result<Self, NotAResponse> {
        payload.into_raw().and_then(decode).ok_or(NotAResponse)
    }

    /// The payload that replays as this response.
    pub fn to_payload(&self) -> Payload {
        Payload::raw(self.encode(&[]))
    }

    /// The ending that replays as this response: a success below 400, and otherwise a failure.
    pub fn to_ending(&self) -> Ending {
        end(self.status, self.to_payload())
    }

    pub(super) fn encode(&self, omitted: &[HeaderName]) -> Vec<u8> {
        encode(self.status, &self.headers, &self.body, Some(&self.trailers), omitted)
    }

    pub(crate) fn into_replay<B>(self) -> Response<Body<B>> {
        let trailers = (!self.trailers.is_empty()).then(|| Box::new(self.trailers));
        let mut response = Response::new(Body::buffered(self.body, trailers));
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
            .headers_mut()
            .insert(IDEMPOTENT_REPLAYED, const { HeaderValue::from_static("true") });
        response
    }
}

impl From<Response<Bytes>> for StoredResponse {
    fn from(response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        Self { headers: head.headers, ..Self::new(head.status, body) }
    }
}

impl fmt::Debug for StoredResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredResponse").field("status", &self.status).finish_non_exhaustive()
    }
}

pub(crate) fn end(status: StatusCode, payload: Payload) -> Ending {
    if status.as_u16() < 400 { Ending::Succeeded(payload) } else { Ending::Failed(payload) }
}

pub(super) fn encode(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    trailers: Option<&HeaderMap>,
    omitted: &[HeaderName],
) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(body.len() + 64 * (headers.len() + 1));
    bytes.put_u8(FORMAT);
    bytes.put_u16(status.as_u16());
    for fields in [Some(headers), trailers] {
        for (name, value) in fields.into_iter().flat_map(|fields| storable(fields, omitted)) {
            // A transform may have changed the body, so the length is always the body's own.
            let length = (name == CONTENT_LENGTH).then(|| HeaderValue::from(body.len()));
            put_field(&mut bytes, name, length.as_ref().unwrap_or(value));
        }
        bytes.put_u16(0);
    }
    bytes.extend_from_slice(body);
    bytes
}

fn put_field(bytes: &mut Vec<u8>, name: &HeaderName, value: &HeaderValue) {
    // `http` bounds a name by 64 KiB, and no server sends a value of 4 GiB.
    bytes.put_uint(name.as_str().len() as u64, 2);
    bytes.extend_from_slice(name.as_ref());
    bytes.put_uint(value.len() as u64, 4);
    bytes.extend_from_slice(value.as_bytes());
}

fn decode(mut bytes: Bytes) -> Option<StoredResponse> {
    bytes.try_get_u8().ok().filter(|format| *format == FORMAT)?;
    let status = StatusCode::from_u16(bytes.try_get_u16().ok()?).ok()?;
    let (headers, trailers) = (get_fields(&mut bytes)?, get_fields(&mut bytes)?);
    Some(StoredResponse { status, headers, body: bytes, trailers })
}

fn get_fields(bytes: &mut Bytes) -> Option<HeaderMap> {
    let mut fields = HeaderMap::new();
    loop {
        let name = match usize::from(bytes.try_get_u16().ok()?) {
            0 => return Some(fields),
            len => HeaderName::from_bytes(bytes.get(..len)?).ok()?,
        };
        bytes.advance(name.as_str().len());
        let len =
            usize::try_from(bytes.try_get_u32().ok()?).ok().filter(|len| *len <= bytes.len())?;
        fields.try_append(name, HeaderValue::from_maybe_shared(bytes.split_to(len)).ok()?).ok()?;
    }
}
