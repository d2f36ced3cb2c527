//! Protobuf messages, by the names of their fields.

mod schema;

use chrono::NaiveDate;
use prost_reflect::{
    DynamicMessage, FileDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value,
};
use tailrace_model::schema::TimestampUnit::Microseconds;
use tailrace_model::time::SECOND;

pub use self::schema::{compile, named_message};
use super::avro::zigzag;
use super::problem::Problem;
use super::scalar::Scalar;
use super::slot::{Filled, Slot};

pub fn read(message: &MessageDescriptor, record: &[u8], row: Slot) -> Filled {
    let decoded = DynamicMessage::decode(message.clone(), record).map_err(|error| {
        Problem::malformed(format!("the record is not a `{}`: {error}", message.full_name()))
    })?;
    fields(&decoded, row)
}

/// After a schema's id comes the way to one of its messages: a count, and that many indexes.
pub fn read_indexed(file: &FileDescriptor, mut record: &[u8], row: Slot) -> Filled {
    let mut next = || usize::try_from(zigzag(&mut record)?).ok();
    let mut find = || {
        let count = next()?;
        let outer = file.messages().nth(if count == 0 { 0 } else { next()? })?;
        (1..count).try_fold(outer, |outer, _| outer.child_messages().nth(next()?))
    };
    let message = find().ok_or_else(|| {
        Problem::malformed("the indexes after the schema's id name none of its messages")
    })?;
    read(&message, record, row)
}

/// A field that cannot tell unset from its default has the default. Any other unset one is null.
fn fields(message: &DynamicMessage, slot: Slot) -> Filled {
    slot.object(|members| {
        message.descriptor().fields().try_for_each(|field| match members.slot(field.name()) {
            Slot::Unused => Ok(()),
            slot if field.supports_presence() && !message.has_field(&field) => {
                match field.field_descriptor_proto().default_value {
                    Some(_) => value(&field.default_value(), &field.kind(), slot),
                    None => slot.scalar(Scalar::Null),
                }
            }
            slot => value(&message.get_field(&field), &field.kind(), slot),
        })
    })
}

fn value(held: &Value, kind: &Kind, slot: Slot) -> Filled {
    match *held {
        _ if slot.is_unused() => Ok(()),
        Value::Bool(held) => slot.scalar(Scalar::Bool(held)),
        Value::I32(held) => slot.scalar(Scalar::Int(held.into())),
        Value::I64(held) => slot.scalar(Scalar::Int(held)),
        Value::U32(held) => slot.scalar(Scalar::Int(held.into())),
        Value::U64(held) => slot.scalar(Scalar::UInt(held)),
        Value::F32(held) => slot.scalar(Scalar::Float32(held)),
        Value::F64(held) => slot.scalar(Scalar::Float64(held)),
        Value::String(ref held) => slot.scalar(Scalar::Text(held.as_bytes())),
        Value::Bytes(ref held) => slot.scalar(Scalar::Bytes(held)),
        Value::EnumNumber(number) => match kind.as_enum().and_then(|e| e.get_value(number)) {
            Some(member) if member.full_name() == "google.protobuf.NULL_VALUE" => {
                slot.scalar(Scalar::Null)
            }
            Some(member) => slot.scalar(Scalar::Symbol(member.name(), number.into())),
            None => slot.scalar(Scalar::Int(number.into())),
        },
        Value::Message(ref held) => message(held, slot),
        Value::List(ref held) => {
            slot.array(|items| held.iter().try_for_each(|item| value(item, kind, items.slot())))
        }
        Value::Map(ref held) => {
            let entry = kind.as_message().map(|entry| entry.map_entry_value_field().kind());
            let kind = entry.as_ref().unwrap_or(kind);
            // A replay must give the same JSON, and the same error.
            let mut entries: Vec<_> = held.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            slot.object(|members| {
                entries
                    .iter()
                    .try_for_each(|(key, held)| value(held, kind, members.slot(&text(key))))
            })
        }
    }
}

/// A well-known type is the value that it stands for.
fn message(message: &DynamicMessage, slot: Slot) -> Filled {
    let descriptor = message.descriptor();
    let number = |field| match message.get_field_by_number(field).as_deref() {
        Some(&Value::I32(number)) => i64::from(number),
        Some(&Value::I64(number)) => number,
        _ => 0,
    };
    let micros = |seconds: i64, nanos: i64| {
        seconds.saturating_mul(SECOND).saturating_add(nanos.div_euclid(1_000))
    };
    match (descriptor.package_name(), descriptor.name()) {
        ("google.protobuf", "Timestamp") => {
            slot.scalar(Scalar::Instant(micros(number(1), number(2)), Microseconds))
        }
        ("google.protobuf", "Duration") => {
            let nanos = i128::from(number(1)) * 1_000_000_000 + i128::from(number(2));
            slot.scalar(Scalar::Decimal(&nanos.to_be_bytes(), 9))
        }
        ("google.type", "TimeOfDay") => {
            let minutes = number(1).saturating_mul(60).saturating_add(number(2));
            let seconds = minutes.saturating_mul(60).saturating_add(number(3));
            slot.scalar(Scalar::TimeOfDay(micros(seconds, number(4)), Microseconds))
        }
        ("google.type", "Date") => {
            let (year, month, day) = (number(1), number(2), number(3));
            match NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32) {
                Some(date) => slot.scalar(Scalar::Date(date.to_epoch_days().into())),
                None => {
                    slot.scalar(Scalar::Text(format!("{year:04}-{month:02}-{day:02}").as_bytes()))
                }
            }
        }
        ("confluent.type", "Decimal") => match message.get_field_by_number(1).as_deref() {
            Some(Value::Bytes(unscaled)) => slot.scalar(Scalar::Decimal(unscaled, number(3))),
            _ => fields(message, slot),
        },
        ("google.protobuf", "Value") => match message.fields().next() {
            Some((field, held)) => value(held, &field.kind(), slot),
            None => slot.scalar(Scalar::Null),
        },
        (package, name) => match descriptor.get_field(1).filter(|_| is_wrapper(package, name)) {
            Some(field) => value(&message.get_field(&field), &field.kind(), slot),
            None => fields(message, slot),
        },
    }
}

fn is_wrapper(package: &str, name: &str) -> bool {
    match package {
        "google.protobuf" => name == "Struct" || (name.ends_with("Value") && name != "EnumValue"),
        "google.type" => name == "Decimal",
        _ => false,
    }
}

fn text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(key) => key.to_string(),
        MapKey::I32(key) => key.to_string(),
        MapKey::I64(key) => key.to_string(),
        MapKey::U32(key) => key.to_string(),
        MapKey::U64(key) => key.to_string(),
        MapKey::String(key) => key.clone(),
    }
}
