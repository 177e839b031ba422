//! A result of any type, between its stored form and JSON.
//!
//! `serde_json::Value` will not do: it rounds large integers, and its keys are all text.

mod parse;

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};

pub(crate) use self::parse::{DigitKeys, parse};

#[derive(Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Unsigned(u128),
    Signed(i128),
    Float(f64),
    Text(String),
    List(Vec<Self>),
    #[serde(serialize_with = "as_map")]
    Map(Vec<(Self, Self)>),
}

fn as_map<S: Serializer>(members: &[(Value, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(members.iter().map(|(key, value)| (key, value)))
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Unsigned(number.into())
    }
}

/// Reads a stored value into what JSON can hold: as `serde_json` writes it, where that can.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

macro_rules! visit {
    ($($method:ident($type:ty) => $variant:ident,)*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Value, E> {
            Ok(Value::$variant(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    visit! {
        visit_bool(bool) => Bool,
        visit_u64(u64) => Unsigned,
        visit_u128(u128) => Unsigned,
        visit_i64(i64) => Signed,
        visit_i128(i128) => Signed,
        visit_str(&str) => Text,
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        Ok(if value.is_finite() { Value::Float(value) } else { value.to_string().into() })
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(Value::List(bytes.iter().map(|byte| u64::from(*byte).into()).collect()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, content: D) -> Result<Value, D::Error> {
        Value::deserialize(content)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let members = std::iter::from_fn(|| members.next_entry().transpose());
        let members: Vec<(Value, Value)> = members.collect::<Result<_, _>>()?;
        let is_no_name = |key: &Value| matches!(key, Value::Null | Value::List(_) | Value::Map(_));
        Ok(if members.iter().any(|(key, _)| is_no_name(key)) {
            Value::List(
                members
                    .into_iter()
                    .map(|pair| Value::List(Vec::from(<[_; 2]>::from(pair))))
                    .collect(),
            )
        } else {
            Value::Map(members)
        })
    }
}
