//! How a handler says that its response is not the outcome.

use idem_core::Ending;

/// A response extension that keeps the response from being recorded. The client still gets it.
///
/// With axum, return it as a part: `(StatusCode::SERVICE_UNAVAILABLE, Mark::NotExecuted, "busy")`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The request did not take effect and no longer can. The key is freed, and a retry runs.
    NotExecuted,
    /// It may or may not have taken effect. Retries are refused until that is reconciled.
    Unknown,
}

impl From<Mark> for Ending {
    fn from(mark: Mark) -> Self {
        match mark {
            Mark::NotExecuted => Self::NotExecuted,
            Mark::Unknown => Self::Unknown,
        }
    }
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponseParts for Mark {
    type Error = !;

    fn into_response_parts(
        self,
        mut parts: axum::response::ResponseParts,
    ) -> Result<axum::response::ResponseParts, Self::Error> {
        parts.extensions_mut().insert(self);
        Ok(parts)
    }
}
