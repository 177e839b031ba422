//! One process with a real guard in it.

use std::{sync::Arc, time::Duration};

use idem_core::{Guard, Settings, identity::Secret};

use crate::{
    clock::Clock, database::Database, executor::Place, network::Network, reconciler, world::World,
};

/// What all nodes of a schedule agree on. Each picks its other settings as it starts.
pub(crate) struct Deployment {
    pub(crate) database: Arc<Database>,
    pub(crate) retention: Duration,
    pub(crate) has_secret: bool,
}

pub(crate) struct Node {
    pub(crate) guard: Guard,
    pub(crate) clock: Clock,
    pub(crate) database: Arc<Database>,
}

impl Deployment {
    /// A node that is not sound may lack a reconciler, or give up on its leases early.
    pub(crate) fn start_node(&self, name: String, is_sound: bool) -> Arc<Node> {
        let (database, world) = (self.database.clone(), &self.database.clock.world);
        let clock = Clock::new(world, name);
        let millis = |choices: &[u64]| Duration::from_millis(world.pick(choices));
        let settings = Settings::builder()
            .retention(self.retention)
            .lease(millis(&[300, 1000, 3000]))
            .renew_for(millis(if is_sound { &[900_000] } else { &[2000, 900_000] }))
            .wait(millis(&[0, 0, 1500]))
            .store_timeout(millis(&[200, 1000, 5000]))
            .max_in_flight(world.pick(&[2, 10_000, 10_000, 10_000]));

        let network = Network { node: clock.clone(), database: database.clone() };
        let mut guard = Guard::builder_on(network, clock.clone())
            .settings(settings.build().expect("the settings are in range"));
        if self.has_secret {
            guard = guard.secret(Secret::new([7; 32]).expect("the secret is long enough"));
        }
        if is_sound || world.one_in(2) {
            for operation in ["charge", "refund"] {
                let world = world.clone();
                let ask = move |record| reconciler::ask(world.clone(), record);
                guard = guard.reconciler(operation, ask);
            }
        }
        Arc::new(Node { guard: guard.build(), clock, database })
    }
}

impl Node {
    pub(crate) fn world(&self) -> &Arc<World> {
        &self.clock.world
    }

    pub(crate) fn name(&self) -> &str {
        &self.clock.host.name
    }

    /// Starts a task for a caller, who may drop it.
    pub(crate) fn spawn<F>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let place = Place::Foreground(self.clock.host.clone());
        self.world().executor.spawn(place, Box::pin(task(self.clone())));
    }
}
