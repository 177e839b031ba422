//! A message, as its publisher sent it.

use std::{fmt, sync::Arc};

use lapin::{BasicProperties, types::AMQPValue};

use crate::headers;

/// A message as a handler sees it: with no delivery tag, and no way to acknowledge it. Clone it
/// freely.
///
/// After a delay it still shows the exchange and routing key that it was published with. It then
/// has no `user_id` or `expiration`: they have moved to `x-idem-user-id` and `x-idem-expiration`,
/// and the broker vouches for no header.
#[derive(Clone)]
pub struct Message(Arc<Inner>);

struct Inner {
    exchange: String,
    routing_key: String,
    properties: BasicProperties,
    body: Vec<u8>,
    is_copy: bool,
}

impl Message {
    /// A message with these parts, to test a handler with.
    pub fn new(
        exchange: impl Into<String>,
        routing_key: impl Into<String>,
        properties: BasicProperties,
        body: impl Into<Vec<u8>>,
    ) -> Self {
        let (exchange, routing_key, body) = (exchange.into(), routing_key.into(), body.into());
        Self(Arc::new(Inner { exchange, routing_key, properties, body, is_copy: false }))
    }

    /// Restores the route of a copy that has come back to `queue`.
    ///
    /// Copies come through the default exchange. Headers that come any other way were passed on
    /// from another message, or would get around the exchange's permissions.
    pub(crate) fn taken_from(mut self, queue: &str) -> Self {
        if self.exchange().is_empty() && self.header_text(headers::QUEUE) == Some(queue) {
            let route = [headers::EXCHANGE, headers::ROUTING_KEY]
                .map(|name| self.header_text(name).map(str::to_owned));
            if let (Some(inner), [Some(exchange), Some(routing_key)]) =
                (Arc::get_mut(&mut self.0), route)
            {
                (inner.exchange, inner.routing_key, inner.is_copy) = (exchange, routing_key, true);
            }
        }
        self
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The properties, headers included.
    pub fn properties(&self) -> &BasicProperties {
        &self.0.properties
    }

    /// The exchange that it was published to.
    pub fn exchange(&self) -> &str {
        &self.0.exchange
    }

    /// The routing key that it was published with.
    pub fn routing_key(&self) -> &str {
        &self.0.routing_key
    }

    /// The header with exactly this name.
    pub fn header(&self, name: &str) -> Option<&AMQPValue> {
        self.properties().headers().as_ref()?.inner().get(name)
    }

    /// The header with exactly this name, if it is text.
    pub fn header_text(&self, name: &str) -> Option<&str> {
        str::from_utf8(headers::bytes(self.header(name)?)?).ok()
    }

    /// How often it has been delayed. Nothing limits that for work that keeps saying "not
    /// executed": to give up, fail for good.
    pub fn redeliveries(&self) -> u32 {
        self.count(headers::REDELIVERIES)
    }

    /// How many of those delays were for an unknown outcome.
    pub(crate) fn unknowns(&self) -> u32 {
        self.count(headers::UNKNOWNS)
    }

    /// Whether a consumer of this queue republished it.
    pub(crate) fn is_copy(&self) -> bool {
        self.0.is_copy
    }

    fn count(&self, name: &str) -> u32 {
        let count = self.header(name).filter(|_| self.is_copy()).and_then(headers::integer);
        count.and_then(|count| count.try_into().ok()).unwrap_or(0)
    }
}

// Bodies and headers hold users' data and keys.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("exchange", &self.exchange())
            .field("len", &self.body().len())
            .field("redeliveries", &self.redeliveries())
            .finish_non_exhaustive()
    }
}
