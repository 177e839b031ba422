//! Why a consumer cannot start.

/// Why a consumer cannot start. No message holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is out of its range.
    #[error("{0}")]
    Invalid(&'static str),

    /// The URL is malformed, or the broker is out of reach or refused the login.
    #[error("cannot connect to the broker")]
    Connect(#[source] lapin::Error),

    /// The queue does not exist, or this user may not read it.
    #[error("cannot consume from queue {queue:?}")]
    Consume {
        /// Its name.
        queue: String,
        /// The broker's answer.
        source: lapin::Error,
    },

    /// A delay or dead-letter queue exists with other arguments, or this user may not create it.
    #[error("cannot declare queue {queue:?}")]
    Declare {
        /// Its name.
        queue: String,
        /// The broker's answer.
        source: lapin::Error,
    },

    /// The broker took the connection, and then did not answer.
    #[error("the broker did not answer in time")]
    TimedOut,
}
