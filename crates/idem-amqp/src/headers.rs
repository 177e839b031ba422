//! The headers on a republished message. Messages in users' queues carry them, so they are fixed.

use lapin::types::AMQPValue;

/// The queue that the message was taken from.
pub(crate) const QUEUE: &str = "x-idem-queue";
/// Where its publisher sent it.
pub(crate) const EXCHANGE: &str = "x-idem-exchange";
pub(crate) const ROUTING_KEY: &str = "x-idem-routing-key";

/// How often it was delayed, and how often that was for an unknown outcome.
pub(crate) const REDELIVERIES: &str = "x-idem-redeliveries";
pub(crate) const UNKNOWNS: &str = "x-idem-unknowns";

pub(crate) const REASON: &str = "x-idem-reason";
pub(crate) const DETAIL: &str = "x-idem-detail";
pub(crate) const RECORD: &str = "x-idem-record";

/// What the broker would act on if it stayed in its place.
pub(crate) const EXPIRATION: &str = "x-idem-expiration";
pub(crate) const USER_ID: &str = "x-idem-user-id";
pub(crate) const CC: &str = "x-idem-cc";
pub(crate) const DEATH: &str = "x-idem-death";

/// The properties as text, where they cannot be sent as they are.
pub(crate) const PROPERTIES: &str = "x-idem-properties";

/// Those that each copy gets afresh.
pub(crate) const WRITTEN: [&str; 8] =
    [QUEUE, EXCHANGE, ROUTING_KEY, REDELIVERIES, UNKNOWNS, REASON, DETAIL, RECORD];

/// Those that pass from copy to copy.
pub(crate) const CARRIED: [&str; 5] = [EXPIRATION, USER_ID, CC, DEATH, PROPERTIES];

/// The bytes of a string or a byte array. Clients differ in which they send.
pub(crate) fn bytes(value: &AMQPValue) -> Option<&[u8]> {
    match value {
        AMQPValue::LongString(text) => Some(text.as_bytes()),
        AMQPValue::ShortString(text) => Some(text.as_str().as_bytes()),
        AMQPValue::ByteArray(bytes) => Some(bytes.as_slice()),
        _ => None,
    }
}

/// An integer of any width. Clients pick the width by the value.
pub(crate) fn integer(value: &AMQPValue) -> Option<i64> {
    match *value {
        AMQPValue::ShortShortInt(number) => Some(number.into()),
        AMQPValue::ShortShortUInt(number) => Some(number.into()),
        AMQPValue::ShortInt(number) => Some(number.into()),
        AMQPValue::ShortUInt(number) => Some(number.into()),
        AMQPValue::LongInt(number) => Some(number.into()),
        AMQPValue::LongUInt(number) => Some(number.into()),
        AMQPValue::LongLongInt(number) => Some(number),
        _ => None,
    }
}

pub(crate) fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}
