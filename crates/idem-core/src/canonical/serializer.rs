//! From any `Serialize` value to the canonical form.
//!
//! Values take the shape that they have in JSON: a struct is a map, a variant with data is a map
//! of one member, and an integer's width does not count.

use std::fmt::Display;

use serde::{Serialize, Serializer, ser};

use super::{Canonical, OpenMap, OpenMember, Tag};

/// A value's `Serialize` implementation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct EncodeError(String);

impl ser::Error for EncodeError {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

type Result<T = ()> = std::result::Result<T, EncodeError>;

/// An open list or map.
pub(crate) struct Compound<'f, 'a> {
    form: &'f mut Canonical<'a>,
    /// `None` in a list.
    map: Option<OpenMap>,
    /// The member whose key is written and whose value is not.
    member: Option<OpenMember>,
    /// The map of one member around a variant's data.
    variant: Option<(OpenMap, OpenMember)>,
}

impl<'f, 'a> Compound<'f, 'a> {
    fn list(form: &'f mut Canonical<'a>, variant: Option<&str>) -> Self {
        let variant = variant.map(|name| (form.start_map(), form.start_named(name.as_bytes())));
        form.tag(Tag::ListStart);
        Self { form, map: None, member: None, variant }
    }

    fn map(form: &'f mut Canonical<'a>, variant: Option<&str>) -> Self {
        let variant = variant.map(|name| (form.start_map(), form.start_named(name.as_bytes())));
        Self { map: Some(form.start_map()), form, member: None, variant }
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result {
        self.member = Some(self.form.start_named(name.as_bytes()));
        self.value(value)
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        value.serialize(&mut *self.form)?;
        if let Some(member) = self.member.take() {
            self.form.end_member(member);
        }
        Ok(())
    }

    fn close(self) {
        match self.map {
            Some(map) => _ = self.form.end_map(map),
            None => self.form.tag(Tag::ListEnd),
        }
        if let Some((map, member)) = self.variant {
            self.form.end_member(member);
            self.form.end_map(map);
        }
    }
}

macro_rules! integers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Result {
            self.sized(Tag::Number, itoa::Buffer::new().format(value).as_bytes());
            Ok(())
        }
    )*};
}

impl<'f, 'a> Serializer for &'f mut Canonical<'a> {
    type Ok = ();
    type Error = EncodeError;
    type SerializeSeq = Compound<'f, 'a>;
    type SerializeTuple = Compound<'f, 'a>;
    type SerializeTupleStruct = Compound<'f, 'a>;
    type SerializeTupleVariant = Compound<'f, 'a>;
    type SerializeMap = Compound<'f, 'a>;
    type SerializeStruct = Compound<'f, 'a>;
    type SerializeStructVariant = Compound<'f, 'a>;

    integers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    integers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);
    integers!(serialize_i128: i128, serialize_u128: u128);

    fn serialize_bool(self, value: bool) -> Result {
        self.tag(if value { Tag::True } else { Tag::False });
        Ok(())
    }

    fn serialize_f32(self, value: f32) -> Result {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result {
        // The bits of a computed NaN depend on the processor.
        let bits = if value.is_nan() { u64::MAX } else { value.to_bits() };
        self.sized(Tag::Float, &bits.to_be_bytes());
        Ok(())
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Result {
        self.sized(Tag::Text, value.as_bytes());
        Ok(())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.sized(Tag::Bytes, value);
        Ok(())
    }

    fn serialize_none(self) -> Result {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        let position = self.position();
        value.serialize(&mut *self)?;
        self.end_some(position);
        Ok(())
    }

    fn serialize_unit(self) -> Result {
        self.tag(Tag::Null);
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        let mut map = Compound::map(self, None);
        map.field(variant, value)?;
        map.close();
        Ok(())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'f, 'a>> {
        Ok(Compound::list(self, None))
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound<'f, 'a>> {
        Ok(Compound::list(self, None))
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Compound<'f, 'a>> {
        Ok(Compound::list(self, None))
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'f, 'a>> {
        Ok(Compound::list(self, Some(variant)))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'f, 'a>> {
        Ok(Compound::map(self, None))
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Compound<'f, 'a>> {
        Ok(Compound::map(self, None))
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'f, 'a>> {
        Ok(Compound::map(self, Some(variant)))
    }
}

/// Implements one of serde's seven traits for open values, given what is particular to it.
macro_rules! compound {
    ($trait:ident: $(fn $method:ident($this:ident, $($argument:ident: $type:ty),*) $body:block)*) => {
        impl ser::$trait for Compound<'_, '_> {
            type Ok = ();
            type Error = EncodeError;

            $(fn $method<T: Serialize + ?Sized>(&mut $this, $($argument: $type),*) -> Result $body)*

            fn end(self) -> Result {
                self.close();
                Ok(())
            }
        }
    };
}

compound!(SerializeSeq: fn serialize_element(self, value: &T) { self.value(value) });
compound!(SerializeTuple: fn serialize_element(self, value: &T) { self.value(value) });
compound!(SerializeTupleStruct: fn serialize_field(self, value: &T) { self.value(value) });
compound!(SerializeTupleVariant: fn serialize_field(self, value: &T) { self.value(value) });
compound!(SerializeStruct:
    fn serialize_field(self, name: &'static str, value: &T) { self.field(name, value) }
);
compound!(SerializeStructVariant:
    fn serialize_field(self, name: &'static str, value: &T) { self.field(name, value) }
);
compound!(SerializeMap:
    fn serialize_key(self, key: &T) {
        let first_run = self.form.cut();
        key.serialize(&mut *self.form)?;
        self.member = Some(self.form.end_key(first_run));
        Ok(())
    }
    fn serialize_value(self, value: &T) { self.value(value) }
);
