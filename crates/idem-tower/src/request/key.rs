//! Reads the key from its header.
//!
//! The draft spells a key as a Structured Field string, and most SDKs send it bare. Both name the
//! same key. A proxy may repeat the header or join its copies with commas.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName};
use idem_core::ErrorCode;
use sfv::{BareItem, Item, List, ListEntry, Parser};

use crate::Problem;

/// The one key that the headers hold. The guard checks its length.
pub(crate) fn key<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> Result<Cow<'a, [u8]>, Box<Problem>> {
    let invalid = |cause: &str| {
        Box::new(Problem::new(ErrorCode::KeyInvalid, format!("The {name} header {cause}.")))
    };
    let mut key: Option<Cow<'a, [u8]>> = None;
    let mut add = |next: Cow<'a, [u8]>| match &key {
        Some(first) if *first != next => {
            Err(invalid("has two different values; quote a key that holds a comma"))
        }
        _ => {
            key = Some(next);
            Ok(())
        }
    };

    for value in headers.get_all(name) {
        let value = value.as_bytes().trim_ascii();
        if value.starts_with(b"\"") {
            let malformed = |cause| invalid(&format!("is not a valid quoted string: {cause}"));
            let list: List =
                Parser::new(value).parse().map_err(|error| malformed(error.to_string()))?;
            for entry in list {
                let ListEntry::Item(Item { bare_item: BareItem::String(text), .. }) = entry else {
                    return Err(malformed("something else follows it".into()));
                };
                add(String::from(text).into_bytes().into())?;
            }
        } else if value.iter().fold(true, |is_plain, byte| is_plain & is_plain_byte(*byte)) {
            add(value.into())?;
        } else if value.iter().all(|byte| is_plain_byte(*byte) || *byte == b',') {
            value.split(|byte| *byte == b',').try_for_each(|copy| add(copy.trim_ascii().into()))?;
        } else {
            return Err(invalid("may hold only printable ASCII"));
        }
    }
    key.ok_or_else(|| {
        let detail = format!("This operation needs a key in the {name} header.");
        Box::new(Problem::new(ErrorCode::KeyMissing, detail))
    })
}

fn is_plain_byte(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte) && byte != b','
}
