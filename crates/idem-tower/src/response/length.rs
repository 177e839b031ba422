//! What a response's head promises of its body.

use http::{StatusCode, header::CONTENT_LENGTH, response::Parts};
use idem_core::BoxError;

/// How many bytes tell a client that the body is complete, if it does not wait for an end mark.
#[derive(Clone, Copy)]
pub(crate) struct DeclaredLength(Option<usize>);

impl DeclaredLength {
    pub(crate) fn of(head: &Parts) -> Self {
        let header = || head.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        let has_no_body = matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        Self(if has_no_body { Some(0) } else { header() })
    }

    pub(crate) fn is_reached_at(self, seen: usize) -> bool {
        self.0.is_some_and(|length| seen >= length)
    }

    /// A body that ends early is broken, and must not replay as if it were whole.
    pub(crate) fn check(self, seen: usize) -> Result<(), BoxError> {
        match self.0 {
            Some(length) if seen < length => {
                Err(format!("the body ended at {seen} of {length} bytes").into())
            }
            _ => Ok(()),
        }
    }
}
