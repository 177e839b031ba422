//! What a request means: its method, path, query, media type and body.

use std::borrow::Cow;

use bytes::Bytes;
use http::{Uri, request::Parts};
use idem_core::{Fingerprint, fingerprint::FingerprintBuilder};
use percent_encoding::percent_decode;

use super::{
    media_type::{MediaType, Syntax},
    multipart,
};
use crate::config::Config;

/// Sorting takes about 100 bytes for each field, so a larger form is hashed as it is.
const MAX_FORM_FIELDS: usize = 100_000;

pub(crate) fn fingerprint(config: &Config, parts: &Parts, body: &Bytes) -> Fingerprint {
    let uri = whole_uri(parts);
    let mut builder = FingerprintBuilder::new();
    builder.bytes(parts.method.as_str().as_bytes()).bytes(&path(uri));
    builder.fields(config.fingerprinted_headers.iter().flat_map(|name| {
        parts.headers.get_all(name).iter().map(|value| (name.as_str(), value.as_bytes()))
    }));
    if let Some(custom) = &config.fingerprint {
        builder.bytes(custom(parts, body).digest());
        return builder.finish();
    }

    let media_type = MediaType::of(&parts.headers);
    builder.fields(media_type.parameters.iter().map(|(name, value)| (name, value)));
    builder.bytes(&media_type.essence);
    for path in &config.ignored_fields {
        builder.ignore(path);
    }
    builder.fields(form(uri.query().unwrap_or_default().as_bytes()));
    match media_type.syntax() {
        Syntax::Json => builder.json(body),
        Syntax::Form if form_fields(body).nth(MAX_FORM_FIELDS).is_none() => {
            builder.fields(form(body))
        }
        Syntax::Multipart { boundary } => match multipart::parts(body, boundary) {
            Some(parts) => builder.fields(parts),
            None => builder.bytes(boundary.as_bytes()).bytes(body),
        },
        Syntax::Form | Syntax::Opaque => builder.bytes(body),
    };
    builder.finish()
}

/// A nested router strips its prefix, and two of them may hold the same route.
fn whole_uri(parts: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(original) = parts.extensions.get::<axum::extract::OriginalUri>() {
        return original;
    }
    &parts.uri
}

/// The path with its escapes decoded, but for those of `/` and `%`, which change its meaning.
fn path(uri: &Uri) -> Cow<'_, [u8]> {
    let path = uri.path().as_bytes();
    if !path.contains(&b'%') {
        return path.into();
    }
    let mut decoded = Vec::with_capacity(path.len());
    for segment in path.split(|byte| *byte == b'/') {
        for byte in percent_decode(segment) {
            match byte {
                b'/' => decoded.extend(b"%2F"),
                b'%' => decoded.extend(b"%25"),
                _ => decoded.push(byte),
            }
        }
        decoded.push(b'/');
    }
    decoded.pop();
    decoded.into()
}

/// A form's fields as bytes. Form parsers decode to text, which would make `%FE` equal `%FF`.
fn form(text: &[u8]) -> impl Iterator<Item = (Cow<'_, [u8]>, Cow<'_, [u8]>)> {
    form_fields(text).map(|field| {
        let mut halves = field.splitn(2, |byte| *byte == b'=').map(form_decode);
        (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
    })
}

fn form_fields(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'&').filter(|field| !field.is_empty())
}

fn form_decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<_> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}
