//! Debezium's change envelope: each event becomes the row that it leaves, or the row that it deletes.

mod json;
mod types;

use tailrace_model::plan::DELETED;

use self::json::JsonEvents;
pub use self::types::{VARIABLE_DECIMAL, logical_type};
use super::fields::Fields;
use super::problem::{Problem, excerpt};
use super::scalar::Scalar;
use super::slot::Slot;
use super::writer_schema::WriterSchemas;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Upsert,
    Delete,
    /// It changes no row.
    Nothing,
}

impl Operation {
    /// `op` is the field of that name, as JSON.
    pub fn named(op: Option<&[u8]>) -> Result<Self, Problem> {
        Err(Problem::malformed(match op {
            Some(br#""c""# | br#""r""# | br#""u""#) => return Ok(Self::Upsert),
            Some(br#""d""#) => return Ok(Self::Delete),
            Some(br#""m""#) => return Ok(Self::Nothing),
            Some(br#""t""#) => "the table was truncated, which no row can express: empty its copy \
                                by hand, and set this record aside with `on_error`"
                .to_owned(),
            Some(other) => format!("{} is not a Debezium operation", excerpt(other)),
            None => "the record has no `op`, so it is not a Debezium event: if the connector \
                     unwraps its events, remove `envelope`"
                .to_owned(),
        }))
    }

    /// Which of an event's rows counts.
    pub fn row<T>(self, before: Option<T>, after: Option<T>) -> Result<Option<T>, Problem> {
        match (self, before, after) {
            (Self::Nothing, ..) => Ok(None),
            (Self::Upsert, _, Some(row)) | (Self::Delete, Some(row), _) => Ok(Some(row)),
            (Self::Upsert, ..) => Err(Problem::malformed("the event has no row in `after`")),
            (Self::Delete, ..) => Err(Problem::malformed(
                "the delete has no row in `before`: give the table a primary key or a replica \
                 identity",
            )),
        }
    }
}

pub struct Changes {
    /// For keys too, which are often JSON beside Avro values.
    json: JsonEvents,
    pub avro: Option<WriterSchemas>,
    /// The column that marks a delete, if it is used.
    deleted: Option<usize>,
}

impl Changes {
    pub fn new(avro: Option<WriterSchemas>, decimals_as_text: bool, fields: &mut Fields) -> Self {
        let deleted = fields.look_up(DELETED.as_bytes());
        Self { json: JsonEvents::new(decimals_as_text), avro, deleted }
    }

    /// Compaction may leave nothing of a delete but its tombstone, so that deletes too, by its key.
    pub fn read(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        fields: &mut Fields,
        row: usize,
    ) -> Result<Operation, Problem> {
        let event = match (value, &self.avro) {
            (Some(value), Some(avro)) => Some(avro.read_change(value, Slot::Row(fields, row))?),
            (Some(value), None) => self.json.read_event(value, Slot::Row(fields, row))?,
            (None, _) => None,
        };
        let operation = match (event, key, &self.avro) {
            (Some(operation), ..) => operation,
            (None, Some(key), Some(avro)) if avro.is_framed(key) => {
                avro.read(key, Slot::Row(fields, row)).map(|()| Operation::Delete)?
            }
            (None, Some(key @ [b'{', ..]), _) => self.json.read_key(key, Slot::Row(fields, row))?,
            (None, ..) => Operation::Nothing,
        };
        if let Some(index) = self.deleted.filter(|_| operation != Operation::Nothing) {
            let builder = &mut fields.builders[index];
            builder.truncate(row);
            Scalar::Bool(operation == Operation::Delete).push(builder)?;
        }
        Ok(operation)
    }
}
