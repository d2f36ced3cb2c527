//! A value whose type its format has told, and how it fills a column of any type.
//!
//! Where the two types differ, the value is spelled as text and read as JSON would be, so that
//! every format is exact in the same way, and refuses in the same words.

use arrow::datatypes::i256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiter::Jiter;
use tailrace_model::schema::TimestampUnit;
use tailrace_model::time::{Micros, SECOND};

use super::builder::{Builder, Values};
use super::problem::Problem;
use super::{check_utf8, json};
use crate::format::compact_json;
use crate::format::encode::{TimeWriter, write_json_string};

/// Past this, a scale is damage, and spelling it out would take any amount of memory.
const MAX_SCALE: u64 = 1_000;

#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float32(f32),
    Float64(f64),
    /// As JSON spells one.
    Number(&'a [u8]),
    /// Not yet checked to be UTF-8.
    Text(&'a [u8]),
    /// Text that is taken as JSON by a column that holds JSON.
    Document(&'a [u8]),
    Bytes(&'a [u8]),
    /// The unscaled value, in big-endian two's complement, and the scale.
    Decimal(&'a [u8], i64),
    /// An enum's member, and its number.
    Symbol(&'a str, i64),
    /// Days since the Unix epoch.
    Date(i64),
    /// A count since the Unix epoch.
    Instant(i64, TimestampUnit),
    /// The same, on a clock in no stated zone.
    LocalTime(i64, TimestampUnit),
    TimeOfDay(i64, TimestampUnit),
}

impl Scalar<'_> {
    #[inline]
    pub fn push(self, builder: &mut Builder) -> Result<(), Problem> {
        use Scalar::*;
        match (self, &mut builder.values) {
            (Null, _) => {
                builder.push_null();
                return Ok(());
            }
            (Bool(value), Values::Bool(values)) => values.push(value),
            (Int(value), Values::Int64(values)) => values.push(value),
            (Float64(value), Values::Float64(values)) if !value.is_nan() => values.push(value),
            (Date(days), Values::Date(values, reader)) => values.push(reader.day(days)?),
            (Instant(count, unit) | LocalTime(count, unit), Values::Timestamp(values, reader)) => {
                values.push(reader.instant(micros(count, unit), matches!(self, LocalTime(..)))?);
            }
            (Document(text), Values::Json(offsets, data)) if is_json(text) => {
                compact_json(text, data);
                offsets.push(data.len())?;
            }
            (_, Values::Json(offsets, data)) => {
                self.write_json(data)?;
                offsets.push(data.len())?;
            }
            _ => return self.convert(builder),
        }
        builder.end_value();
        Ok(())
    }

    fn convert(self, builder: &mut Builder) -> Result<(), Problem> {
        use Scalar::*;
        match (self, &builder.values) {
            (Text(bytes) | Document(bytes) | Bytes(bytes), Values::Bytes(..)) => {
                builder.push_verbatim(bytes)
            }
            (Document(text), Values::List(..) | Values::Struct(..)) if is_json(text) => {
                json::read_text(text, builder, &mut Vec::new())
            }
            (Text(text) | Document(text), _) | (Bytes(text), Values::String(..)) => {
                builder.push_text(checked(text)?)
            }
            (Bytes(bytes), _) => Err(Problem::value(bytes, "is binary: declare it as bytes")),
            (
                Symbol(_, count)
                | Date(count)
                | Instant(count, _)
                | LocalTime(count, _)
                | TimeOfDay(count, _),
                Values::Int32(_) | Values::Int64(_) | Values::UInt64(_),
            ) => Int(count).push(builder),
            (Symbol(name, _), _) => Text(name.as_bytes()).convert(builder),
            (Int(value), _) => builder.push_literal(itoa::Buffer::new().format(value).as_bytes()),
            (UInt(value), _) => builder.push_literal(itoa::Buffer::new().format(value).as_bytes()),
            (Number(text), _) => builder.push_literal(text),
            _ => {
                let mut text = Vec::with_capacity(48);
                match self.spell(&mut text)? {
                    Spelling::Bare => builder.push_literal(&text),
                    Spelling::Quoted if matches!(builder.values, Values::Bytes(..)) => {
                        builder.push_verbatim(&text)
                    }
                    Spelling::Quoted => builder.push_text(&text),
                }
            }
        }
    }

    pub fn write_json(self, out: &mut Vec<u8>) -> Result<(), Problem> {
        if let Self::Text(text) | Self::Document(text) = self {
            write_json_string(&String::from_utf8_lossy(checked(text)?), out);
        } else {
            let start = out.len();
            if let Spelling::Quoted = self.spell(out)? {
                out.insert(start, b'"');
                out.push(b'"');
            }
        }
        Ok(())
    }

    /// Only `Text` and `Document` can need escaping: the schemas' languages keep symbols plain.
    fn spell(self, out: &mut Vec<u8>) -> Result<Spelling, Problem> {
        let mut put = |text: &[u8], spelling| {
            out.extend_from_slice(text);
            Ok(spelling)
        };
        let (bare, quoted) = (Spelling::Bare, Spelling::Quoted);
        match self {
            Self::Null => put(b"null", bare),
            Self::Bool(value) => put(if value { b"true" } else { b"false" }, bare),
            Self::Int(value) => put(itoa::Buffer::new().format(value).as_bytes(), bare),
            Self::UInt(value) => put(itoa::Buffer::new().format(value).as_bytes(), bare),
            Self::Float32(value) if value.is_finite() => {
                put(ryu::Buffer::new().format_finite(value).as_bytes(), bare)
            }
            Self::Float32(value) => Self::Float64(value.into()).spell(out),
            Self::Float64(value) if value.is_nan() => put(b"NaN", quoted),
            Self::Float64(f64::INFINITY) => put(b"Infinity", quoted),
            Self::Float64(f64::NEG_INFINITY) => put(b"-Infinity", quoted),
            Self::Float64(value) => put(ryu::Buffer::new().format_finite(value).as_bytes(), bare),
            Self::Number(text) => put(text, bare),
            Self::Text(text) | Self::Document(text) => put(text, quoted),
            Self::Symbol(name, _) => put(name.as_bytes(), quoted),
            Self::Bytes(bytes) => put(BASE64.encode(bytes).as_bytes(), quoted),
            Self::Decimal(unscaled, scale) => spell_decimal(unscaled, scale, out).map(|()| bare),
            Self::Date(days) => {
                TimeWriter::default().write_date(days, out);
                Ok(quoted)
            }
            Self::Instant(count, unit) | Self::LocalTime(count, unit) => {
                TimeWriter::default().write_timestamp(micros(count, unit), out);
                out.pop_if(|_| matches!(self, Self::LocalTime(..)));
                Ok(quoted)
            }
            Self::TimeOfDay(count, unit) => put(clock(micros(count, unit)).as_bytes(), quoted),
        }
    }
}

/// How JSON would have it.
#[derive(Clone, Copy)]
enum Spelling {
    Bare,
    Quoted,
}

/// Rounded down. One that saturates is far outside the years that a column takes.
fn micros(count: i64, unit: TimestampUnit) -> Micros {
    match unit {
        TimestampUnit::Seconds => count.saturating_mul(SECOND),
        TimestampUnit::Milliseconds => count.saturating_mul(1_000),
        TimestampUnit::Microseconds => count,
        TimestampUnit::Nanoseconds => count.div_euclid(1_000),
    }
}

/// MySQL's times may be negative, or longer than a day.
fn clock(time: Micros) -> String {
    let (sign, time) = (if time < 0 { "-" } else { "" }, time.unsigned_abs());
    let (second, fraction) = (time / 1_000_000, time % 1_000_000);
    let whole = format!("{sign}{:02}:{:02}:{:02}", second / 3_600, second / 60 % 60, second % 60);
    if fraction == 0 { whole } else { format!("{whole}.{fraction:06}") }
}

fn spell_decimal(unscaled: &[u8], scale: i64, out: &mut Vec<u8>) -> Result<(), Problem> {
    let negative = unscaled.first().is_some_and(|byte| *byte >= 0x80);
    let fill = if negative { 0xff } else { 0 };
    let (padding, kept) = unscaled.split_at(unscaled.len().saturating_sub(32));
    let mut wide = [fill; 32];
    wide[32 - kept.len()..].copy_from_slice(kept);
    let value = i256::from_be_bytes(wide);
    if padding.iter().any(|byte| *byte != fill)
        || value.is_negative() != negative
        || scale.unsigned_abs() > MAX_SCALE
    {
        return Err(Problem::unsuitable("the decimal has too many digits to be read"));
    }
    let start = out.len() + usize::from(negative);
    match value.to_i128() {
        Some(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        None => out.extend_from_slice(value.to_string().as_bytes()),
    }
    let places = scale.unsigned_abs() as usize;
    if scale > 0 {
        let zeros = (places + 1).saturating_sub(out.len() - start);
        out.splice(start..start, std::iter::repeat_n(b'0', zeros));
        out.insert(out.len() - places, b'.');
    } else if value != i256::ZERO {
        out.resize(out.len() + places, b'0');
    }
    Ok(())
}

fn checked(text: &[u8]) -> Result<&[u8], Problem> {
    let complaint = "is not UTF-8 text: declare it as bytes";
    check_utf8(text).map(|()| text).map_err(|_| Problem::value(text, complaint))
}

fn is_json(text: &[u8]) -> bool {
    let mut jiter = Jiter::new(text);
    check_utf8(text).is_ok() && jiter.next_skip().and_then(|()| jiter.finish()).is_ok()
}
