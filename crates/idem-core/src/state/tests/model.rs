//! Random histories of one key, against a model that knows only the rules.

use std::time::Duration;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};

use super::{LEASE, RETENTION, open, request, seeded};
use crate::{
    Payload,
    state::{
        AttemptId, Ending, Fence, Holder, Intent, Next, Open, Phase, Record, Step, Terms, on_call,
        on_changed,
    },
    store::Lifetime,
};

#[derive(Clone, Debug)]
enum Action {
    /// A call with this request, which reconciles an unknown outcome if it may.
    Call {
        request: u8,
        reconciles: bool,
    },
    /// Any holder there has ever been renews its lease, or states an ending.
    Write(Index, Option<Ending>),
    Pass(Duration),
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let endings = vec![
        None,
        Some(Ending::Succeeded(Payload::raw("paid"))),
        Some(Ending::Failed(Payload::raw("declined"))),
        Some(Ending::NotExecuted),
        Some(Ending::Unknown),
    ];
    let action = prop_oneof![
        (select(&[1, 1, 1, 2][..]), any::<bool>())
            .prop_map(|(request, reconciles)| Action::Call { request, reconciles }),
        (any::<Index>(), select(endings)).prop_map(|(who, what)| Action::Write(who, what)),
        select(vec![LEASE / 2, LEASE, RETENTION]).prop_map(Action::Pass),
    ];
    vec(action, 1..60)
}

#[derive(Debug)]
enum Model {
    Free { next_fence: u64 },
    Begun { request: u8, fence: u64, owner: Holder, lessee: Option<Holder> },
    Ended { request: u8, ending: Ending },
}

/// The stored record and the model of it, each moved by its own rules.
struct Key {
    bytes: Option<Vec<u8>>,
    model: Model,
    age: Duration,
    holders: Vec<(Holder, Terms)>,
}

impl Key {
    fn store(&mut self, record: &Record<'_>) {
        (self.bytes, self.age) = (Some(record.encode()), Duration::ZERO);
    }

    fn lease(&mut self, holder: Holder, terms: Terms) {
        self.store(&Record::Open(Open { terms, ..open(holder.phase()) }));
        self.holders.push((holder, terms));
    }

    fn call(&mut self, asked: u8, reconciles: bool) {
        let (bytes, token) = (self.bytes.clone(), self.holders.len() as u128);
        let step = bytes.as_deref().map_or(Step::TakeOver(Fence::FIRST), |bytes| {
            on_call(Record::decode(bytes).unwrap(), self.age, &request(asked))
        });
        match (&mut self.model, step) {
            (&mut Model::Free { next_fence: fence }, step) => {
                assert_eq!(step, Step::TakeOver(Fence(fence)));
                let (fingerprint, attempt) = (request(asked), AttemptId(token));
                let terms = open(Phase::Running).terms;
                let owner = Holder::Owner(attempt);
                self.lease(owner, Terms { fingerprint, attempt, fence: Fence(fence), ..terms });
                self.model = Model::Begun { request: asked, fence, owner, lessee: Some(owner) };
            }
            (Model::Begun { request: bound, .. } | Model::Ended { request: bound, .. }, step)
                if *bound != asked =>
            {
                assert_eq!(step, Step::Mismatch(request(*bound)));
            }
            (Model::Ended { ending, .. }, Step::Replay(finished)) => {
                let kind = if finished.succeeded { Ending::Succeeded } else { Ending::Failed };
                assert_eq!(kind(Payload::raw(finished.payload.to_vec())), *ending);
            }
            (Model::Begun { lessee: Some(_), .. }, step) if self.age < LEASE => {
                assert_eq!(step, Step::InProgress { lease_left: LEASE.saturating_sub(self.age) });
            }
            (Model::Begun { lessee, .. }, Step::Unknown(open)) => {
                if reconciles {
                    *lessee = Some(Holder::Reconciler(token));
                    self.lease(Holder::Reconciler(token), open.terms);
                }
            }
            (model, step) => panic!("{step:?} in {model:?}"),
        }
    }

    fn write(&mut self, (holder, terms): (Holder, Terms), ending: Option<Ending>) {
        let Some(bytes) = &self.bytes else { return };
        let intent = ending.as_ref().map_or(Intent::Renew, |ending| Intent::End(ending.kind()));
        let writes = on_changed(holder, intent, &Record::decode(bytes).unwrap()) == Next::Write;

        let Model::Begun { request, fence, owner, lessee } = self.model else {
            return assert!(!writes, "{holder:?} overwrote {:?}", self.model);
        };
        let knows = ending.as_ref().is_some_and(|ending| *ending != Ending::Unknown);
        assert_eq!(writes, lessee == Some(holder) || (holder == owner && knows));
        if writes {
            let open = Open { terms, ..open(holder.phase()) };
            self.store(&ending.as_ref().map_or(Record::Open(open), |ending| open.end(ending)));
            self.model = match ending {
                None => return,
                Some(Ending::Unknown) => Model::Begun { request, fence, owner, lessee: None },
                Some(Ending::NotExecuted) => Model::Free { next_fence: fence + 1 },
                Some(ending) => Model::Ended { request, ending },
            };
        }
    }

    fn pass(&mut self, time: Duration) {
        self.age += time;
        self.bytes.take_if(|bytes| {
            let lifetime = Record::decode(bytes).unwrap().lifetime(RETENTION);
            matches!(lifetime, Lifetime::Expires(after) if self.age >= after)
        });
        if self.age >= RETENTION && !matches!(self.model, Model::Begun { .. }) {
            self.model = Model::Free { next_fence: 1 };
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_state_machine_agrees_with_the_model(actions in actions()) {
        let model = Model::Free { next_fence: 1 };
        let mut key = Key { bytes: None, model, age: Duration::ZERO, holders: Vec::new() };
        key.call(1, false);
        for action in actions {
            match action {
                Action::Call { request, reconciles } => key.call(request, reconciles),
                Action::Write(who, ending) => key.write(*who.get(&key.holders), ending),
                Action::Pass(time) => key.pass(time),
            }
        }
    }
}
