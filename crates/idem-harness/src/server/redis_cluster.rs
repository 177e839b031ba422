use std::ops::RangeInclusive;

use anyhow::{Context, Result};

use crate::{Port, Redis, wait_for};

const SLOTS: usize = 16_384;
const PRIMARIES: usize = 3;

/// A throwaway Redis Cluster. Its first three nodes start as primaries, with a third of the slots each.
#[derive(Debug)]
pub struct RedisCluster {
    nodes: Vec<Redis>,
    buses: Vec<Port>,
}

impl RedisCluster {
    /// Starts three primaries, with no replicas.
    pub fn start() -> Result<Self> {
        let mut cluster = Self { nodes: Vec::new(), buses: Vec::new() };
        for index in 0..PRIMARIES {
            let [first, end] = [index, index + 1].map(|third| third * SLOTS / PRIMARIES);
            let node = cluster.add_node()?;
            node.cli(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()])?;
            node.cli(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &(end - 1).to_string()])?;
        }
        cluster.join()?;
        Ok(cluster)
    }

    /// Gives each primary a replica. That of node `n` is node `n + 3`.
    pub fn add_replicas(&mut self) -> Result<()> {
        for _ in 0..PRIMARIES {
            self.add_node()?;
        }
        self.join()?;
        let (primaries, replicas) = self.nodes.split_at(PRIMARIES);
        for (primary, replica) in primaries.iter().zip(replicas) {
            replica.cli(&["CLUSTER", "REPLICATE", &id(primary)?])?;
        }
        primaries.iter().try_for_each(Redis::wait_for_replica)
    }

    /// A `redis+cluster://` URL that names only the first node.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", self.nodes[0].addr())
    }

    /// The nodes, in the order they were started.
    pub fn nodes(&mut self) -> &mut [Redis] {
        &mut self.nodes
    }

    /// Moves slots from node `from` to node `to`, one key of each at a time. `midway` runs before
    /// each step, while clients are being redirected with `ASK`.
    pub fn move_slots(
        &self,
        slots: RangeInclusive<u16>,
        (from, to): (usize, usize),
        mut midway: impl FnMut(),
    ) -> Result<()> {
        let (source, target) = (&self.nodes[from], &self.nodes[to]);
        let (source_id, target_id, port) = (id(source)?, id(target)?, target.addr().port());
        let for_each_slot = |node: &Redis, command: &str, rest: &str| {
            node.script(slots.clone().map(|slot| format!("CLUSTER {command} {slot} {rest}")))
        };
        for_each_slot(target, "SETSLOT", &format!("IMPORTING {source_id}"))?;
        for_each_slot(source, "SETSLOT", &format!("MIGRATING {target_id}"))?;
        loop {
            midway();
            let keys = for_each_slot(source, "GETKEYSINSLOT", "1")?;
            if keys.is_empty() {
                break;
            }
            let keys = keys.split_whitespace();
            source.script(keys.map(|key| format!("MIGRATE 127.0.0.1 {port} {key} 0 60000")))?;
        }
        for node in [target, source] {
            for_each_slot(node, "SETSLOT", &format!("NODE {target_id}"))?;
        }
        Ok(())
    }

    fn add_node(&mut self) -> Result<&Redis> {
        let bus = Port::reserve()?;
        let args = ["--cluster-enabled", "yes", "--cluster-port", &bus.to_string()];
        self.nodes.push(Redis::start_with(&args)?);
        self.buses.push(bus);
        self.nodes.last().context("a node was just added")
    }

    /// Introduces every pair, which is much faster than gossip, and waits until all agree.
    fn join(&self) -> Result<()> {
        for (index, (node, bus)) in self.nodes.iter().zip(&self.buses).enumerate() {
            let (port, bus) = (node.addr().port().to_string(), bus.to_string());
            for other in &self.nodes[..index] {
                other.cli(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus])?;
            }
        }
        let ids = self.nodes.iter().map(id).collect::<Result<Vec<_>>>()?;
        self.nodes.iter().try_for_each(|node| {
            wait_for("the cluster to form", || {
                let known = node.cli(&["CLUSTER", "NODES"])?;
                let is_up = node.cli(&["CLUSTER", "INFO"])?.contains("cluster_state:ok");
                Ok((is_up && ids.iter().all(|id| known.contains(id))).then_some(()))
            })
        })
    }
}

fn id(node: &Redis) -> Result<String> {
    node.cli(&["CLUSTER", "MYID"])
}
