//! From an operator's JSON to a value, with every digit kept and nothing guessed.

use std::collections::HashSet;

use jiter::{Jiter, JiterError, Peek};

use super::Value;

/// Well within what a service reads back.
const MAX_DEPTH: usize = 128;

/// What a map's key such as `"7"` stands for. JSON spells both alike, and a store does not.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum DigitKeys {
    #[value(alias = "integers")]
    Integer,
    #[value(alias = "string")]
    Text,
}

/// What is wrong with the JSON.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("is not JSON (a string needs its own quotes): {0}")]
    Syntax(JiterError),
    #[error("has a number that is out of range")]
    OutOfRange,
    #[error("nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("has the member {0:?} twice")]
    Repeated(String),
    #[error("has the key {0:?}: say its type with `--digit-keys integer` or `--digit-keys text`")]
    UnclearKey(String),
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

pub(crate) fn parse(json: &str, keys: Option<DigitKeys>) -> Result<Value, Fault> {
    let json = Jiter::new(json.trim_start_matches('\u{feff}').as_bytes());
    let mut parser = Parser { json, keys };
    let first = parser.json.peek()?;
    let value = parser.value(first, 0)?;
    parser.json.finish()?;
    Ok(value)
}

struct Parser<'j> {
    json: Jiter<'j>,
    keys: Option<DigitKeys>,
}

impl Parser<'_> {
    fn value(&mut self, peek: Peek, depth: usize) -> Result<Value, Fault> {
        Ok(match peek {
            _ if depth > MAX_DEPTH => return Err(Fault::TooDeep),
            Peek::Null => self.json.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Bool(self.json.known_bool(peek)?),
            Peek::String => self.json.known_str()?.into(),
            Peek::Array => self.list(depth + 1)?,
            Peek::Object => self.map(depth + 1)?,
            _ => {
                let text = String::from_utf8_lossy(self.json.known_number_bytes(peek)?);
                let number = if text.contains(['.', 'e', 'E']) { float } else { integer };
                number(&text).ok_or(Fault::OutOfRange)?
            }
        })
    }

    fn list(&mut self, depth: usize) -> Result<Value, Fault> {
        let (mut items, mut next) = (Vec::new(), self.json.known_array()?);
        while let Some(peek) = next {
            items.push(self.value(peek, depth)?);
            next = self.json.array_step()?;
        }
        Ok(Value::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Value, Fault> {
        let (mut members, mut names) = (Vec::new(), HashSet::new());
        let mut next = self.json.known_object()?.map(String::from);
        while let Some(name) = next {
            if !names.insert(name.clone()) {
                return Err(Fault::Repeated(name));
            }
            let key = match (integer(&name), self.keys) {
                (Some(_), None) => return Err(Fault::UnclearKey(name)),
                (Some(integer), Some(DigitKeys::Integer)) => integer,
                _ => name.into(),
            };
            let peek = self.json.peek()?;
            members.push((key, self.value(peek, depth)?));
            next = self.json.next_key()?.map(String::from);
        }
        Ok(Value::Map(members))
    }
}

fn integer(text: &str) -> Option<Value> {
    text.parse().map(Value::Unsigned).or_else(|_| text.parse().map(Value::Signed)).ok()
}

fn float(text: &str) -> Option<Value> {
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float)
}
