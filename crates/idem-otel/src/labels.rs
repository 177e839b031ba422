//! Labels, each with a bounded set of values.

use std::sync::{Arc, OnceLock};

use idem_core::{observe::StoreCall, store::StoreErrorKind};
use opentelemetry::KeyValue;

const OPERATION: &str = "idem.operation";

const MAX_OPERATIONS: usize = 64;

/// The labels of the first operations that are seen. Any later ones share one, so that names
/// which are made from input cannot swamp a metrics system.
#[derive(Debug)]
pub(crate) struct Operations([OnceLock<(Box<str>, KeyValue)>; MAX_OPERATIONS]);

impl Operations {
    pub(crate) fn new() -> Self {
        Self([const { OnceLock::new() }; MAX_OPERATIONS])
    }

    /// The label of the operation `name`. `on_new` sees each label once, when it is made.
    pub(crate) fn label(&self, name: &str, on_new: impl Fn(&KeyValue)) -> KeyValue {
        let make = || {
            let label = KeyValue::new(OPERATION, Arc::<str>::from(name));
            on_new(&label);
            (name.into(), label)
        };
        let mut labels = self.0.iter().map(|slot| slot.get_or_init(make));
        match labels.find(|(known, _)| **known == *name) {
            Some((_, label)) => label.clone(),
            None => KeyValue::new(OPERATION, "_OTHER"),
        }
    }
}

pub(crate) fn store_operation(call: StoreCall) -> KeyValue {
    let name = match call {
        StoreCall::Get | StoreCall::Unresolved => "get",
        StoreCall::Insert | StoreCall::Replace => "set",
        StoreCall::Delete => "delete",
        StoreCall::Purge => "cleanup",
    };
    KeyValue::new("operation", name)
}

pub(crate) fn error_type(kind: StoreErrorKind) -> KeyValue {
    let name = match kind {
        StoreErrorKind::Interrupted => "interrupted",
        StoreErrorKind::TimedOut => "timed_out",
        StoreErrorKind::Unavailable => "unavailable",
        StoreErrorKind::Full => "full",
        StoreErrorKind::TooLarge => "too_large",
        StoreErrorKind::Misconfigured => "misconfigured",
        StoreErrorKind::Corrupt => "corrupt",
        _ => "_OTHER",
    };
    KeyValue::new("error.type", name)
}
