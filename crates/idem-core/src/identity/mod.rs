//! Identities.

mod digest;
mod namespace;
mod record_id;
mod secret;

pub use self::{
    digest::Digester,
    namespace::{InvalidNamespace, Namespace},
    record_id::{InvalidRecordId, RecordId},
    secret::{Secret, SecretTooShort},
};
