//! From JSON text to the canonical form.

use jiter::{Jiter, JiterError, Peek};

use crate::canonical::{Canonical, Tag};

const MAX_DEPTH: usize = 128;

/// The text is not JSON, or parsers could disagree on what it means.
pub(super) struct Unclear;

impl From<JiterError> for Unclear {
    fn from(_: JiterError) -> Self {
        Self
    }
}

pub(super) fn read(text: &[u8], form: &mut Canonical<'_>) -> Result<(), Unclear> {
    // RFC 8259 lets a parser ignore a byte order mark.
    let mut json = Jiter::new(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let first = json.peek()?;
    value(&mut json, first, form, MAX_DEPTH)?;
    Ok(json.finish()?)
}

fn value(
    json: &mut Jiter<'_>,
    peek: Peek,
    form: &mut Canonical<'_>,
    depth_left: usize,
) -> Result<(), Unclear> {
    match peek {
        Peek::String => form.sized(Tag::Text, json.known_str()?.as_bytes()),
        Peek::True | Peek::False => {
            form.tag(if json.known_bool(peek)? { Tag::True } else { Tag::False });
        }
        Peek::Null => {
            json.known_null()?;
            form.tag(Tag::Null);
        }
        Peek::Array => array(json, form, depth_left.checked_sub(1).ok_or(Unclear)?)?,
        Peek::Object => object(json, form, depth_left.checked_sub(1).ok_or(Unclear)?)?,
        _ => number(json.known_number_bytes(peek)?, form),
    }
    Ok(())
}

fn array(json: &mut Jiter<'_>, form: &mut Canonical<'_>, depth_left: usize) -> Result<(), Unclear> {
    form.tag(Tag::ListStart);
    let mut next = json.known_array()?;
    while let Some(peek) = next {
        value(json, peek, form, depth_left)?;
        next = json.array_step()?;
    }
    form.tag(Tag::ListEnd);
    Ok(())
}

fn object(
    json: &mut Jiter<'_>,
    form: &mut Canonical<'_>,
    depth_left: usize,
) -> Result<(), Unclear> {
    let map = form.start_map();
    let mut next = json.known_object()?;
    while let Some(name) = next {
        let member = form.start_named(name.as_bytes());
        let peek = json.peek()?;
        value(json, peek, form, depth_left)?;
        form.end_member(member);
        next = json.next_key()?;
    }
    if form.end_map(map) { Ok(()) } else { Err(Unclear) }
}

/// Keeps every digit. `1E+3` and `1e3` differ only in spelling.
fn number(text: &[u8], form: &mut Canonical<'_>) {
    if text.iter().any(|byte| matches!(byte, b'E' | b'+')) {
        let unsigned = text.iter().filter(|byte| **byte != b'+');
        form.sized(Tag::Number, &unsigned.map(u8::to_ascii_lowercase).collect::<Vec<_>>());
    } else {
        form.sized(Tag::Number, text);
    }
}
