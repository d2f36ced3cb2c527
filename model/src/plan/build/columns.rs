//! Declared schemas: their types, their options, and whether they agree.

use std::collections::HashMap;

use chrono::format::StrftimeItems;

use crate::schema::{Column, ColumnType, Metadata, Schema, TimestampUnit};
use crate::spec::column::{self, Columns, Type, Unit};
use crate::spec::diagnostics::{Checked, Field, all, unknown};
use crate::spec::form::{Named, TextOr};
use crate::spec::pipeline::Spec;

pub const MAX_COLUMNS: usize = 2_000;
/// Well within what Arrow's IPC reader and Parquet accept.
const MAX_TYPE_DEPTH: usize = 32;

pub fn schema(columns: &Columns, field: &Field) -> Checked<Schema> {
    check_names(columns, field)?;
    let columns = all(columns.iter().map(|(name, column)| match column {
        TextOr::Text(simple) => Ok(Column::new(name, simple.0.clone())),
        TextOr::Map(options) => with_options(name, options, &field.key(name)),
    }))?;
    Ok(Schema { columns })
}

/// For any map whose keys become columns.
pub fn check_names<T>(columns: &Named<T>, field: &Field) -> Checked<()> {
    if columns.is_empty() || columns.len() > MAX_COLUMNS {
        let count = columns.len();
        return Err(field.problem(format!("needs from 1 to {MAX_COLUMNS} columns, not {count}")));
    }
    match columns.names().find(|name| name.is_empty() || name.len() > 1024) {
        Some(name) => Err(field.key(name).key_problem("a column's name has 1 to 1024 bytes")),
        None => Ok(()),
    }
}

pub fn declared_field(stream: &str) -> Field {
    Field::in_spec("streams", stream).key("schema")
}

pub fn declared(spec: &Spec, stream: &str) -> Checked<Option<Schema>> {
    spec.streams.get(stream).map(|s| schema(&s.schema, &declared_field(stream))).transpose()
}

/// For a stream whose writer cannot convert: a declaration may only repeat what is derived.
pub fn check_declared(spec: &Spec, stream: &str, derived: &Schema) -> Checked<()> {
    match declared(spec, stream)? {
        Some(declared) if declared != *derived => {
            let columns: Vec<_> =
                derived.columns.iter().map(|c| format!("{}: {}", c.name, c.ty)).collect();
            Err(declared_field(stream).problem(format!(
                "this stream's schema is {{{}}}; to convert it, read it with a passthrough and \
                 declare that one's output",
                columns.join(", ")
            )))
        }
        _ => Ok(()),
    }
}

/// For looking up every column of a wide schema.
pub fn indexes(schema: &Schema) -> HashMap<&str, usize> {
    schema.columns.iter().map(|column| column.name.as_str()).zip(0..).collect()
}

/// The first way in which two streams' columns differ by name or type.
pub fn difference(a: (&str, &Schema), b: (&str, &Schema)) -> Option<String> {
    [(a, b), (b, a)].into_iter().find_map(|((ours, schema), (theirs, other))| {
        let indexes = indexes(other);
        schema.columns.iter().find_map(|Column { name, ty, .. }| {
            match indexes.get(name.as_str()).map(|&index| &other.columns[index].ty) {
                None => Some(format!("`{name}` is in `{ours}` and not in `{theirs}`")),
                Some(other) if other != ty => {
                    Some(format!("`{name}` is {ty} in `{ours}` and {other} in `{theirs}`"))
                }
                Some(_) => None,
            }
        })
    })
}

/// For a column that becomes a key, or a part of a Kafka record.
pub fn refuse_nested(column: &Column, role: &str, field: &Field) -> Checked<()> {
    match &column.ty {
        ty @ (ColumnType::List(_) | ColumnType::Struct(_)) => Err(field.problem(format!(
            "`{}` is {ty}, which cannot be {role}; `derive` a plain column from it first",
            column.name
        ))),
        _ => Ok(()),
    }
}

fn column_type(ty: &Type, field: &Field, depth: usize) -> Checked<ColumnType> {
    match ty {
        TextOr::Text(simple) => Ok(simple.0.clone()),
        TextOr::Map(nested) => nested_type(&nested.list, &nested.fields, field, depth),
    }
}

fn nested_type(
    list: &Option<Type>,
    fields: &Option<Named<Type>>,
    field: &Field,
    depth: usize,
) -> Checked<ColumnType> {
    if depth == MAX_TYPE_DEPTH {
        return Err(field.problem(format!("types may nest {MAX_TYPE_DEPTH} deep at most")));
    }
    match (list, fields) {
        (Some(item), None) => {
            Ok(ColumnType::List(Box::new(column_type(item, &field.key("list"), depth + 1)?)))
        }
        (None, Some(fields)) => {
            let field = field.key("struct");
            check_names(fields, &field)?;
            let fields = fields.iter().map(|(name, ty)| {
                Ok((name.clone(), column_type(ty, &field.key(name), depth + 1)?))
            });
            all(fields).map(ColumnType::Struct)
        }
        _ => Err(field.problem("give either `list` or `struct`")),
    }
}

fn with_options(name: &str, spec: &column::Column, field: &Field) -> Checked<Column> {
    let ty = match (&spec.ty, spec.list.is_some() || spec.fields.is_some()) {
        (Some(ty), false) => column_type(ty, &field.key("type"), 0)?,
        (None, true) => nested_type(&spec.list, &spec.fields, field, 0)?,
        _ => return Err(field.problem("give one of `type`, `list` and `struct`")),
    };
    let is_timestamp = ty == ColumnType::Timestamp && spec.metadata.is_none();
    let is_header = spec.metadata == Some(column::Metadata::Header);
    let timestamps = "a timestamp in the record's value";
    for (key, given, applies, to) in [
        ("unit", spec.unit.is_some(), is_timestamp, timestamps),
        ("timezone", spec.timezone.is_some(), is_timestamp, timestamps),
        (
            "format",
            spec.format.is_some(),
            is_timestamp || ty == ColumnType::Date,
            "a timestamp or a date",
        ),
        ("header", spec.header.is_some(), is_header, "`metadata: header`"),
    ] {
        if given && !applies {
            return Err(field.key(key).key_problem(format!("`{key}` applies only to {to}")));
        }
    }
    if spec
        .format
        .as_ref()
        .is_some_and(|format| StrftimeItems::new(format).parse().is_err() || !format.contains('%'))
    {
        let message = "this is not a strftime pattern, such as \"%d/%m/%Y %H:%M\"";
        return Err(field.key("format").problem(message));
    }
    let timezone = spec.timezone.as_ref().map(|zone| {
        let zones = chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
        zone.parse().map_err(|_| field.key("timezone").problem(unknown("time zone", zone, zones)))
    });
    let header = spec.header.as_deref().unwrap_or(name);
    Ok(Column {
        name: name.to_owned(),
        required: spec.required.unwrap_or(false),
        metadata: spec.metadata.map(|kind| metadata(kind, header, &ty, field)).transpose()?,
        unit: spec.unit.map(|unit| match unit {
            Unit::S => TimestampUnit::Seconds,
            Unit::Ms => TimestampUnit::Milliseconds,
            Unit::Us => TimestampUnit::Microseconds,
            Unit::Ns => TimestampUnit::Nanoseconds,
        }),
        format: spec.format.clone(),
        timezone: timezone.transpose()?,
        ty,
    })
}

fn metadata(
    kind: column::Metadata,
    header: &str,
    ty: &ColumnType,
    field: &Field,
) -> Checked<Metadata> {
    use ColumnType::{Bool, Bytes, Int32, Int64, Json, String, Timestamp, UInt64};
    let (metadata, types): (_, &[ColumnType]) = match kind {
        column::Metadata::Key => (Metadata::Key, &[String, Bytes]),
        column::Metadata::Headers => (Metadata::Headers, &[Json]),
        column::Metadata::Header => (Metadata::Header(header.to_owned()), &[String, Bytes]),
        column::Metadata::Offset => (Metadata::Offset, &[Int64, UInt64]),
        column::Metadata::Partition => (Metadata::Partition, &[Int32, Int64]),
        column::Metadata::Timestamp => (Metadata::Timestamp, &[Timestamp]),
        column::Metadata::Topic => (Metadata::Topic, &[String]),
        column::Metadata::Tombstone => (Metadata::Tombstone, &[Bool]),
    };
    if types.contains(ty) {
        return Ok(metadata);
    }
    let types: Vec<_> = types.iter().map(ColumnType::to_string).collect();
    Err(field.key("type").problem(format!("this metadata is {}, not {ty}", types.join(" or "))))
}
