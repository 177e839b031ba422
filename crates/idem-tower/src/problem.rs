//! Refusals, as RFC 9457 problem details.

use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, LOCATION, RETRY_AFTER},
};
use idem_core::{Error, ErrorCode, RecordId};
use serde::Serialize;

use crate::StoredResponse;

/// Why the layer answered in the handler's place. All of it is safe to show to the client.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The status to send.
    pub status: StatusCode,
    /// The stable code.
    pub code: ErrorCode,
    /// The cause, in a sentence or two.
    pub detail: String,
    /// The record that it is about, which an operator can look up.
    pub record_id: Option<RecordId>,
    /// When to try again.
    pub retry_after: Option<Duration>,
    /// The status of a first response that was too large to keep.
    pub original_status: Option<StatusCode>,
    /// The `Location` of a first response that was too large to keep.
    pub original_location: Option<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    detail: &'a str,
    code: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    record_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_location: Option<&'a str>,
}

impl Problem {
    /// The response as `application/problem+json`, with `Retry-After` where it applies.
    pub fn to_response(&self) -> Response<Bytes> {
        let document = Document {
            r#type: "about:blank",
            title: self.status.canonical_reason().unwrap_or_default(),
            status: self.status.as_u16(),
            detail: &self.detail,
            code: self.code.as_str(),
            record_id: self.record_id.map(|id| id.to_string()),
            original_status: self.original_status.map(|status| status.as_u16()),
            original_location: self.original_location.as_deref(),
        };
        // Strings and numbers always serialize.
        let mut response = Response::new(serde_json::to_vec(&document).unwrap_or_default().into());
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if let Some(delay) = self.retry_after {
            let seconds = delay.as_secs().saturating_add((delay.subsec_nanos() > 0).into());
            headers.insert(RETRY_AFTER, seconds.into());
        }
        response
    }

    pub(crate) fn new(code: ErrorCode, detail: impl Into<String>) -> Self {
        Self {
            status: status_of(code),
            code,
            detail: detail.into(),
            record_id: None,
            retry_after: None,
            original_status: None,
            original_location: None,
        }
    }

    /// The problem that `code` describes well enough, about the record `id`.
    pub(crate) fn about(code: ErrorCode, id: RecordId) -> Self {
        Self { record_id: Some(id), ..Self::new(code, code.meaning()) }
    }
}

/// Lets a handler that calls a guard of its own refuse as the layer would.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = error.code();
        let mut problem = Self {
            record_id: error.record_id(),
            retry_after: error.retry_after(),
            ..Self::new(code, code.meaning())
        };
        match error {
            Error::KeyInvalid(_) | Error::NoteTooLong { .. } => {
                problem.detail = format!("{} Cause: {error}.", problem.detail);
            }
            Error::ResultNotKept { summary, .. } => {
                if let Ok(first) = StoredResponse::from_payload(summary) {
                    let location = first.headers.get(LOCATION).map(HeaderValue::as_bytes);
                    problem.detail = format!("{} Its status was {}.", problem.detail, first.status);
                    problem.original_status = Some(first.status);
                    problem.original_location =
                        location.map(|url| String::from_utf8_lossy(url).into());
                }
            }
            // The cause is the operator's business, so it goes to the log and not to the client.
            Error::Store(_) | Error::Unreadable { .. } | Error::SecretMismatch { .. } => {
                tracing::warn!(error = &error as &dyn std::error::Error, %code, "refused a request");
            }
            _ => {}
        }
        problem
    }
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Problem {
    fn into_response(self) -> axum::response::Response {
        self.to_response().map(Into::into)
    }
}

fn status_of(code: ErrorCode) -> StatusCode {
    use ErrorCode as Code;
    match code {
        Code::KeyMissing
        | Code::KeyInvalid
        | Code::KeyExpired
        | Code::RequestInvalid
        | Code::BodyIncomplete => StatusCode::BAD_REQUEST,
        Code::ScopeMissing | Code::ReplayDenied => StatusCode::FORBIDDEN,
        Code::KeyConflict | Code::VersionConflict => StatusCode::CONFLICT,
        Code::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::ResponseMismatch => StatusCode::UNPROCESSABLE_ENTITY,
        _ if code.is_retryable() => StatusCode::SERVICE_UNAVAILABLE,
        // Not a 4xx, which would invite a new key and a second charge.
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
