//! Decoded values are shown by Arrow's own formatter, so that no test relies on our encoder to
//! judge our decoder.

mod avro;
mod csv;
mod debezium;
mod json;
mod output;
mod properties;
mod time;

use arrow::array::{Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use tailrace_model::plan::{CsvFormat, Format};
use tailrace_model::schema::{Column, ColumnType, Schema};

use super::Decoder;

fn csv() -> Format {
    Format::Csv(CsvFormat::default())
}

fn decimal(precision: u8, scale: i8) -> ColumnType {
    ColumnType::Decimal { precision, scale }
}

fn list(item: ColumnType) -> ColumnType {
    ColumnType::List(Box::new(item))
}

fn structure<const N: usize>(fields: [(&str, ColumnType); N]) -> ColumnType {
    ColumnType::Struct(fields.map(|(name, ty)| (name.to_owned(), ty)).into())
}

/// Each row as its values between bars, with `∅` for null.
fn rows(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("∅");
    batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    let show = |row| {
        let columns = batch.columns().iter();
        let cells =
            columns.map(|c| ArrayFormatter::try_new(c, &options).unwrap().value(row).to_string());
        cells.collect::<Vec<_>>().join("|")
    };
    (0..batch.num_rows()).map(show).collect()
}

fn decode(format: &Format, schema: &Schema, record: impl AsRef<[u8]>) -> Result<String, String> {
    let mut decoder = Decoder::new(format, schema).unwrap();
    let result = decoder.push(record.as_ref());
    let batch = decoder.finish();
    assert_eq!(batch.schema(), schema.arrow());
    assert_eq!(batch.num_rows(), usize::from(result.is_ok()));
    result.map(|()| rows(&batch).remove(0))
}

/// Decodes a JSON value as the column `v`.
fn value(column: &Column, json: &str) -> Result<String, String> {
    decode(&Format::Json, &Schema { columns: vec![column.clone()] }, format!(r#"{{"v":{json}}}"#))
}

#[track_caller]
fn assert_refused(result: Result<String, String>, parts: &[&str]) {
    let error = result.expect_err(&format!("expected an error with {parts:?}"));
    assert!(parts.iter().all(|part| error.contains(part)), "{error:?} lacks one of {parts:?}");
}
