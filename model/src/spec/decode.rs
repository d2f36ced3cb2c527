//! A serde deserializer over the tree, which knows the field of every error.
//!
//! Errors are noted as they happen, so that decoding can go on past an unknown field or a bad entry
//! and report several at once. Serde's `tag`, `untagged` and `flatten` buffer their input and would
//! lose the field: here an enum with data is always a map tagged by `type`, and `form::TextOr`
//! stands in for an untagged one.

use std::cell::RefCell;
use std::str::FromStr;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::diagnostics::{Checked, Field, Problems, excerpt, unknown};
use super::parameter::Parameter;
use super::tree::{Entry, Node, Value};

const TAG: &str = "type";

pub fn decode<T: DeserializeOwned>(tree: &Node) -> Checked<T> {
    let problems = RefCell::default();
    let root = Cursor { node: tree, field: Field::default(), tagged: false, problems: &problems };
    match root.decode(std::marker::PhantomData) {
        Ok(value) => problems.into_inner().or(value),
        Err(_) => Err(problems.into_inner()),
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("already noted")]
    Noted,
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("{0}")]
    Invalid(String),
}

impl de::Error for Error {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self::Invalid(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }

    fn unknown_variant(name: &str, valid: &'static [&'static str]) -> Self {
        Self::Invalid(unknown("value", name, valid.iter().copied()))
    }
}

#[derive(Clone)]
struct Cursor<'a> {
    node: &'a Node,
    field: Field,
    /// Whether this map's `type` has been read as an enum's variant.
    tagged: bool,
    problems: &'a RefCell<Problems>,
}

impl<'a> Cursor<'a> {
    fn child(&self, node: &'a Node, field: Field) -> Self {
        Self { node, field, tagged: false, problems: self.problems }
    }

    fn decode<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Error> {
        if self.problems.borrow().is_full() {
            return Err(Error::Noted);
        }
        seed.deserialize(self.clone()).map_err(|error| {
            if !matches!(error, Error::Noted) {
                self.problems.borrow_mut().add(self.field.problem(error.to_string()));
            }
            Error::Noted
        })
    }

    fn expected(&self, what: &str) -> Error {
        let found = match &self.node.value {
            Value::Null => "no value".to_owned(),
            Value::Scalar { text, .. } => format!("`{}`", excerpt(text)),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        Error::Invalid(format!("expected {what}, found {found}"))
    }

    fn number<T: FromStr>(&self, what: &str) -> Result<T, Error> {
        let number = self.node.text().and_then(|text| text.trim().replace('_', "").parse().ok());
        number.ok_or_else(|| self.expected(what))
    }

    /// A key with nothing under it is an empty map.
    fn entries(&self) -> Result<Vec<(&'a String, &'a Entry)>, Error> {
        match &self.node.value {
            Value::Null => Ok(Vec::new()),
            Value::Map(map) => {
                Ok(map.iter().filter(|(key, _)| !self.tagged || *key != TAG).collect())
            }
            _ => Err(self.expected("a map")),
        }
    }

    fn map(self, entries: Vec<(&'a String, &'a Entry)>) -> Map<'a> {
        Map { parent: self, entries: entries.into_iter(), value: None }
    }
}

impl<'a> Deserializer<'a> for Cursor<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Scalar { text, .. } => visitor.visit_str(text),
            // Handing over the cursor itself lets the visitor decode a struct with every check.
            Value::Map(_) => visitor.visit_newtype_struct(self),
            _ => Err(self.expected("a value or a map")),
        }
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.node.text().ok_or_else(|| self.expected("a single value"))?)
    }

    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = self.node.text().and_then(|text| text.to_ascii_lowercase().parse().ok());
        visitor.visit_bool(value.ok_or_else(|| self.expected("true or false"))?)
    }

    fn deserialize_u32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.number("a whole number from 0 to 4294967295")?)
    }

    fn deserialize_u64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.number("a whole number from 0 to 2^64 - 1")?)
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.number("a number")?)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::List(items) = &self.node.value else {
            return Err(self.expected("a list, such as [a, b]"));
        };
        visitor.visit_seq(List { parent: self, items: items.iter().enumerate() })
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.entries()?;
        visitor.visit_map(self.map(entries))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let (known, strange): (Vec<_>, Vec<_>) =
            self.entries()?.into_iter().partition(|(key, _)| fields.contains(&key.as_str()));
        for (key, _) in &strange {
            let mut problems = self.problems.borrow_mut();
            if !problems.is_full() {
                let message = unknown("field", key, fields.iter().copied());
                problems.add(self.field.key(key).key_problem(message));
            }
        }
        match visitor.visit_map(self.map(known)) {
            // A misspelt field is one mistake, not two.
            Err(Error::Missing(_)) if !strange.is_empty() => Err(Error::Noted),
            result => result,
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name != Parameter::UNTYPED {
            return self.deserialize_any(visitor);
        }
        self.node.typed(&str::to_owned).deserialize_any(visitor).map_err(de::Error::custom)
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 f32 char str bytes byte_buf unit unit_struct tuple
        tuple_struct ignored_any
    }
}

impl<'a> de::EnumAccess<'a> for Cursor<'a> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        let name = match (&self.node.value, self.node.get(TAG)) {
            (_, Some(tag)) => self.child(tag, self.field.key(TAG)),
            (Value::Map(_), None) => return Err(Error::Missing(TAG)),
            _ => self.clone(),
        };
        Ok((name.decode(seed)?, Self { tagged: true, ..self }))
    }
}

impl<'a> de::VariantAccess<'a> for Cursor<'a> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.node.text().map(drop).ok_or_else(|| self.expected("a single value"))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Error> {
        match self.node.value {
            Value::Map(_) => seed.deserialize(self),
            _ => Err(self.expected("a map with a `type`")),
        }
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'a>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}

struct List<'a> {
    parent: Cursor<'a>,
    items: std::iter::Enumerate<std::slice::Iter<'a, Node>>,
}

impl<'a> de::SeqAccess<'a> for List<'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((index, node)) = self.items.next() else { return Ok(None) };
        self.parent.child(node, self.parent.field.item(index)).decode(seed).map(Some)
    }
}

struct Map<'a> {
    parent: Cursor<'a>,
    entries: std::vec::IntoIter<(&'a String, &'a Entry)>,
    value: Option<Cursor<'a>>,
}

impl<'a> de::MapAccess<'a> for Map<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((key, entry)) = self.entries.next() else { return Ok(None) };
        self.value = Some(self.parent.child(&entry.node, self.parent.field.key(key)));
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value.take().ok_or(Error::Missing("key"))?.decode(seed)
    }
}
