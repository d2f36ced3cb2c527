//! Avro's binary encoding, read in place. The library's own reader would build a tree of values,
//! and allocate whatever a damaged length asked for.

mod schema;

use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, RecordSchema, UuidSchema};
use tailrace_model::schema::TimestampUnit::{Microseconds, Milliseconds, Nanoseconds};

pub use self::schema::AvroSchema;
use super::debezium::{Operation, VARIABLE_DECIMAL};
use super::json::MAX_NESTING;
use super::problem::Problem;
use super::scalar::Scalar;
use super::slot::{Filled, Slot};

/// A null or an empty record takes no bytes, so a few could claim any number of them.
const VALUES_A_BYTE: usize = 16;
const SPARE_VALUES: usize = 1 << 16;

impl AvroSchema {
    pub fn read(&self, record: &[u8], row: Slot) -> Filled {
        let mut datum = Datum::new(self, record);
        datum.value(&self.root, row, 0)?;
        datum.end()
    }

    /// Reads the row that a Debezium event has before a delete, or after any other change.
    pub fn read_change(&self, record: &[u8], row: Slot) -> Result<Operation, Problem> {
        let Schema::Record(envelope) = &self.root else { return Operation::named(None) };
        let mut datum = Datum { documents: true, ..Datum::new(self, record) };
        let (mut before, mut after, mut op) = (None, None, None);
        for field in &envelope.fields {
            let mut slot = Slot::Unused;
            match field.name.as_str() {
                "before" => before = Some((&field.schema, datum)),
                "after" => after = Some((&field.schema, datum)),
                "op" => slot = Slot::Json(op.insert(Vec::new())),
                _ => {}
            }
            datum.value(&field.schema, slot, 1)?;
        }
        datum.end()?;
        let operation = Operation::named(op.as_deref())?;
        // A union's first branch is its null.
        let present = |(schema, datum): &(&Schema, Datum)| match schema {
            Schema::Union(union) if union.variants().first() == Some(&Schema::Null) => {
                datum.rest.first() != Some(&0)
            }
            _ => true,
        };
        if let Some((schema, mut datum)) =
            operation.row(before.filter(present), after.filter(present))?
        {
            datum.value(schema, row, 1)?;
        }
        Ok(operation)
    }
}

/// What is left of a record.
#[derive(Clone, Copy)]
struct Datum<'a> {
    schema: &'a AvroSchema,
    rest: &'a [u8],
    values_left: usize,
    /// Whether a string may be a JSON document.
    documents: bool,
}

impl<'a> Datum<'a> {
    fn new(schema: &'a AvroSchema, record: &'a [u8]) -> Self {
        let values_left = SPARE_VALUES + record.len().saturating_mul(VALUES_A_BYTE);
        Self { schema, rest: record, values_left, documents: false }
    }

    fn end(&self) -> Filled {
        match self.rest.len() {
            0 => Ok(()),
            left => Err(malformed(&format!("{left} bytes are left after its last field"))),
        }
    }

    fn value(&mut self, schema: &'a Schema, slot: Slot, depth: usize) -> Filled {
        self.values_left = (self.values_left.checked_sub(1))
            .ok_or_else(|| malformed("it claims far more values than it has bytes"))?;
        match schema {
            Schema::Union(union) => {
                let branch = self.pick(union.variants(), "a union's branch")?.1;
                self.value(branch, slot, depth)
            }
            Schema::Ref { name } => match self.schema.named.get(name) {
                Some(named) => self.value(named, slot, depth),
                None => Err(malformed(&format!("its schema does not define `{name}`"))),
            },
            Schema::Record(_) | Schema::Array(_) | Schema::Map(_) if depth >= MAX_NESTING => {
                Err(malformed(&format!("it is nested over {MAX_NESTING} deep")))
            }
            Schema::Record(record) if is_variable_decimal(record) => {
                let scale = self.long()?;
                slot.scalar(Scalar::Decimal(self.bytes()?, scale))
            }
            Schema::Record(record) => slot.object(|members| {
                record.fields.iter().try_for_each(|field| {
                    self.value(&field.schema, members.slot(&field.name), depth + 1)
                })
            }),
            Schema::Array(array) => slot.array(|items| {
                self.blocks(|datum| datum.value(&array.items, items.slot(), depth + 1))
            }),
            Schema::Map(map) => slot.object(|members| {
                self.blocks(|datum| {
                    let key = str::from_utf8(datum.bytes()?)
                        .map_err(|_| malformed("a map's key is not UTF-8"))?;
                    datum.value(&map.types, members.slot(key), depth + 1)
                })
            }),
            _ => self.scalar(schema, slot),
        }
    }

    fn scalar(&mut self, schema: &'a Schema, slot: Slot) -> Filled {
        let value = match schema {
            Schema::Boolean => match self.array()? {
                [byte @ (0 | 1)] => Scalar::Bool(byte == 1),
                _ => return Err(malformed("a boolean is neither 0 nor 1")),
            },
            Schema::Int | Schema::Long => Scalar::Int(self.long()?),
            Schema::Float => Scalar::Float32(f32::from_le_bytes(self.array()?)),
            Schema::Double => Scalar::Float64(f64::from_le_bytes(self.array()?)),
            Schema::Bytes => Scalar::Bytes(self.bytes()?),
            Schema::String if self.documents => Scalar::Document(self.bytes()?),
            Schema::String | Schema::Uuid(UuidSchema::String) => Scalar::Text(self.bytes()?),
            Schema::Uuid(uuid) => {
                let fixed = matches!(uuid, UuidSchema::Fixed(_));
                let bytes = if fixed { self.take(16)? } else { self.bytes()? };
                let uuid = apache_avro::Uuid::from_slice(bytes)
                    .map_err(|_| malformed("a UUID does not have 16 bytes"))?;
                let mut text = [0; 36];
                return slot
                    .scalar(Scalar::Text(uuid.hyphenated().encode_lower(&mut text).as_bytes()));
            }
            Schema::Fixed(fixed) | Schema::Duration(fixed) => Scalar::Bytes(self.take(fixed.size)?),
            Schema::Enum(symbols) => {
                let (number, name) = self.pick(&symbols.symbols, "an enum's symbol")?;
                Scalar::Symbol(name, number)
            }
            Schema::Decimal(decimal) => {
                let unscaled = match &decimal.inner {
                    InnerDecimalSchema::Bytes => self.bytes()?,
                    InnerDecimalSchema::Fixed(fixed) => self.take(fixed.size)?,
                };
                Scalar::Decimal(unscaled, decimal.scale.try_into().unwrap_or(i64::MAX))
            }
            Schema::BigDecimal => {
                let rest = self.bytes()?;
                let mut inner = Datum { rest, ..*self };
                Scalar::Decimal(inner.bytes()?, inner.long()?)
            }
            Schema::Date => Scalar::Date(self.long()?),
            Schema::TimeMillis => Scalar::TimeOfDay(self.long()?, Milliseconds),
            Schema::TimeMicros => Scalar::TimeOfDay(self.long()?, Microseconds),
            Schema::TimestampMillis => Scalar::Instant(self.long()?, Milliseconds),
            Schema::TimestampMicros => Scalar::Instant(self.long()?, Microseconds),
            Schema::TimestampNanos => Scalar::Instant(self.long()?, Nanoseconds),
            Schema::LocalTimestampMillis => Scalar::LocalTime(self.long()?, Milliseconds),
            Schema::LocalTimestampMicros => Scalar::LocalTime(self.long()?, Microseconds),
            Schema::LocalTimestampNanos => Scalar::LocalTime(self.long()?, Nanoseconds),
            _ => Scalar::Null,
        };
        slot.scalar(value)
    }

    /// An array's or a map's items come in blocks. A negative count is followed by a size.
    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Filled) -> Filled {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            } else if count < 0 {
                self.long()?;
            }
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    fn pick<T>(&mut self, choices: &'a [T], what: &str) -> Result<(i64, &'a T), Problem> {
        let number = self.long()?;
        match usize::try_from(number).ok().and_then(|index| choices.get(index)) {
            Some(choice) => Ok((number, choice)),
            None => Err(malformed(&format!("{what} is number {number}, of {}", choices.len()))),
        }
    }

    #[inline]
    fn long(&mut self) -> Result<i64, Problem> {
        zigzag(&mut self.rest).ok_or_else(|| malformed("a number is cut off, or too long"))
    }

    fn bytes(&mut self) -> Result<&'a [u8], Problem> {
        let length = self.long()?;
        self.take(length.try_into().unwrap_or(usize::MAX))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Problem> {
        self.rest.split_off(..length).ok_or_else(|| malformed("it is cut off before its end"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Problem> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }
}

/// Takes a signed number of varying length from the start of `bytes`.
#[inline]
pub fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            let fits = shift < 63 || byte < 2;
            return fits.then_some((value >> 1).cast_signed() ^ -(value & 1).cast_signed());
        }
    }
    None
}

fn is_variable_decimal(record: &RecordSchema) -> bool {
    matches!(&record.fields[..], [scale, value]
        if matches!((&scale.schema, &value.schema), (Schema::Int, Schema::Bytes)))
        && record.name.fullname(None) == VARIABLE_DECIMAL
}

#[cold]
fn malformed(how: &str) -> Problem {
    Problem::malformed(format!("the record does not fit its Avro schema: {how}"))
}
