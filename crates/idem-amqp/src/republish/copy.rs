//! The properties of a republished message.

use std::collections::BTreeMap;

use idem_core::{
    ErrorCode,
    disposition::{Cause, Reason},
};
use lapin::{
    BasicProperties,
    protocol::basic::gen_properties,
    types::{AMQPValue, ShortString},
};

use crate::{
    Message,
    headers::{self, text},
};

const MAX_TEXT_LEN: usize = 1024;

/// For a frame's own fields, and for what the broker adds when a delay ends.
const FRAME_RESERVE: usize = 2048;

type Headers = BTreeMap<ShortString, AMQPValue>;

/// For a delay queue.
pub(super) fn delayed(message: &Message, queue: &str, reason: &Reason) -> BasicProperties {
    let mut headers = kept_headers(message);
    describe(&mut headers, message, queue, reason.cause);
    let is_unknown = reason.cause == Cause::Error(ErrorCode::OutcomeUnknown);
    for (name, count) in [
        (headers::REDELIVERIES, message.redeliveries().saturating_add(1)),
        (headers::UNKNOWNS, message.unknowns().saturating_add(is_unknown.into())),
    ] {
        headers.insert(name.into(), AMQPValue::LongLongInt(count.into()));
    }
    kept_properties(message.properties()).with_headers(headers.into())
}

/// For a dead letter. It has no counts, so one that is moved back starts afresh.
pub(super) fn dead(message: &Message, queue: &str, reason: &Reason) -> BasicProperties {
    let headers = explain(kept_headers(message), message, queue, reason);
    kept_properties(message.properties()).with_headers(headers.into())
}

/// For a dead letter whose own properties do not [fit](fits).
pub(super) fn bare(message: &Message, queue: &str, reason: &Reason) -> BasicProperties {
    let id = message.properties().message_id();
    let described = format!("{id:?} {:?}", message.properties());
    let headers = Headers::from([(headers::PROPERTIES.into(), excerpt(&described))]);
    BasicProperties::default()
        .with_delivery_mode(2)
        .with_headers(explain(headers, message, queue, reason).into())
}

/// Whether the properties can be sent. They must go in one frame, and a broker delivers strings
/// that lapin will not send.
pub(super) fn fits(properties: &BasicProperties, frame_max: usize) -> bool {
    gen_properties(properties)(Vec::new().into())
        .is_ok_and(|encoded| frame_max == 0 || encoded.write.len() + FRAME_RESERVE <= frame_max)
}

fn describe(headers: &mut Headers, message: &Message, queue: &str, cause: Cause) {
    for (name, value) in [
        (headers::QUEUE, queue),
        (headers::EXCHANGE, message.exchange()),
        (headers::ROUTING_KEY, message.routing_key()),
        (headers::REASON, cause.as_str()),
    ] {
        headers.insert(name.into(), excerpt(value));
    }
}

fn explain(mut headers: Headers, message: &Message, queue: &str, reason: &Reason) -> Headers {
    describe(&mut headers, message, queue, reason.cause);
    headers.insert(headers::DETAIL.into(), excerpt(&reason.detail));
    headers.extend(reason.record.map(|id| (headers::RECORD.into(), text(&id.to_string()))));
    headers
}

fn excerpt(whole: &str) -> AMQPValue {
    text(&whole[..whole.floor_char_boundary(MAX_TEXT_LEN)])
}

/// The publisher's headers, and under other names whatever the broker would act on again.
fn kept_headers(message: &Message) -> Headers {
    let properties = message.properties();
    let mut kept = Headers::new();
    for (name, value) in properties.headers().iter().flatten() {
        let name = match name.as_str() {
            // It would route a further copy to each queue that it names.
            "CC" => headers::CC,
            // The broker drops a message that expires into a queue which this header names.
            "x-death" if !message.is_copy() => headers::DEATH,
            "x-death" | "x-delivery-count" => continue,
            name if name.starts_with("x-first-death-") || name.starts_with("x-last-death-") => {
                continue;
            }
            name if headers::WRITTEN.contains(&name) => continue,
            name if headers::CARRIED.contains(&name) && !message.is_copy() => continue,
            name => name,
        };
        kept.insert(name.into(), value.clone());
    }
    // The one would drop a dead letter in time, and the other must name the user who publishes.
    for (name, value) in
        [(headers::EXPIRATION, properties.expiration()), (headers::USER_ID, properties.user_id())]
    {
        kept.extend(value.as_ref().map(|value| (name.into(), text(value.as_str()))));
    }
    kept
}

/// All but `headers`, `expiration` and `user_id`. lapin has no way to take a property out.
fn kept_properties(from: &BasicProperties) -> BasicProperties {
    let mut kept = BasicProperties::default();
    macro_rules! keep {
        ($($get:ident $set:ident,)*) => {
            $(if let Some(value) = from.$get().to_owned() {
                kept = kept.$set(value);
            })*
        };
    }
    keep! {
        content_type with_content_type,
        content_encoding with_content_encoding,
        delivery_mode with_delivery_mode,
        priority with_priority,
        correlation_id with_correlation_id,
        reply_to with_reply_to,
        message_id with_message_id,
        timestamp with_timestamp,
        kind with_type,
        app_id with_app_id,
        cluster_id with_cluster_id,
    }
    kept
}
