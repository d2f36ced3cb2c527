//! Debezium's events as Kafka Connect's JSON converter writes them, with or without a schema.

use std::collections::VecDeque;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiter::{Jiter, Peek};
use tailrace_model::schema::TimestampUnit::Microseconds;

use super::Operation;
use super::types::Type;
use crate::format::decode::as_utf8;
use crate::format::decode::builder::Values;
use crate::format::decode::json::{not_an_object, span};
use crate::format::decode::number::integer;
use crate::format::decode::problem::Problem;
use crate::format::decode::scalar::Scalar;
use crate::format::decode::slot::{Filled, Slot};

/// Enough for the keys and the values of a few versions of a table.
const REMEMBERED_SCHEMAS: usize = 8;
/// As milliseconds, counts below this reach the year 2286. As microseconds, they end in April 1970.
const LIKELY_MILLISECONDS: u64 = 10_000_000_000_000;

pub struct JsonEvents {
    /// Each event repeats its schema, so those seen last are kept by their text.
    schemas: VecDeque<(Vec<u8>, Type)>,
    values: ValueReader,
}

struct ValueReader {
    decimals_as_text: bool,
    decoded: Vec<u8>,
}

impl JsonEvents {
    pub fn new(decimals_as_text: bool) -> Self {
        let values = ValueReader { decimals_as_text, decoded: Vec::new() };
        Self { schemas: VecDeque::new(), values }
    }

    /// Nothing for a tombstone.
    pub fn read_event(&mut self, record: &[u8], row: Slot) -> Result<Option<Operation>, Problem> {
        let record = as_utf8(record)?;
        if record.trim_ascii() == b"null" {
            return Ok(None);
        }
        let [schema, payload, mut op, mut before, mut after] =
            members(record, ["schema", "payload", "op", "before", "after"])?;
        match payload.filter(|_| op.is_none()) {
            Some(b"null") => return Ok(None),
            Some(payload) => [op, before, after] = members(payload, ["op", "before", "after"])?,
            None => {}
        }
        let operation = Operation::named(op)?;
        let image = |name, text| Some((name, present(text)?));
        if let Some((name, text)) = operation.row(image("before", before), image("after", after))? {
            let ty = described(&mut self.schemas, schema)?.member(0, name);
            self.values.read_row(text, ty, row)?;
        }
        Ok(Some(operation))
    }

    /// The key of a tombstone.
    pub fn read_key(&mut self, key: &[u8], row: Slot) -> Result<Operation, Problem> {
        let (schema, key) = match members(as_utf8(key)?, ["schema", "payload"])? {
            [Some(_), Some(b"null")] => return Ok(Operation::Nothing),
            [schema @ Some(_), Some(payload @ [b'{', ..])] => (schema, payload),
            _ => (None, key),
        };
        self.values.read_row(key, described(&mut self.schemas, schema)?, row)?;
        Ok(Operation::Delete)
    }
}

fn present(text: Option<&[u8]>) -> Option<&[u8]> {
    text.filter(|text| *text != b"null")
}

fn described<'a>(
    known: &'a mut VecDeque<(Vec<u8>, Type)>,
    schema: Option<&[u8]>,
) -> Result<&'a Type, Problem> {
    let Some(schema) = present(schema) else { return Ok(&Type::Unknown) };
    if let Some(at) = known.iter().position(|(text, _)| text == schema) {
        return Ok(&known[at].1);
    }
    let ty = Type::parse(schema).map_err(|why| {
        Problem::malformed(format!("the event's `schema` is not Kafka Connect's: {why:.200}"))
    })?;
    known.truncate(REMEMBERED_SCHEMAS - 1);
    known.push_front((schema.to_vec(), ty));
    Ok(&known[0].1)
}

/// Checks a whole object, its nesting included, and gives the texts of these members.
fn members<'a, const N: usize>(
    object: &'a [u8],
    names: [&str; N],
) -> Result<[Option<&'a [u8]>; N], Problem> {
    let (mut jiter, mut found) = (Jiter::new(object), [None; N]);
    if !matches!(jiter.peek(), Ok(Peek::Object)) {
        return Err(not_an_object(object));
    }
    let mut next = jiter.known_object()?;
    while let Some(key) = next {
        let wanted = names.iter().position(|name| *name == key);
        let peek = jiter.peek()?;
        let text = span(&mut jiter, peek, 1)?;
        if let Some(index) = wanted {
            found[index] = Some(text);
        }
        next = jiter.next_key()?;
    }
    jiter.finish()?;
    Ok(found)
}

impl ValueReader {
    fn read_row(&mut self, text: &[u8], ty: &Type, row: Slot) -> Filled {
        let mut jiter = Jiter::new(text);
        let peek = jiter.peek()?;
        self.read(&mut jiter, peek, ty, row)
    }

    fn read(&mut self, jiter: &mut Jiter, peek: Peek, ty: &Type, slot: Slot) -> Filled {
        if slot.is_unused() {
            return Ok(jiter.known_skip(peek)?);
        }
        let assumed = matches!(ty, Type::Unknown).then(|| self.assume(&slot, peek)).flatten();
        match (peek, assumed.as_ref().unwrap_or(ty)) {
            (Peek::Null, _) => {
                jiter.known_null()?;
                slot.scalar(Scalar::Null)
            }
            (Peek::True | Peek::False, _) => slot.scalar(Scalar::Bool(jiter.known_bool(peek)?)),
            (Peek::Object, Type::Decimal(_)) => {
                let object = span(jiter, peek, 1)?;
                let [Some(scale), Some(value)] = members(object, ["scale", "value"])? else {
                    return Err(Problem::value(object, "is not a decimal's `scale` and `value`"));
                };
                self.read_row(value, &Type::Decimal(integer(scale, "a scale")?), slot)
            }
            (Peek::Object, ty) => slot.object(|members| {
                let (mut next, mut place) = (jiter.known_object()?, 0);
                while let Some(name) = next {
                    let (ty, slot) = (ty.member(place, name), members.slot(name));
                    let peek = jiter.peek()?;
                    self.read(jiter, peek, ty, slot)?;
                    (next, place) = (jiter.next_key()?, place + 1);
                }
                Ok(())
            }),
            (Peek::Array, ty) => slot.array(|items| {
                let mut next = jiter.known_array()?;
                while let Some(peek) = next {
                    self.read(jiter, peek, ty.item(), items.slot())?;
                    next = jiter.array_step()?;
                }
                Ok(())
            }),
            (Peek::String, &Type::Decimal(scale)) => {
                let remedy = "if the connector's decimal.handling.mode is `string`, set \
                              `decimal_handling: string`";
                slot.scalar(Scalar::Decimal(self.base64(jiter.known_str()?, remedy)?, scale))
            }
            (Peek::String, Type::Bytes) => {
                let remedy = "for plain text, declare it as string";
                slot.scalar(Scalar::Bytes(self.base64(jiter.known_str()?, remedy)?))
            }
            (Peek::String, _) => slot.scalar(Scalar::Document(jiter.known_str()?.as_bytes())),
            (_, ty) => number(jiter.known_number_bytes(peek)?, ty, slot),
        }
    }

    /// What Debezium writes by default for a column of this type.
    fn assume(&self, slot: &Slot, peek: Peek) -> Option<Type> {
        let Slot::Column(builder) = slot else { return None };
        match &builder.values {
            Values::Decimal { .. } if self.decimals_as_text && peek == Peek::String => None,
            Values::Decimal { scale, .. } => Some(Type::Decimal((*scale).into())),
            Values::Bytes(..) => Some(Type::Bytes),
            Values::Date(..) => Some(Type::Date),
            Values::Timestamp(_, reader) => reader.unit().map(Type::Time),
            _ => None,
        }
    }

    fn base64(&mut self, text: &str, remedy: &str) -> Result<&[u8], Problem> {
        self.decoded.clear();
        match BASE64.decode_vec(text, &mut self.decoded) {
            Ok(()) => Ok(&self.decoded),
            Err(_) => Err(Problem::value(text.as_bytes(), &format!("is not base64: {remedy}"))),
        }
    }
}

fn number(text: &[u8], ty: &Type, slot: Slot) -> Filled {
    let count = || integer::<i64>(text, "a time");
    let is_timestamp =
        matches!(&slot, Slot::Column(builder) if matches!(builder.values, Values::Timestamp(..)));
    slot.scalar(match *ty {
        Type::Date => Scalar::Date(count()?),
        Type::Time(unit) => Scalar::LocalTime(count()?, unit),
        Type::TimeOfDay(unit) => Scalar::TimeOfDay(count()?, unit),
        Type::Unknown if is_timestamp => match count()? {
            count if (1..LIKELY_MILLISECONDS).contains(&count.unsigned_abs()) => {
                let complaint = "is ambiguous in an event with no schema, as it may count \
                                 milliseconds or microseconds: give the column a `unit`";
                return Err(Problem::value(text, complaint));
            }
            count => Scalar::LocalTime(count, Microseconds),
        },
        _ => Scalar::Number(text),
    })
}
