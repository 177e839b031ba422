//! What `Content-Type` says about a body.

use std::borrow::Cow;

use http::{HeaderMap, header::CONTENT_TYPE};
use mime::Mime;

pub(super) struct MediaType<'a> {
    /// The type and subtype, in lower case.
    pub(super) essence: Cow<'a, [u8]>,
    /// The parameters that change the meaning.
    pub(super) parameters: Vec<(String, String)>,
    boundary: Option<String>,
}

pub(super) enum Syntax<'a> {
    Json,
    Form,
    Multipart { boundary: &'a str },
    Opaque,
}

const JSON: &[u8] = b"application/json";
const FORM: &[u8] = b"application/x-www-form-urlencoded";

impl<'a> MediaType<'a> {
    pub(super) fn of(headers: &'a HeaderMap) -> Self {
        let text = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes().trim_ascii());
        let as_written = Self { essence: text.into(), parameters: Vec::new(), boundary: None };
        if matches!(text, JSON | FORM | b"") {
            return as_written;
        }
        let Some(mime) = parse(text) else { return as_written };

        let mut media_type =
            Self { essence: mime.essence_str().as_bytes().to_vec().into(), ..as_written };
        for (name, value) in mime.params() {
            if name == mime::BOUNDARY && mime.type_() == mime::MULTIPART {
                media_type.boundary = Some(value.as_str().to_owned());
            } else if name != mime::CHARSET || value != mime::UTF_8 {
                media_type.parameters.push((name.as_str().to_owned(), value.as_str().to_owned()));
            }
        }
        media_type
    }

    pub(super) fn syntax(&self) -> Syntax<'_> {
        match (&*self.essence, &self.boundary) {
            (_, Some(boundary)) => Syntax::Multipart { boundary },
            (JSON, _) => Syntax::Json,
            (FORM, _) => Syntax::Form,
            (essence, _) if essence.ends_with(b"+json") => Syntax::Json,
            _ => Syntax::Opaque,
        }
    }
}

/// RFC 9110 allows white space before a semicolon, and `mime` does not.
fn parse(text: &[u8]) -> Option<Mime> {
    let text = str::from_utf8(text).ok()?;
    text.parse()
        .or_else(|_| text.split(';').map(str::trim).collect::<Vec<_>>().join(";").parse())
        .ok()
}
