//! One schedule: traffic under faults, and then a quiet in which every key must settle.

use std::{sync::Arc, time::Duration};

use idem_core::{Error, RecordId};

use crate::{
    Rule, Run,
    database::Database,
    node::{Deployment, Node},
    payment::{AMOUNTS, IDENTITIES, Identity, Payment},
    world::World,
};

/// Longer than any pause, delay, lease or work, by the slowest clock.
const QUIET: Duration = Duration::from_mins(20);

/// A retention that no schedule outlasts, by the fastest clock.
const LONG_RETENTION: Duration = Duration::from_hours(24);

/// How often a caller may have to ask once the faults have stopped. Even then, the work itself
/// says one time in four that it did not happen.
const MAX_TRIES: usize = 40;

struct Schedule {
    world: Arc<World>,
    deployment: Deployment,
    identities: Vec<Identity>,
    /// Every node that ever started. A new one takes the place of each that crashed.
    nodes: Vec<Arc<Node>>,
    size: usize,
}

pub(crate) fn run(seed: u64, is_traced: bool) -> Run {
    let mut schedule = Schedule::new(World::new(seed, is_traced));
    schedule.send_traffic();
    schedule.world.stop_faults();
    schedule.settle();
    schedule.finish()
}

impl Schedule {
    fn new(world: Arc<World>) -> Self {
        let short = Duration::from_millis(world.pick(&[500, 2000, 8000]));
        let retention = world.pick(&[short, LONG_RETENTION]);
        world.audit.lock().retention = retention;
        let has_secret = world.one_in(4);
        let others = (0..world.below(3)).map(|_| world.pick(&IDENTITIES[1..]));
        Self {
            identities: others.chain([IDENTITIES[0]]).collect(),
            deployment: Deployment { database: Database::new(&world), retention, has_secret },
            nodes: Vec::new(),
            size: 2 + world.below(3),
            world,
        }
    }

    fn send_traffic(&mut self) {
        let world = self.world.clone();
        for _ in 0..6 + world.below(18) {
            let amount = AMOUNTS[usize::from(world.one_in(8))];
            let payment = Payment { identity: world.pick(&self.identities), amount };
            let node = self.any_node();
            match world.below(8) {
                0 => node.spawn(async |node| node.sweep().await),
                1 => node.spawn(async |node| node.resolve_by_hand().await),
                2 | 3 => node.spawn(async move |node| {
                    let guard = node.guard.clone();
                    guard.detach(async move { _ = node.pay(payment).await }).await;
                }),
                _ => node.spawn(async move |node| _ = node.pay(payment).await),
            }
            world.run_for(world.span());
        }
        world.run_for(world.long_span());
    }

    fn settle(&mut self) {
        let world = self.world.clone();
        world.run_for(QUIET);
        // With a short retention, a delayed copy of any claim can find its key absent again.
        if self.deployment.retention == LONG_RETENTION {
            for record in self.record_ids().filter_map(|id| self.database().unresolved(&id)) {
                let verdict = world.audit.lock().left_open(&record);
                world.report(verdict);
            }
        }

        // A sweep must be enough, and so must retries.
        let node = self.start_node(true);
        if world.one_in(2) {
            node.spawn(async |node| node.sweep().await);
            self.expect_no_open_record();
        }
        for identity in self.identities.clone() {
            node.spawn(async move |node| retry(&node, identity).await);
        }
        self.expect_no_open_record();
    }

    fn expect_no_open_record(&self) {
        self.world.run_for(QUIET);
        let open = self.record_ids().find_map(|id| self.database().unresolved(&id));
        self.world.report(Rule::Settles.require(open.is_none(), format_args!("{open:?} is open")));
    }

    /// Tasks and guards point at each other, so this also frees the schedule's memory.
    fn finish(self) -> Run {
        for node in &self.nodes {
            let (in_flight, tasks) = (node.guard.in_flight(), self.world.crash(&node.clock.host));
            self.world.report(Rule::Settles.require(
                in_flight + tasks == 0,
                format_args!("{} has {tasks} tasks and {in_flight} in flight", node.name()),
            ));
        }
        self.world.executor.abort(|_| true);
        self.world.take_run()
    }

    fn any_node(&mut self) -> Arc<Node> {
        let index = self.world.below(self.size);
        let alive = self.nodes.iter().filter(|node| !node.clock.host.has_crashed()).nth(index);
        alive.cloned().unwrap_or_else(|| self.start_node(self.world.one_in(2)))
    }

    fn start_node(&mut self, is_sound: bool) -> Arc<Node> {
        let node = self.deployment.start_node(format!("node {}", self.nodes.len()), is_sound);
        self.nodes.push(node.clone());
        node
    }

    fn database(&self) -> &Database {
        &self.deployment.database
    }

    fn record_ids(&self) -> impl Iterator<Item = RecordId> {
        self.identities.iter().map(|&Identity { operation, scope, key }| {
            let operation = self.nodes[0].guard.operation(operation);
            operation.record_id(scope, key).expect("the identities are valid")
        })
    }
}

/// Calls until there is an outcome, with whichever amount the key is bound to.
async fn retry(node: &Node, identity: Identity) {
    let mut payment = Payment { identity, amount: AMOUNTS[0] };
    for _ in 0..MAX_TRIES {
        match node.pay(payment).await {
            Ok(_) => return,
            Err(Error::Mismatch { .. }) => payment.amount = AMOUNTS[1],
            Err(_) => node.world().executor.sleep(Duration::from_secs(10)).await,
        }
    }
    node.world().report(Err(Rule::Settles.broken(format_args!("{payment} gets no outcome"))));
}
