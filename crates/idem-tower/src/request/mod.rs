//! What the layer needs from a request: its key, its whole body and its fingerprint.

mod budget;
mod fingerprint;
mod key;
mod media_type;
mod multipart;
mod read;

pub(crate) use self::{budget::Budget, fingerprint::fingerprint, key::key, read::read};
