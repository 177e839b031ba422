//! From the unsorted form back to a value.

use std::{fmt::Display, str::FromStr};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IntoDeserializer, Visitor, value::MapAccessDeserializer},
    forward_to_deserialize_any,
};

use super::Tag;

/// Keeps a decoder within its stack.
const MAX_DEPTH: usize = 256;

/// Why a value cannot be read. serde's own messages are dropped, because they quote the value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("it has no field `{0}`")]
    MissingField(&'static str),
    #[error("it nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("it has another shape")]
    Mismatch,
}

impl de::Error for DecodeError {
    fn custom<T: Display>(_: T) -> Self {
        Self::Mismatch
    }

    fn missing_field(name: &'static str) -> Self {
        Self::MissingField(name)
    }
}

type Result<T> = std::result::Result<T, DecodeError>;

pub(crate) fn decode<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T> {
    let mut reader = Reader { rest: bytes, somes_taken: 0, depth: 0 };
    let value = T::deserialize(&mut reader)?;
    if reader.rest.is_empty() { Ok(value) } else { Err(DecodeError::Mismatch) }
}

struct Reader<'de> {
    rest: &'de [u8],
    /// How many of the `Some`s around the next null have been visited.
    somes_taken: usize,
    depth: usize,
}

impl<'de> Reader<'de> {
    fn is_at(&self, tag: Tag) -> bool {
        self.rest.first() == Some(&(tag as u8))
    }

    fn take(&mut self, tag: Tag) -> bool {
        self.is_at(tag) && self.rest.split_off_first().is_some()
    }

    /// The content that follows a tag and its LEB128 length.
    fn sized(&mut self) -> Result<&'de [u8]> {
        let mut len = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let Some(&byte) = self.rest.split_off_first() else { break };
            len |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return self.rest.split_off(..len).ok_or(DecodeError::Mismatch);
            }
        }
        Err(DecodeError::Mismatch)
    }

    fn text(&mut self) -> Result<&'de str> {
        str::from_utf8(self.sized()?).map_err(de::Error::custom)
    }

    /// Takes the outermost `Some` off the null that comes next or, if none is left, the null.
    fn take_some(&mut self) -> bool {
        let has_some = self.rest.get(1 + self.somes_taken) == Some(&(Tag::Some as u8));
        if has_some {
            self.somes_taken += 1;
        } else {
            self.rest = &self.rest[1 + self.somes_taken..];
            self.somes_taken = 0;
        }
        has_some
    }

    fn nested<T>(&mut self, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(DecodeError::TooDeep);
        }
        self.depth += 1;
        let value = visit(self)?;
        self.depth -= 1;
        Ok(value)
    }

    /// Visits the content of a list or map, all of which must be used.
    fn until<T>(&mut self, end: Tag, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = self.nested(visit)?;
        if self.take(end) { Ok(value) } else { Err(DecodeError::Mismatch) }
    }

    fn next_before<S: DeserializeSeed<'de>>(
        &mut self,
        end: Tag,
        seed: S,
    ) -> Result<Option<S::Value>> {
        if self.is_at(end) { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

fn visit_integer<'de, V: Visitor<'de>>(digits: &str, visitor: V) -> Result<V::Value> {
    if let Ok(value) = u64::from_str(digits) {
        visitor.visit_u64(value)
    } else if let Ok(value) = i64::from_str(digits) {
        visitor.visit_i64(value)
    } else if let Ok(value) = u128::from_str(digits) {
        visitor.visit_u128(value)
    } else {
        visitor.visit_i128(digits.parse().map_err(de::Error::custom)?)
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = DecodeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.take(Tag::Text) {
            visitor.visit_borrowed_str(self.text()?)
        } else if self.take(Tag::Number) {
            visit_integer(self.text()?, visitor)
        } else if self.take(Tag::Bytes) {
            visitor.visit_borrowed_bytes(self.sized()?)
        } else if self.take(Tag::MapStart) {
            self.until(Tag::MapEnd, |members| visitor.visit_map(members))
        } else if self.take(Tag::ListStart) {
            self.until(Tag::ListEnd, |items| visitor.visit_seq(items))
        } else if self.take(Tag::True) {
            visitor.visit_bool(true)
        } else if self.take(Tag::False) {
            visitor.visit_bool(false)
        } else if self.take(Tag::Float) {
            visitor
                .visit_f64(f64::from_be_bytes(self.sized()?.try_into().map_err(de::Error::custom)?))
        } else if !self.is_at(Tag::Null) {
            Err(DecodeError::Mismatch)
        } else if self.take_some() {
            self.nested(|content| visitor.visit_some(content))
        } else {
            visitor.visit_unit()
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_at(Tag::Null) && !self.take_some() {
            visitor.visit_none()
        } else {
            self.nested(|content| visitor.visit_some(content))
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.take(Tag::Text) {
            visitor.visit_enum(self.text()?.into_deserializer())
        } else if self.take(Tag::MapStart) {
            self.until(Tag::MapEnd, |variant| {
                visitor.visit_enum(MapAccessDeserializer::new(variant))
            })
        } else {
            Err(DecodeError::Mismatch)
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for Reader<'de> {
    type Error = DecodeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next_before(Tag::ListEnd, seed)
    }
}

impl<'de> de::MapAccess<'de> for Reader<'de> {
    type Error = DecodeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next_before(Tag::MapEnd, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}
