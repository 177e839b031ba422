//! Why a command did not finish, and its exit code.

use std::{io, process::ExitCode};

use idem_core::{Error, ErrorCode, store::StoreError};

use crate::text::tell;

pub(crate) enum Stop {
    Failed(String),
    Usage(String),
    NotFound(String),
    Refused(String),
    NotConfirmed,
    /// Whoever reads the output has had enough, as `head` does.
    OutputClosed,
}

impl Stop {
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    pub(crate) fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::OutputClosed => return ExitCode::SUCCESS,
            Self::Failed(message) => (1, message),
            Self::Usage(message) => (2, message),
            Self::NotFound(message) => (3, message),
            Self::Refused(message) => (4, message),
            Self::NotConfirmed => {
                (5, "not confirmed, so nothing changed (--yes skips the question)".into())
            }
        };
        tell(&format!("error: {message}"));
        ExitCode::from(code)
    }
}

/// An error and its causes, on one line.
pub(crate) fn explain(error: &dyn std::error::Error) -> String {
    let mut causes: Vec<_> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    // Some errors end with the text of their source.
    causes.dedup_by(|source, error| error.ends_with(source.as_str()));
    causes.join(": ")
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.code() {
            ErrorCode::KeyConflict | ErrorCode::RecordChanged => Self::Refused(explain(&error)),
            ErrorCode::KeyInvalid | ErrorCode::ScopeMissing => Self::Usage(explain(&error)),
            ErrorCode::SecretMismatch => Self::usage(
                "the namespace was written with a different secret (having none counts as one): \
                 set IDEM_SECRET or IDEM_SECRET_HEX to the service's",
            ),
            _ => Self::Failed(explain(&error)),
        }
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Failed(explain(&error)),
        }
    }
}
