//! Which primary the Sentinels name.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use idem_core::store::StoreErrorKind::Misconfigured;

use super::{Address, RECHECK, Servers, directory::Directory};
use crate::fault::Fault;

/// The Sentinels of one primary.
///
/// One that was cut off during a failover still names the old primary, which takes writes until it
/// is told. So all are asked, and the one that knows of the latest failover is believed.
pub(crate) struct Sentinels {
    each: Vec<Directory>,
    name: String,
}

/// A Sentinel's answer.
pub(super) struct Announcement {
    pub(super) primary: Address,
    /// It rises with each failover.
    epoch: u64,
}

impl Sentinels {
    pub(super) fn new(
        servers: &Servers,
        at: Vec<Address>,
        name: String,
        timeout: Duration,
    ) -> Self {
        let one = |address| Directory::new(servers.clone(), vec![address], timeout);
        Self { each: at.into_iter().map(one).collect(), name }
    }

    /// The latest announcement among the Sentinels that answer.
    pub(super) async fn latest(&self) -> Result<Announcement, Fault> {
        let answers = join_all(self.each.iter().map(|sentinel| self.ask(sentinel))).await;
        // A Sentinel that refused us says more than one that is down.
        let rank = |answer: &Result<Announcement, Fault>| match answer {
            Ok(announcement) => (Some(announcement.epoch), false),
            Err(fault) => (None, fault.kind == Misconfigured),
        };
        answers.into_iter().max_by_key(rank).expect("a URL has at least one host")
    }

    /// Returns once another primary has taken the place of `current`, with its address.
    pub(super) async fn successor(&self, current: &Announcement) -> Address {
        loop {
            tokio::time::sleep(RECHECK).await;
            // An operator who points the Sentinels at another server leaves the epoch at zero.
            if let Ok(Announcement { primary, epoch }) = self.latest().await
                && epoch >= current.epoch
                && primary != current.primary
            {
                return primary;
            }
        }
    }

    async fn ask(&self, sentinel: &Directory) -> Result<Announcement, Fault> {
        let question = |what| redis::cmd("SENTINEL").arg(what).arg(&self.name).take();
        // The epoch comes first, so that a failover in between lends none to the old address.
        let epoch = |fields: HashMap<String, String>, _: &Address| {
            let epoch = fields.get("config-epoch").and_then(|epoch| epoch.parse().ok());
            epoch.ok_or_else(|| Fault::misconfigured("it reports no config-epoch"))
        };
        let epoch = sentinel.ask(&question("MASTER"), &[], epoch).await?;
        // That reply has an address too, but it is the old one until a failover is over.
        let address = |(host, port), _: &Address| Ok(Address { host, port });
        let primary = sentinel.ask(&question("GET-MASTER-ADDR-BY-NAME"), &[], address).await?;
        Ok(Announcement { primary, epoch })
    }
}
