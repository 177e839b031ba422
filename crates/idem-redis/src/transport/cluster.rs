//! Which primary of a cluster has which slots.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::RangeInclusive,
    sync::{Arc, Weak},
};

use futures_util::future::try_join_all;
use idem_core::store::StoreErrorKind::{Interrupted, TimedOut, Unavailable};
use parking_lot::RwLock;
use redis::{ServerError, Value, from_redis_value_ref};

use super::{Address, Node, RECHECK, Servers, Target, Terms, directory::Directory};
use crate::{Durability, fault::Fault, keys::Key};

const SLOTS: usize = 16384;

/// Runs of slots and their primaries, in the order of the slots.
type Layout = Vec<(RangeInclusive<usize>, Address)>;

pub(crate) struct Cluster {
    servers: Servers,
    terms: Terms,
    directory: Directory,
    routes: RwLock<Routes>,
}

struct Routes {
    nodes: BTreeMap<Address, Arc<Node>>,
    owners: Vec<Option<Arc<Node>>>,
    /// Every node, replicas too. The seeds may all have left the cluster.
    members: Vec<Address>,
    layout: Layout,
}

impl Cluster {
    pub(super) async fn connect(
        servers: Servers,
        seeds: Vec<Address>,
        terms: Terms,
    ) -> Result<Arc<Self>, Fault> {
        let directory = Directory::new(servers.clone(), seeds, terms.timeout);
        let (layout, members) = ask_layout(&directory, &[]).await?;

        let mut primaries: Vec<_> = layout.iter().map(|(_, primary)| primary).collect();
        primaries.sort();
        primaries.dedup();
        let connect = primaries.into_iter().map(async |address| {
            let target = Target::ClusterNode(servers.clone(), address.clone());
            let (node, info) = Node::connect(target, terms).await?;
            if terms.stated.is_none() && info.field("connected_slaves") != Some("0") {
                return Err(Durability::unstated());
            }
            Ok((address.clone(), Arc::new(node)))
        });
        let nodes = try_join_all(connect).await?.into_iter().collect();

        let routes = Routes { nodes, owners: Vec::new(), members, layout: Vec::new() };
        let cluster = Arc::new(Self { servers, terms, directory, routes: RwLock::new(routes) });
        cluster.adopt(&mut cluster.routes.write(), layout);
        tokio::spawn(keep_fresh(Arc::downgrade(&cluster)));
        Ok(cluster)
    }

    /// The primary that is believed to have `key`.
    pub(super) fn owner(&self, key: Option<&Key>) -> Result<Node, Fault> {
        let slot = key.map_or(0, slot);
        let owner = self.routes.read().owners[slot].as_deref().cloned();
        owner.ok_or_else(|| Fault::unavailable(format!("no primary has slot {slot}")))
    }

    /// The node that a `MOVED` or `ASK` reply from `sender` names. A move is remembered.
    pub(super) fn follow(&self, redirect: &ServerError, sender: &Node) -> Option<Node> {
        let (slot, address) = redirect.details()?.split_once(' ')?;
        let address = Address::parse(address, 6379)?.reported_by(sender.address.as_deref()?);
        let mut routes = self.routes.write();
        let node = self.node(&mut routes, &address);
        if redirect.code() == "MOVED" {
            *routes.owners.get_mut(slot.parse::<usize>().ok()?)? = Some(Arc::clone(&node));
            // The owners no longer follow from it, so the next layout is adopted whatever it is.
            routes.layout.clear();
        }
        Some(Node::clone(&node))
    }

    /// Takes note of a failed call, which may come of a layout that was stale when it was given.
    pub(super) fn suspect(&self, fault: &Fault) {
        if matches!(fault.kind, Interrupted | TimedOut | Unavailable) {
            self.directory.suspect();
        }
    }

    /// Asks for the layout, and returns a digest of it and the primaries.
    pub(super) async fn refresh(&self) -> Result<(u64, Vec<Node>), Fault> {
        let members = self.routes.read().members.clone();
        let (layout, members) = ask_layout(&self.directory, &members).await?;
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&layout);

        let mut routes = self.routes.write();
        routes.members = members;
        if routes.layout != layout {
            self.adopt(&mut routes, layout);
        }
        let has_slots = |address| routes.layout.iter().any(|(_, primary)| primary == address);
        let primaries = routes.nodes.iter().filter(|(address, _)| has_slots(*address));
        Ok((digest, primaries.map(|(_, node)| Node::clone(node)).collect()))
    }

    fn adopt(&self, routes: &mut Routes, layout: Layout) {
        routes.owners = vec![None; SLOTS];
        for (slots, primary) in &layout {
            let node = self.node(routes, primary);
            routes.owners[slots.clone()].fill(Some(node));
        }
        routes.nodes.retain(|address, _| layout.iter().any(|(_, primary)| primary == address));
        routes.layout = layout;
    }

    fn node(&self, routes: &mut Routes, address: &Address) -> Arc<Node> {
        let target = || Target::ClusterNode(self.servers.clone(), address.clone());
        let node = routes.nodes.entry(address.clone());
        Arc::clone(node.or_insert_with(|| Arc::new(Node::lazy(target(), self.terms))))
    }
}

/// A primary that has died sends no redirect, so its successor has to be asked for.
async fn keep_fresh(cluster: Weak<Cluster>) {
    loop {
        tokio::time::sleep(RECHECK).await;
        let Some(cluster) = cluster.upgrade() else { return };
        if let Err(fault) = cluster.refresh().await {
            tracing::warn!(error = fault.cause(), "cannot learn the Redis cluster's layout");
        }
    }
}

/// The layout, and every node that it names.
async fn ask_layout(
    directory: &Directory,
    members: &[Address],
) -> Result<(Layout, Vec<Address>), Fault> {
    let accept = |runs: Vec<Value>, sender: &Address| match parse_slots(&runs, sender) {
        Some((layout, _)) if layout.is_empty() => Err(Fault::unavailable("it knows of no slots")),
        Some(parsed) => Ok(parsed),
        None => Err(Fault::misconfigured("its reply to CLUSTER SLOTS cannot be read")),
    };
    directory.ask(redis::cmd("CLUSTER").arg("SLOTS"), members, accept).await
}

/// Each run is `[first slot, last slot, primary, replica…]`, and each node `[host, port, …]`.
fn parse_slots(runs: &[Value], sender: &Address) -> Option<(Layout, Vec<Address>)> {
    let address = |node: &Value| {
        let [host, port, ..] = node.as_sequence()? else { return None };
        let host = from_redis_value_ref::<Option<String>>(host).ok()?.unwrap_or_default();
        Some(Address { host, port: from_redis_value_ref(port).ok()? }.reported_by(sender))
    };
    let slot = |slot| from_redis_value_ref(slot).ok().filter(|&slot: &usize| slot < SLOTS);
    let (mut layout, mut members) = (Layout::new(), Vec::new());
    for run in runs {
        let [first, last, nodes @ ..] = run.as_sequence()? else { return None };
        let slots = Some(slot(first)?..=slot(last)?).filter(|slots| !slots.is_empty())?;
        layout.push((slots, address(nodes.first()?)?));
        members.extend(nodes.iter().filter_map(address));
    }
    layout.sort_by_key(|(slots, _)| *slots.start());
    members.sort();
    members.dedup();
    Some((layout, members))
}

fn slot(key: &Key) -> usize {
    usize::from(crc16::State::<crc16::XMODEM>::calculate(key.hash_tag())) % SLOTS
}
