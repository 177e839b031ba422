//! Which call meets which fault.

use std::collections::{HashMap, VecDeque};

use idem_core::store::StoreErrorKind;

/// A method of [`Store`](idem_core::store::Store) that makes a round trip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// [`Store::insert`](idem_core::store::Store::insert)
    Insert,
    /// [`Store::replace`](idem_core::store::Store::replace)
    Replace,
    /// [`Store::get`](idem_core::store::Store::get)
    Get,
    /// [`Store::delete`](idem_core::store::Store::delete)
    Delete,
    /// [`Store::unresolved`](idem_core::store::Store::unresolved)
    Unresolved,
    /// [`Store::purge`](idem_core::store::Store::purge)
    Purge,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 6] =
        [Self::Insert, Self::Replace, Self::Get, Self::Delete, Self::Unresolved, Self::Purge];
}

/// What happens to one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing: the call goes through. Script it ahead of another fault to hit a later call.
    Pass,
    /// The call is not applied, and fails with this kind.
    Fail(StoreErrorKind),
    /// The call is applied, and fails as [`Interrupted`](StoreErrorKind::Interrupted).
    LoseReply,
    /// The call is not applied and never returns, even after healing.
    Hang,
    /// The call is applied and never returns, even after healing.
    ApplyThenHang,
    /// The call waits for [`heal`](super::FaultyStore::heal), and then goes through.
    Stall,
    /// The call is applied twice and returns the second answer, as when a client re-sends it.
    ApplyTwice,
    /// The call fails as [`Interrupted`](StoreErrorKind::Interrupted). If it is an insert, a
    /// replace or a delete, it is [held](super::FaultyStore::deliver_held) to be applied later.
    HoldBack,
}

/// The faults to come and the calls so far.
#[derive(Debug, Default)]
pub(super) struct Script {
    methods: HashMap<Method, Plan>,
    /// How often the script was healed. A stalled call waits for this to change.
    healings: u64,
}

#[derive(Debug, Default)]
struct Plan {
    /// Faults, each with the number of calls that it has yet to meet, which is never zero.
    queued: VecDeque<(Fault, usize)>,
    standing: Option<Fault>,
    calls: usize,
}

impl Script {
    pub(super) fn queue(&mut self, method: Method, fault: Fault, calls: usize) {
        if calls > 0 {
            self.plan(method).queued.push_back((fault, calls));
        }
    }

    pub(super) fn set_standing(&mut self, method: Method, fault: Fault) {
        self.plan(method).standing = Some(fault);
    }

    pub(super) fn heal(&mut self) {
        for plan in self.methods.values_mut() {
            *plan = Plan { calls: plan.calls, ..Plan::default() };
        }
        self.healings += 1;
    }

    pub(super) fn healings(&self) -> u64 {
        self.healings
    }

    /// Counts a call and picks its fault.
    pub(super) fn begin_call(&mut self, method: Method) -> Fault {
        let plan = self.plan(method);
        plan.calls += 1;
        let Some((fault, calls)) = plan.queued.pop_front() else {
            return plan.standing.unwrap_or(Fault::Pass);
        };
        if calls > 1 {
            plan.queued.push_front((fault, calls - 1));
        }
        fault
    }

    pub(super) fn calls(&self, method: Method) -> usize {
        self.methods.get(&method).map_or(0, |plan| plan.calls)
    }

    pub(super) fn reset_calls(&mut self) {
        self.methods.values_mut().for_each(|plan| plan.calls = 0);
    }

    fn plan(&mut self, method: Method) -> &mut Plan {
        self.methods.entry(method).or_default()
    }
}
