//! A function's parameters, whose types come from how they are spelled.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Number, Value as Json};

use super::tree::{Node, Value};

/// Any value. Quotes make a number or a bool text.
#[derive(Debug, PartialEq, JsonSchema)]
#[schemars(transparent)]
pub struct Parameter(pub Json);

impl Parameter {
    /// Asks `decode` for the value with its own types, as no field here says what they are.
    pub(super) const UNTYPED: &str = "Parameter";
}

impl<'de> Deserialize<'de> for Parameter {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Json::deserialize(Untyped(from)).map(Self)
    }
}

struct Untyped<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Untyped<D> {
    type Error = D::Error;

    fn deserialize_any<V: serde::de::Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(Parameter::UNTYPED, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// Gives the numbers and bools among parameters their one JSON spelling. The stored form of a spec
/// keeps any other spelling as text, so `1.50` would reach a function as a string.
pub fn respell_parameters(tree: &mut Node) {
    for path in [
        &["spec", "computations", "*", "function", "parameters"][..],
        &["dynamic_spec", "computations", "*", "parameters"],
    ] {
        respell(tree, path);
    }
}

fn respell(node: &mut Node, path: &[&str]) {
    let (step, rest) = path.split_first().map_or(("*", path), |(step, rest)| (*step, rest));
    match &mut node.value {
        Value::Map(entries) => {
            let entries = Arc::make_mut(entries).iter_mut();
            let chosen = entries.filter(|(key, _)| step == "*" || *key == step);
            chosen.for_each(|(_, entry)| respell(&mut entry.node, rest));
        }
        Value::List(items) if path.is_empty() => {
            Arc::make_mut(items).iter_mut().for_each(|item| respell(item, path));
        }
        Value::Scalar { text, quoted: false } if path.is_empty() => {
            if let Some(value) = literal(text) {
                *text = value.to_string().into();
            }
        }
        _ => {}
    }
}

/// Text with a leading zero, or a whole number too large to be exact, stays text.
fn literal(text: &str) -> Option<Json> {
    if let Ok(value) = text.to_ascii_lowercase().parse::<bool>() {
        return Some(value.into());
    }
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).as_bytes();
    if !matches!(digits, [b'0'] | [b'0', b'.', ..] | [b'1'..=b'9' | b'.', ..]) {
        return None;
    }
    let text = text.replace('_', "");
    let number = match text.contains(['.', 'e', 'E']) {
        true => Number::from_f64(text.parse().ok()?),
        false => Number::from_i128(text.parse().ok()?),
    };
    number.map(Json::Number)
}
