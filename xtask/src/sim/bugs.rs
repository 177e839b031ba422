//! The bugs that `cargo xtask sim --planted` puts into a copy of the core, one at a time.

pub(super) struct Bug {
    pub(super) name: &'static str,
    /// Under the core's `src`.
    pub(super) file: &'static str,
    /// Text that occurs once in the file.
    pub(super) sound: &'static str,
    pub(super) faulty: &'static str,
}

pub(super) const BUGS: &[Bug] = &[
    Bug {
        name: "the owner check is skipped",
        file: "state/mod.rs",
        sound: "if attempt != open.terms.attempt",
        faulty: "if false",
    },
    Bug {
        name: "a dropped call frees its key",
        file: "lease/mod.rs",
        sound: ".ending(&Ending::Unknown)",
        faulty: ".ending(&Ending::NotExecuted)",
    },
    Bug {
        name: "a lapsed lease counts as free",
        file: "state/mod.rs",
        sound: "None => Step::Unknown(open),",
        faulty:
            "None if open.phase == Phase::Running => Step::TakeOver(Fence(open.terms.fence.0 + 1)),
                 None => Step::Unknown(open),",
    },
    Bug {
        name: "a panic frees the key",
        file: "call/run.rs",
        sound: "Err(panic) => (Ending::Unknown,",
        faulty: "Err(panic) => (Ending::NotExecuted,",
    },
    Bug {
        name: "a late owner overwrites a resolved record",
        file: "state/mod.rs",
        sound: "else { return Next::Refused };",
        faulty: "else { return Next::Write };",
    },
    Bug {
        name: "an owner renews over a reconciler",
        file: "state/mod.rs",
        sound: "Intent::Renew => Next::Refused,",
        faulty: "Intent::Renew => Next::Write,",
    },
    Bug {
        name: "a reconciler writes after losing its lease",
        file: "state/mod.rs",
        sound: "Holder::Reconciler(_) => Next::Refused,",
        faulty: "Holder::Reconciler(_) => Next::Write,",
    },
    Bug {
        name: "a takeover keeps the fence",
        file: "state/mod.rs",
        sound: "Fence(fence.0.saturating_add(1))",
        faulty: "fence",
    },
    Bug {
        name: "the fingerprint is not compared",
        file: "state/mod.rs",
        sound: "if bound != *fingerprint",
        faulty: "if false",
    },
    Bug {
        name: "the scope is left out of the identity",
        file: "guard/operation.rs",
        sound: "&[scope, key]",
        faulty: "&[key]",
    },
    Bug {
        name: "results expire early",
        file: "state/record.rs",
        sound: "Lifetime::Expires(retention)",
        faulty: "Lifetime::Expires(retention / 2)",
    },
    Bug {
        name: "an unanswered claim is not withdrawn",
        file: "call/bid.rs",
        sound: "if self.is_open {",
        faulty: "if false {",
    },
    Bug {
        name: "a failed save is not retried",
        file: "lease/mod.rs",
        sound: "State::Saving(write) => save_in_background(",
        faulty: "State::Saving(_) => {} State::Saving(write) => save_in_background(",
    },
];
