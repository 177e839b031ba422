//! Everything that the adapters can ask of a server, as typed atomic steps.
//!
//! A value that can be compared starts with a token: a record's revision, or a lock's owner.

pub(crate) mod catalog;
mod request;

use std::time::Duration;

use redis::Value;

use self::catalog::{
    ACQUIRE_LOCK, COMPARE_AND_DELETE, COMPARE_AND_EXPIRE, COMPARE_AND_SET, Program, READ, SCAN,
    SET_IF_ABSENT,
};
pub(crate) use self::request::{Arg, Request, Verb};
use crate::{
    fault::Fault,
    keys::{Key, Keys},
    transport::{Node, Transport},
};

/// A key's value and the time that it has left, read together.
#[derive(Debug, PartialEq)]
pub(crate) struct Found {
    pub(crate) value: Vec<u8>,
    /// `None` if the key never expires.
    pub(crate) ttl: Option<Duration>,
}

/// The answer of a program that acts only on a condition.
#[derive(Debug, PartialEq)]
pub(crate) enum Status {
    Applied,
    Absent,
    Found(Found),
}

/// A place in one server's keys.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ScanPosition {
    pub(crate) run_id: String,
    /// Zero at the start and at the end.
    pub(crate) cursor: u64,
}

/// The facade over the catalog and the few plain commands.
#[derive(Clone, Copy)]
pub(crate) struct Programs<'a>(pub(crate) &'a Transport);

impl Programs<'_> {
    pub(crate) async fn get(self, key: &Key) -> Result<Option<Vec<u8>>, Fault> {
        optional_bytes("GET", self.send(Verb::Command("GET"), &[key], &[]).await?)
    }

    pub(crate) async fn set(self, key: &Key, value: Arg<'_>, ttl: Duration) -> Result<(), Fault> {
        let args = [value, Arg::Bytes(b"PX"), millis(Some(ttl))];
        match self.send(Verb::Command("SET"), &[key], &args).await? {
            Value::Okay => Ok(()),
            _ => Err(Fault::unexpected("SET")),
        }
    }

    /// Returns whether the key was there.
    pub(crate) async fn delete(self, key: &Key) -> Result<bool, Fault> {
        match self.send(Verb::Command("DEL"), &[key], &[]).await? {
            Value::Int(count @ 0..=1) => Ok(count == 1),
            _ => Err(Fault::unexpected("DEL")),
        }
    }

    /// Sets an absent key, or returns the value that is there. It needs no script.
    pub(crate) async fn set_or_get(
        self,
        key: &Key,
        value: Arg<'_>,
        ttl: Option<Duration>,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let args = [value, Arg::Bytes(b"NX"), Arg::Bytes(b"GET"), Arg::Bytes(b"PX"), millis(ttl)];
        let args = if ttl.is_some() { &args[..] } else { &args[..3] };
        optional_bytes("SET", self.send(Verb::Command("SET"), &[key], args).await?)
    }

    /// Reads from the primary. A full server still answers.
    pub(crate) async fn read(self, key: &Key) -> Result<Option<Found>, Fault> {
        match self.status(&READ, key, &[]).await? {
            Status::Found(found) => Ok(Some(found)),
            Status::Absent => Ok(None),
            Status::Applied => Err(Fault::unexpected(READ.id)),
        }
    }

    /// Sets an absent key, or returns what is there.
    pub(crate) async fn set_if_absent(
        self,
        key: &Key,
        value: Arg<'_>,
        ttl: Option<Duration>,
    ) -> Result<Option<Found>, Fault> {
        match self.status(&SET_IF_ABSENT, key, &[value, millis(ttl)]).await? {
            Status::Applied => Ok(None),
            Status::Found(found) => Ok(Some(found)),
            Status::Absent => Err(Fault::unexpected(SET_IF_ABSENT.id)),
        }
    }

    pub(crate) async fn compare_and_set(
        self,
        key: &Key,
        token: &[u8],
        value: Arg<'_>,
        ttl: Option<Duration>,
    ) -> Result<Status, Fault> {
        self.status(&COMPARE_AND_SET, key, &[Arg::Bytes(token), value, millis(ttl)]).await
    }

    pub(crate) async fn compare_and_delete(self, key: &Key, token: &[u8]) -> Result<Status, Fault> {
        self.status(&COMPARE_AND_DELETE, key, &[Arg::Bytes(token)]).await
    }

    pub(crate) async fn compare_and_expire(
        self,
        key: &Key,
        token: &[u8],
        ttl: Duration,
    ) -> Result<Status, Fault> {
        self.status(&COMPARE_AND_EXPIRE, key, &[Arg::Bytes(token), millis(Some(ttl))]).await
    }

    /// Sets an absent lock, and returns the fencing token that `owner` holds it with. The fence
    /// key outlasts the moment that its token stands for by `memory`.
    pub(crate) async fn acquire_lock(
        self,
        lock_and_fence: [&Key; 2],
        owner: &[u8],
        ttl: Duration,
        memory: Duration,
    ) -> Result<Option<u64>, Fault> {
        let args = [Arg::Bytes(owner), millis(Some(ttl)), millis(Some(memory))];
        match self.send(Verb::Program(&ACQUIRE_LOCK), &lock_and_fence, &args).await? {
            Value::Int(0) => Ok(None),
            Value::BulkString(token) if let Some(token) = decimal(&token) => Ok(Some(token)),
            _ => Err(Fault::unexpected(ACQUIRE_LOCK.id)),
        }
    }

    /// Looks at about `count` of a server's keys, and returns those of `keys` whose value may have
    /// the `mark`: a byte at an offset.
    pub(crate) async fn scan(
        self,
        server: &Node,
        from: &ScanPosition,
        keys: &Keys,
        count: usize,
        mark: (usize, u8),
    ) -> Result<(ScanPosition, Vec<Vec<u8>>), Fault> {
        let pattern = keys.pattern();
        let args = [
            Arg::Bytes(from.run_id.as_bytes()),
            Arg::Number(from.cursor),
            Arg::Bytes(pattern.as_bytes()),
            Arg::Number(count as u64),
            Arg::Number(mark.0 as u64),
            Arg::Bytes(&[mark.1]),
        ];
        let reply = self.0.send(Request::new(Verb::Program(&SCAN), &[], &args)?, Some(server));
        let (run_id, cursor, keys) =
            redis::from_redis_value(reply.await?).map_err(|_| Fault::unexpected(SCAN.id))?;
        Ok((ScanPosition { run_id, cursor }, keys))
    }

    async fn status(
        self,
        program: &'static Program,
        key: &Key,
        args: &[Arg<'_>],
    ) -> Result<Status, Fault> {
        let reply = self.send(Verb::Program(program), &[key], args).await?;
        Status::parse(reply).ok_or_else(|| Fault::unexpected(program.id))
    }

    async fn send(self, verb: Verb, keys: &[&Key], args: &[Arg<'_>]) -> Result<Value, Fault> {
        self.0.send(Request::new(verb, keys, args)?, None).await
    }
}

impl Status {
    fn parse(reply: Value) -> Option<Self> {
        let pair = match reply {
            Value::Int(1) => return Some(Self::Applied),
            Value::Int(0) => return Some(Self::Absent),
            Value::Array(pair) => <[Value; 2]>::try_from(pair).ok()?,
            _ => return None,
        };
        let [Value::BulkString(value), Value::Int(ttl @ -1..)] = pair else { return None };
        Some(Self::Found(Found { value, ttl: ttl.try_into().ok().map(Duration::from_millis) }))
    }
}

/// Whole milliseconds, rounded up so that nothing ends early. Zero stands for "for ever".
fn millis(ttl: Option<Duration>) -> Arg<'static> {
    let round_up = |ttl: Duration| {
        let fraction = ttl.subsec_nanos().div_ceil(1_000_000);
        ttl.as_secs().saturating_mul(1000).saturating_add(fraction.into()).max(1)
    };
    Arg::Number(ttl.map_or(0, round_up))
}

fn optional_bytes(command: &str, reply: Value) -> Result<Option<Vec<u8>>, Fault> {
    match reply {
        Value::Nil => Ok(None),
        Value::BulkString(bytes) => Ok(Some(bytes)),
        _ => Err(Fault::unexpected(command)),
    }
}

fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use idem_core::{
        RecordId,
        store::{Namespace, StoreErrorKind},
    };

    use super::*;
    use crate::keys::{KeySpace, Kind};

    #[test]
    fn a_reply_that_no_program_gives_is_no_status() {
        let bulk = || Value::BulkString(b"value".to_vec());
        for reply in [
            Value::Nil,
            Value::Okay,
            Value::Int(2),
            bulk(),
            Value::Array(vec![bulk()]),
            Value::Array(vec![bulk(), Value::Int(-2)]),
            Value::Array(vec![Value::Nil, Value::Int(5)]),
            Value::Array(vec![bulk(), Value::Int(5), Value::Int(5)]),
        ] {
            assert_eq!(Status::parse(reply.clone()), None, "{reply:?}");
        }
    }

    #[test]
    fn a_call_outside_its_programs_bounds_is_refused() {
        let [application, environment, purpose] = [(); 3].map(|()| Namespace::default());
        let keys = KeySpace { application, environment, purpose }.keys(Kind::Lock);
        let key = &keys.key(&RecordId::from_bytes([0; 32]));
        let refusal = |keys: &[&Key], args: &[Arg<'_>]| {
            Request::new(Verb::Program(&COMPARE_AND_DELETE), keys, args).err().map(|e| e.kind)
        };
        let token = Arg::Bytes(&[0; 8]);
        assert_eq!(refusal(&[key], &[token]), None);
        for refusal in [
            refusal(&[], &[token]),
            refusal(&[key, key], &[token]),
            refusal(&[key], &[]),
            refusal(&[key], &[token, token]),
            refusal(&[key], &[Arg::Bytes(b"")]),
            refusal(&[key], &[Arg::Bytes(&[0; 17])]),
        ] {
            assert_eq!(refusal, Some(StoreErrorKind::Misconfigured));
        }
    }
}
