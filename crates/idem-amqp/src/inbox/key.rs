//! Where a message's idempotency key is.

use std::{borrow::Cow, fmt, sync::Arc};

use idem_core::{ErrorCode, disposition::Reason};
use lapin::types::AMQPValue;

use crate::{Message, headers};

/// Where to find a message's idempotency key. The default is its `message_id`.
#[derive(Clone, Default)]
pub struct Key(Source);

#[derive(Clone, Default)]
enum Source {
    #[default]
    MessageId,
    Header(Arc<str>),
    Function(Arc<Find>),
}

type Find = dyn Fn(&Message) -> Option<Vec<u8>> + Send + Sync;

impl Key {
    /// The `message_id` property.
    pub fn message_id() -> Self {
        Self(Source::MessageId)
    }

    /// The header called `name`, in any letter case. It may be a string, bytes or an integer,
    /// which counts as its decimal digits.
    pub fn header(name: &str) -> Self {
        Self(Source::Header(name.into()))
    }

    /// What `find` returns. It must be the same for every copy of a message, so it must not read
    /// what a [delay changes](Message), such as `user_id`.
    pub fn from_fn<K: Into<Vec<u8>>>(
        find: impl Fn(&Message) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        Self(Source::Function(Arc::new(move |message| find(message).map(K::into))))
    }

    /// The key of `message`, or the reason to dead-letter it.
    pub fn of<'m>(&self, message: &'m Message) -> Result<Cow<'m, [u8]>, Reason> {
        let key = match &self.0 {
            Source::MessageId => {
                message.properties().message_id().as_ref().map(|id| id.as_str().as_bytes().into())
            }
            Source::Header(name) => header(message, name)?,
            Source::Function(find) => find(message).map(Cow::Owned),
        };
        key.ok_or_else(|| Reason::new(ErrorCode::KeyMissing, format!("there is no key in {self}")))
    }
}

fn header<'m>(message: &'m Message, name: &str) -> Result<Option<Cow<'m, [u8]>>, Reason> {
    let invalid = |fault| Reason::new(ErrorCode::KeyInvalid, format!("header {name} {fault}"));
    let mut key = None;
    for (found, value) in message.properties().headers().iter().flatten() {
        if !found.as_str().eq_ignore_ascii_case(name) || *value == AMQPValue::Void {
            continue;
        }
        let digits = || Some(headers::integer(value)?.to_string().into_bytes().into());
        let value = headers::bytes(value).map(Cow::Borrowed).or_else(digits);
        let value = value.ok_or_else(|| invalid("is not a string, bytes or an integer"))?;
        if *key.get_or_insert_with(|| value.clone()) != value {
            return Err(invalid("has two different values"));
        }
    }
    Ok(key)
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::MessageId => f.write_str("the message_id property"),
            Source::Header(name) => write!(f, "header {name}"),
            Source::Function(_) => f.write_str("what the key function reads"),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}
