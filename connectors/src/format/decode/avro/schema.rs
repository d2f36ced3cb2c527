//! A writer's Avro schema, with the types that it names.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, UuidSchema};
use serde_json::Value;

use crate::format::decode::debezium::logical_type;

pub struct AvroSchema {
    pub(super) root: Schema,
    pub(super) named: HashMap<Name, Schema>,
}

impl AvroSchema {
    /// `references` define types that `text` names.
    pub fn parse<'a>(
        text: &str,
        references: impl Iterator<Item = &'a str>,
    ) -> Result<Self, String> {
        let references = references.map(adapted).collect::<Result<Vec<_>, _>>()?;
        let (root, references) = Schema::parse_str_with_list(&adapted(text)?, references)
            .map_err(|error| error.to_string())?;
        let mut named = HashMap::new();
        references.iter().chain([&root]).for_each(|schema| collect(schema, &mut named));
        Ok(Self { root, named })
    }
}

fn adapted(text: &str) -> Result<String, String> {
    let text = uncommented(text.trim_start_matches('\u{feff}'));
    let mut schema = serde_json::from_slice(&text).map_err(|e| format!("it is not JSON: {e}"))?;
    adapt(&mut schema);
    Ok(schema.to_string())
}

/// Java's parser allows `//` and `/* */`, so schemas have them. They become spaces, which keeps
/// the places in errors right.
fn uncommented(text: &str) -> Vec<u8> {
    let (mut text, mut at, mut in_string) = (text.as_bytes().to_vec(), 0, false);
    while let Some(rest @ [_, ..]) = text.get_mut(at..) {
        let end: &[u8] = match (in_string, &*rest) {
            (false, [b'/', b'/', ..]) => b"\n",
            (false, [b'/', b'*', ..]) => b"*/",
            (_, other) => {
                in_string ^= other[0] == b'"';
                at += if other[0] == b'\\' { 2 } else { 1 };
                continue;
            }
        };
        let length =
            memchr::memmem::find(&rest[2..], end).map_or(rest.len(), |n| 2 + n + end.len());
        rest[..length].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        at += length;
    }
    text
}

/// Kafka Connect names its types in an attribute that the parser drops, so those become logical
/// types. Defaults go: records never depend on them, and registries hold many that are invalid.
fn adapt(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(adapt),
        Value::Object(attributes) => {
            attributes.shift_remove("default");
            let name = attributes.get("connect.name").and_then(Value::as_str);
            if let Some(logical) = name.and_then(logical_type) {
                attributes.entry("logicalType").or_insert_with(|| logical.into());
            }
            attributes.values_mut().for_each(adapt);
        }
        _ => {}
    }
}

fn collect(schema: &Schema, named: &mut HashMap<Name, Schema>) {
    let name = match schema {
        Schema::Array(array) => return collect(&array.items, named),
        Schema::Map(map) => return collect(&map.types, named),
        Schema::Union(union) => return union.variants().iter().for_each(|s| collect(s, named)),
        Schema::Record(record) => {
            record.fields.iter().for_each(|field| collect(&field.schema, named));
            &record.name
        }
        Schema::Enum(symbols) => &symbols.name,
        Schema::Fixed(fixed)
        | Schema::Duration(fixed)
        | Schema::Uuid(UuidSchema::Fixed(fixed))
        | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. }) => {
            &fixed.name
        }
        _ => return,
    };
    named.insert(name.clone(), schema.clone());
}
