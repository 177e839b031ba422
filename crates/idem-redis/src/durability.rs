//! What keeps records safe, and the check that a server provides it.

use std::num::NonZeroU8;

use crate::fault::Fault;

/// What you rely on to keep records. A record that is lost runs its work again.
///
/// A server is checked against it on every connection, and once a second after that. While it
/// falls short, calls fail and no work starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// The server has an append-only file and evicts nothing. Records survive a restart, as far as
    /// `appendfsync` goes; a failover can lose the latest. In a URL: `durability=aof`.
    ///
    /// This is the default, except behind Sentinel and in a Cluster that has replicas. Those fail
    /// over by themselves, so there you must choose.
    AppendOnlyFile,
    /// The server evicts nothing, and its replicas follow in their own time. A failover can lose
    /// the latest records. In a URL: `durability=replicas`.
    Replicas,
    /// The server evicts nothing, and no call returns until this many replicas have what it wrote
    /// or read. Records survive a failover to one of those. In a URL: `wait=1`.
    Wait(NonZeroU8),
    /// Nothing: a restart, a failover or an eviction can lose any record. It suits tests and
    /// caches. In a URL: `durability=none`.
    None,
}

/// A server's reply to `INFO`.
#[derive(Debug)]
pub(crate) struct Info(pub(crate) String);

impl Info {
    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }

    pub(crate) fn online_replicas(&self) -> usize {
        let is_online = |line: &&str| line.starts_with("slave") && line.contains("state=online");
        self.0.lines().filter(is_online).count()
    }

    /// Checks that this is a primary that can take our commands.
    pub(crate) fn check_role(&self, in_cluster: bool) -> Result<(), Fault> {
        let version = self.field("redis_version").unwrap_or("unknown");
        if version.split('.').next().and_then(|major| major.parse::<u32>().ok()) < Some(7) {
            return Err(Fault::misconfigured(format!(
                "its version is {version}, and idem needs Redis 7.0 or later, or Valkey"
            )));
        }
        // Valkey has its own name for the field.
        match self.field("redis_mode").or_else(|| self.field("server_mode")) {
            Some("sentinel") => Err(Fault::misconfigured(
                "it is a Sentinel: use a URL like `redis+sentinel://HOST:PORT/PRIMARY_NAME`",
            )),
            Some("cluster") if !in_cluster => Err(Fault::misconfigured(
                "it is part of a cluster: use a URL like `redis+cluster://HOST:PORT`",
            )),
            _ if self.field("role") == Some("slave") => {
                Err(Fault::unavailable("it is a replica, and records are kept on the primary"))
            }
            _ if self.field("loading") == Some("1") => {
                Err(Fault::unavailable("it is still loading its data"))
            }
            _ => Ok(()),
        }
    }
}

impl Durability {
    /// Checks that a server keeps records as stated.
    pub(crate) fn check(self, info: &Info) -> Result<(), Fault> {
        let policy = info.field("maxmemory_policy").unwrap_or("not reported");
        let mut faults = Vec::new();
        if self != Self::None && policy != "noeviction" {
            faults.push(format!(
                "its maxmemory-policy is {policy}, so it may evict records and work would run \
                 twice: set `maxmemory-policy noeviction`, or accept that with `durability=none`"
            ));
        }
        if self == Self::AppendOnlyFile && info.field("aof_enabled") != Some("1") {
            faults.push(
                "it has no append-only file, so a restart would forget records and work would run \
                 twice: set `appendonly yes`, or state what you rely on with `wait=1`, \
                 `durability=replicas` or `durability=none`"
                    .to_owned(),
            );
        }
        if !faults.is_empty() {
            return Err(Fault::misconfigured(faults.join("; and ")));
        }
        match (self, info.online_replicas()) {
            (Self::Wait(needed), online) if online < needed.get().into() => Err(
                Fault::unavailable(format!("it has {online} replicas online, and `wait={needed}`")),
            ),
            _ => Ok(()),
        }
    }

    /// The refusal of a deployment that fails over by itself, for a user who stated nothing.
    pub(crate) fn unstated() -> Fault {
        Fault::misconfigured(
            "a failover can promote a replica that lacks the latest records, and their work would \
             run twice: add `wait=1` to wait for a replica, or accept that with \
             `durability=replicas` or `durability=aof`",
        )
    }
}

#[cfg(test)]
mod tests {
    use idem_core::store::StoreErrorKind;

    use super::*;

    #[test]
    fn a_server_older_than_7_is_refused_by_its_version() {
        let check = |version| Info(format!("redis_version:{version}\r\n")).check_role(false);
        for version in ["7.0.0", "10.1.0"] {
            check(version).unwrap();
        }
        let fault = check("6.2.14").unwrap_err();
        assert_eq!(fault.kind, StoreErrorKind::Misconfigured);
        assert_eq!(
            fault.cause().to_string(),
            "its version is 6.2.14, and idem needs Redis 7.0 or later, or Valkey"
        );
    }

    #[test]
    fn a_server_that_hides_its_settings_is_not_trusted() {
        let silent = Info("redis_version:7.2.0\r\n".into());
        assert!(Durability::AppendOnlyFile.check(&silent).is_err());
        assert!(Durability::Replicas.check(&silent).is_err());
        Durability::None.check(&silent).unwrap();
    }
}
