//! The one place where Redis's errors become a [`StoreErrorKind`].

use std::{error::Error, io, sync::Arc};

use idem_core::{
    BoxError,
    store::{
        StoreError,
        StoreErrorKind::{self, Corrupt, Full, Interrupted, Misconfigured, TimedOut, Unavailable},
    },
};
use redis::{ErrorKind, RedisError, ServerError};

/// A [`StoreError`] that all the calls of a batch can share.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) kind: StoreErrorKind,
    cause: Arc<dyn Error + Send + Sync>,
}

#[derive(Debug, thiserror::Error)]
#[error("{what}")]
struct Context {
    what: String,
    source: Arc<dyn Error + Send + Sync>,
}

impl Fault {
    pub(crate) fn new(kind: StoreErrorKind, cause: impl Into<BoxError>) -> Self {
        Self { kind, cause: cause.into().into() }
    }

    pub(crate) fn misconfigured(cause: impl Into<BoxError>) -> Self {
        Self::new(Misconfigured, cause)
    }

    pub(crate) fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self::new(Unavailable, cause)
    }

    /// A reply that the command never gives. It is not quoted, since it may hold a record.
    pub(crate) fn unexpected(command: &str) -> Self {
        Self::new(Interrupted, format!("Redis gave an unexpected reply to {command}"))
    }

    /// An error reply to one command.
    pub(crate) fn refusal(error: &ServerError) -> Self {
        Self::reply(error.code(), error.details())
    }

    /// A failure to get replies to commands that may have been sent.
    pub(crate) fn in_transit(error: RedisError) -> Self {
        match error.code() {
            // A manager that has reconnected unseen passes on the answer to its login.
            Some(code) => Self::reply(code, error.detail()).in_doubt(),
            None => Self::new(if error.is_timeout() { TimedOut } else { Interrupted }, error),
        }
    }

    /// A failure to connect, log in or look at a server, before any write was sent.
    pub(crate) fn connecting(error: RedisError) -> Self {
        if let Some(code) = error.code() {
            let fault = Self::reply(code, error.detail());
            let kind = if fault.kind == Unavailable { Unavailable } else { Misconfigured };
            return Self { kind, ..fault };
        }
        // rustls reports a certificate that it does not trust as invalid data.
        let is_untrusted = error
            .source()
            .and_then(|source| source.downcast_ref::<Arc<dyn Error + Send + Sync>>())
            .and_then(|source| source.downcast_ref::<io::Error>())
            .is_some_and(|error| error.kind() == io::ErrorKind::InvalidData);
        let may_pass = error.kind() == ErrorKind::Io && !is_untrusted;
        Self::new(if may_pass { Unavailable } else { Misconfigured }, error)
    }

    fn reply(code: &str, detail: Option<&str>) -> Self {
        let detail = detail.unwrap_or_default();
        let kind = match code {
            "WRONGTYPE" => Corrupt,
            // A script that fails part-way keeps what it wrote.
            _ if detail.contains("user_script") => Interrupted,
            "OOM" => Full,
            "NOAUTH" | "NOPERM" | "WRONGPASS" | "DENIED" | "CROSSSLOT" => Misconfigured,
            "ASK" | "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MISCONF" | "MOVED"
            | "NOREPLICAS" | "READONLY" | "TRYAGAIN" => Unavailable,
            "ERR" if detail.starts_with("max number of clients") => Unavailable,
            "ERR" if detail.starts_with("unknown command") => Misconfigured,
            _ => Interrupted,
        };
        // An unknown command comes back with its arguments: a password, or a record.
        let detail = detail.split(", with args").next().unwrap_or_default();
        Self::new(kind, format!("Redis answered {code} {detail}"))
    }

    /// The same cause, for a call that may have applied in spite of it.
    pub(crate) fn in_doubt(self) -> Self {
        Self { kind: Interrupted, ..self }
    }

    /// Says what was being done, and keeps the cause.
    pub(crate) fn context(self, what: impl Into<String>) -> Self {
        Self::new(self.kind, Context { what: what.into(), source: self.cause })
    }

    pub(crate) fn cause(&self) -> &(dyn Error + 'static) {
        &*self.cause
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        Self::new(fault.kind, fault.cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_that_a_server_quotes_reach_no_error() {
        let reply = b"-ERR unknown command 'AUTH', with args beginning with: 'hunter2' \r\n";
        let error = redis::parse_redis_value(reply).unwrap().extract_error().unwrap_err();
        for fault in [Fault::connecting(error.clone()), Fault::in_transit(error)] {
            assert_eq!(fault.cause().to_string(), "Redis answered ERR unknown command 'AUTH'");
        }
    }
}
