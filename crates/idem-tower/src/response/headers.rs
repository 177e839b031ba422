//! Which response headers belong to the result, and which to one exchange.

use http::{HeaderMap, HeaderName, HeaderValue, header::CONNECTION};

/// The headers to store: all but `omitted` and those that belong to one exchange.
pub(super) fn storable<'a>(
    headers: &'a HeaderMap,
    omitted: &'a [HeaderName],
) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
    let connection = headers.get_all(CONNECTION);
    headers.iter().filter(move |(name, _)| {
        let mut hop_by_hop =
            connection.iter().flat_map(|list| list.as_bytes().split(|b| *b == b','));
        !belongs_to_one_exchange(name.as_str())
            && !omitted.contains(name)
            && !hop_by_hop.any(|listed| listed.trim_ascii().eq_ignore_ascii_case(name.as_ref()))
    })
}

fn belongs_to_one_exchange(name: &str) -> bool {
    matches!(
        name,
        "date" | "set-cookie" | "set-cookie2"
        // Hop by hop. `Trailer` stays, because hyper sends only the trailers that it announces.
        | "connection" | "keep-alive" | "proxy-authenticate" | "proxy-authentication-info"
        | "proxy-authorization" | "proxy-connection" | "te" | "transfer-encoding" | "upgrade"
        // Request ids.
        | "correlation-id" | "request-id" | "traceparent" | "traceresponse" | "tracestate"
        | "x-amzn-requestid" | "x-amzn-trace-id" | "x-correlation-id" | "x-request-id" | "x-trace-id"
        // Our own, from a service that the handler forwarded to.
        | "idempotent-recorded" | "idempotent-replayed"
    )
}
