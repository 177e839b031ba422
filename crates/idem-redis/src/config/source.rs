//! Where connections come from.

use std::fmt;

use super::{options::Options, url::Url};
use crate::{
    fault::Fault,
    transport::{Target, Topology},
};

/// Where connections come from. Anything below converts into one.
///
/// | URL | reaches |
/// |---|---|
/// | `redis://[USER:PASSWORD@]HOST[:PORT][/DB]` | one primary |
/// | `redis+sentinel://[USER:PASSWORD@]HOST[:PORT],…/NAME[/DB]` | the primary that these Sentinels call `NAME` |
/// | `redis+cluster://[USER:PASSWORD@]HOST[:PORT],…` | the cluster of these nodes |
///
/// `rediss` in place of `redis` adds TLS, and `valkey` and `valkeys` mean the same two. The query
/// takes `durability`, `wait`, `environment`, `purpose`, `timeout`, `tls_ca`, `tls_cert` and
/// `tls_key`, as on the [builder](crate::RedisBuilder), and `sentinel_username` and
/// `sentinel_password` for the Sentinels' own login.
///
/// | value | how it is used |
/// |---|---|
/// | `redis::Client` | like a URL; it can also name a Unix socket |
/// | `deadpool_redis::Pool` | one connection is taken out of the pool for good, and another when that one fails |
/// | `redis::aio::ConnectionManager` | shared with your own commands |
///
/// A manager cannot [wait](crate::Durability::Wait) for replicas, which would stall your commands.
/// It also stays on a primary that has become a replica until that closes the connection, and
/// calls fail meanwhile. Prefer a URL if the server can fail over.
#[derive(Clone)]
pub struct Source(Repr);

#[derive(Clone)]
enum Repr {
    Url(String),
    Target(Box<Target>),
}

impl Source {
    /// What to connect to, and the options once the URL's have joined the builder's.
    pub(super) fn resolve(self, options: Options) -> Result<(Topology, Options), Fault> {
        match self.0 {
            Repr::Url(url) => {
                let (url, in_url) = Url::parse(&url)?;
                let options = options.merge(in_url)?;
                Ok((url.topology(&options.tls)?, options))
            }
            Repr::Target(target) => {
                options.tls.check_unused()?;
                Ok((Topology::Single(*target), options))
            }
        }
    }
}

impl From<String> for Source {
    fn from(url: String) -> Self {
        Self(Repr::Url(url))
    }
}

impl From<&String> for Source {
    fn from(url: &String) -> Self {
        url.clone().into()
    }
}

impl From<&str> for Source {
    fn from(url: &str) -> Self {
        url.to_owned().into()
    }
}

impl From<redis::Client> for Source {
    fn from(client: redis::Client) -> Self {
        Self(Repr::Target(Target::Client(client).into()))
    }
}

#[cfg(feature = "connection-manager")]
impl From<redis::aio::ConnectionManager> for Source {
    fn from(manager: redis::aio::ConnectionManager) -> Self {
        Self(Repr::Target(Target::Manager(manager).into()))
    }
}

#[cfg(feature = "deadpool")]
impl From<deadpool_redis::Pool> for Source {
    fn from(pool: deadpool_redis::Pool) -> Self {
        Self(Repr::Target(Target::Pool(pool).into()))
    }
}

// A URL may hold passwords.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Source(..)")
    }
}
