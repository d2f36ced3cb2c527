//! Records to columns. Values go straight into the builders, which are cut back to the last good
//! row when a record turns out to be bad.

mod avro;
mod builder;
mod csv;
mod debezium;
mod fields;
mod json;
mod number;
mod plain_json;
mod problem;
mod protobuf;
mod scalar;
mod slot;
mod time;
mod writer_schema;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use tailrace_model::fault::Fault;
use tailrace_model::plan::Format;
use tailrace_model::schema::{ColumnType, Schema};

use self::csv::CsvReader;
pub use self::csv::csv_fields;
use self::debezium::{Changes, Operation};
use self::fields::Fields;
use self::problem::Problem;
use self::slot::Slot;
use self::writer_schema::{Language, WriterSchemas};
use super::{
    BYTE_ORDER_MARK, only_for_kafka_sources, parquet_has_no_records, raw_needs_one_column, unfit,
};
use crate::ResourceManager;

/// Gathers records into a batch.
pub struct Decoder {
    syntax: Syntax,
    schema: SchemaRef,
    fields: Fields,
    rows: usize,
    /// Where JSON strings are unescaped, kept so that no record allocates.
    tape: Vec<u8>,
}

enum Syntax {
    Json,
    Csv(CsvReader),
    Raw,
    Binary(WriterSchemas),
    Changes(Changes),
}

/// Whether a record gave a row, or why it is bad.
pub type Pushed = Result<bool, String>;

impl Decoder {
    /// `schema` has no metadata columns, and may be empty.
    pub fn new(format: &Format, schema: &Schema) -> Result<Self, Fault> {
        Self::with(format, schema, None)
    }

    /// As `new`, and also for formats whose schemas are in a file or a registry.
    pub fn for_messages(
        format: &Format,
        schema: &Schema,
        resources: &ResourceManager,
    ) -> Result<Self, Fault> {
        Self::with(format, schema, Some(resources))
    }

    fn with(
        format: &Format,
        schema: &Schema,
        resources: Option<&ResourceManager>,
    ) -> Result<Self, Fault> {
        let mut fields = Fields::new(&schema.columns).map_err(unfit)?;
        let load = |language, place| {
            WriterSchemas::new(language, place, resources.ok_or_else(only_for_kafka_sources)?)
        };
        let syntax = match format {
            Format::Json => Syntax::Json,
            Format::Csv(csv) => Syntax::Csv(CsvReader::new(csv, schema)),
            Format::Raw => match &schema.columns[..] {
                [] => Syntax::Raw,
                [only] if matches!(only.ty, ColumnType::Bytes | ColumnType::String) => Syntax::Raw,
                _ => return Err(raw_needs_one_column()),
            },
            Format::Parquet => return Err(parquet_has_no_records()),
            Format::Avro(place) => Syntax::Binary(load(Language::Avro, place)?),
            Format::Protobuf(place) => Syntax::Binary(load(Language::Protobuf, place)?),
            Format::Debezium(debezium) => {
                let avro = match &*debezium.format {
                    Format::Avro(place) => Some(load(Language::Avro, place)?),
                    _ => None,
                };
                Syntax::Changes(Changes::new(avro, debezium.decimals_as_text, &mut fields))
            }
        };
        Ok(Self { syntax, schema: schema.arrow(), fields, rows: 0, tape: Vec::new() })
    }

    /// Checks that the registry answers, if there is one.
    pub fn check(&mut self) -> Result<(), Fault> {
        self.writer_schemas().map_or(Ok(()), |schemas| schemas.check())
    }

    fn writer_schemas(&mut self) -> Option<&mut WriterSchemas> {
        match &mut self.syntax {
            Syntax::Binary(schemas) => Some(schemas),
            Syntax::Changes(changes) => changes.avro.as_mut(),
            Syntax::Json | Syntax::Csv(_) | Syntax::Raw => None,
        }
    }

    /// Adds a Kafka record. After a fault, which is no judgement of it, nothing has been added.
    #[inline]
    pub fn push_message(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<Pushed, Fault> {
        let (rows, is_change) = (self.rows, matches!(self.syntax, Syntax::Changes(_)));
        if let Some((schemas, record)) =
            self.writer_schemas().zip(value.or(key.filter(|_| is_change)))
        {
            schemas.fetch(record)?;
        }
        let pushed = match value {
            None if !is_change => self.push_null(),
            _ => {
                let read = self.read(key, value);
                self.settle(read)
            }
        };
        Ok(pushed.map(|()| self.rows > rows))
    }

    /// Adds one JSON object, CSV row or raw value. A bad record leaves nothing behind, and nor
    /// does an event that changes no row.
    pub fn push(&mut self, record: &[u8]) -> Result<(), String> {
        let read = self.read(None, Some(record));
        self.settle(read)
    }

    /// Adds a record that has no value at all: a row of nulls.
    pub fn push_null(&mut self) -> Result<(), String> {
        if let Some(name) = self.fields.first_required() {
            return Err(format!("the record has no value, but column `{name}` is required"));
        }
        self.settle(Ok(Operation::Upsert))
    }

    /// Adds a row of nulls, even where columns are required.
    pub fn push_blank(&mut self) {
        self.fields.builders.iter_mut().for_each(builder::Builder::push_null);
        self.rows += 1;
    }

    /// Adds a tombstone as a blank row. In a stream of changes it is a delete instead.
    pub fn push_tombstone(&mut self, key: Option<&[u8]>) -> Result<Pushed, Fault> {
        if matches!(self.syntax, Syntax::Changes(_)) {
            return self.push_message(key, None);
        }
        self.push_blank();
        Ok(Ok(true))
    }

    fn read(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<Operation, Problem> {
        let Self { fields, rows, tape, .. } = self;
        let record = value.unwrap_or_default();
        let read = match &mut self.syntax {
            Syntax::Json => {
                let record = as_utf8(record)?;
                if plain_json::read_record(record, fields, *rows, tape).is_some() {
                    return Ok(Operation::Upsert);
                }
                fields.truncate(*rows);
                json::read_record(record, fields, *rows, tape)
            }
            Syntax::Csv(reader) => reader.read(as_utf8(record)?, fields, tape),
            Syntax::Raw => match fields.builders.first_mut() {
                Some(builder) if builder.is_string() => {
                    check_utf8(record).and_then(|()| builder.push_verbatim(record))
                }
                Some(builder) => builder.push_verbatim(record),
                None => Ok(()),
            },
            Syntax::Binary(schemas) => schemas.read(record, Slot::Row(fields, *rows)),
            Syntax::Changes(changes) => return changes.read(key, value, fields, *rows),
        };
        read.map(|()| Operation::Upsert)
    }

    fn settle(&mut self, read: Result<Operation, Problem>) -> Result<(), String> {
        let ended = match read {
            Ok(Operation::Upsert) => self.fields.complete(self.rows),
            // A delete may have nothing but its key.
            Ok(Operation::Delete) => {
                self.fields.fill(self.rows);
                Ok(())
            }
            Ok(Operation::Nothing) => return Ok(()),
            Err(problem) => Err(problem),
        };
        match ended {
            Ok(()) => {
                self.rows += 1;
                Ok(())
            }
            Err(problem) => {
                self.fields.truncate(self.rows);
                Err(problem.to_string())
            }
        }
    }

    /// The good records since the last `finish`.
    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn finish(&mut self) -> RecordBatch {
        let rows = std::mem::take(&mut self.rows);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), self.fields.finish(), &options)
            .expect("each builder has its column's type and one value a row")
    }

    /// Says, for each field of a CSV row, which column of the schema it fills.
    pub fn set_csv_layout(&mut self, delimiter: u8, fields: Vec<Option<usize>>) {
        if let Syntax::Csv(reader) = &mut self.syntax {
            reader.set_layout(delimiter, fields, self.schema.fields().len());
        }
    }

    /// Says whether CSV rows are written `a, b`, so that one space after a delimiter is not data.
    pub fn set_csv_spaced(&mut self, spaced: bool) {
        if let Syntax::Csv(reader) = &mut self.syntax {
            reader.spaced = spaced;
        }
    }

    /// Signs that the schema does not describe the data. Each is returned once.
    pub fn warnings(&mut self, at_end: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        self.fields.warn("", at_end, &mut warnings);
        warnings
    }
}

/// Checks the whole record, because the parts that no column reads are not looked at again.
fn as_utf8(record: &[u8]) -> Result<&[u8], Problem> {
    if record.is_ascii() {
        return Ok(record);
    }
    check_utf8(record)?;
    Ok(record.strip_prefix(BYTE_ORDER_MARK).unwrap_or(record))
}

fn check_utf8(record: &[u8]) -> Result<(), Problem> {
    std::str::from_utf8(record).map(drop).map_err(|error| {
        Problem::malformed(format!(
            "invalid UTF-8 at byte {}: convert the data to UTF-8, or read it with the raw format \
             into a bytes column",
            error.valid_up_to() + 1
        ))
    })
}
