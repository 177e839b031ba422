//! The crate table: what each crate may use.

const TABLE: [(&str, Role); 13] = [
    ("idem-core", Role::Core),
    ("idem-amqp", Role::Adapter),
    ("idem-otel", Role::Adapter),
    ("idem-redis", Role::Adapter),
    ("idem-sql", Role::Adapter),
    ("idem-tower", Role::Adapter),
    ("idem-testkit", Role::Testkit),
    ("idem-cli", Role::Application),
    ("idem-payments", Role::Application),
    ("idem-docs", Role::Tool),
    ("idem-harness", Role::Tool),
    ("idem-sim", Role::Tool),
    ("xtask", Role::Tool),
];

/// Each name stands for its family too: `http-body`, `sqlx-core`, `opentelemetry_sdk`.
const FOREIGN_TO_CORE: [&str; 6] = ["http", "lapin", "opentelemetry", "redis", "sqlx", "tower"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Uses no other idem crate, and no library of a transport or a store.
    Core,
    /// Of idem's crates, uses only the core.
    Adapter,
    /// Like an adapter, and libraries use it only in their tests.
    Testkit,
    /// Uses anything.
    Application,
    /// Uses anything and is never published. Libraries use it only in their tests.
    Tool,
}

impl Role {
    pub(super) fn of(name: &str) -> Option<Self> {
        TABLE.iter().find(|&&(listed, _)| listed == name).map(|&(_, role)| role)
    }

    /// The rule, if any, that forbids a crate in this role to be built with `used`.
    pub(super) fn objection_to(self, used: &str) -> Option<&'static str> {
        match (self, Self::of(used)) {
            (Self::Application | Self::Tool, _) | (_, Some(Self::Core)) => None,
            (_, Some(Self::Testkit | Self::Tool)) => Some("it may only be a dev-dependency"),
            (Self::Core, Some(_)) => Some("the core uses no other idem crate"),
            (_, Some(_)) => Some("of idem's crates, a library uses only the core"),
            (Self::Core, None) if is_foreign_to_core(used) => {
                Some("the core knows no transport, store or telemetry library")
            }
            (_, None) => None,
        }
    }

    /// The rule, if any, that forbids a crate in this role to have `used` as a dev-dependency.
    pub(super) fn objection_in_tests_to(self, used: &str) -> Option<&'static str> {
        match Self::of(used) {
            Some(Self::Testkit | Self::Tool) => None,
            _ => self.objection_to(used),
        }
    }
}

fn is_foreign_to_core(name: &str) -> bool {
    name.split(['-', '_']).next().is_some_and(|family| FOREIGN_TO_CORE.contains(&family))
}
