//! Debezium's JSON, where it is ambiguous or wrong. `tests/e2e/test_debezium.py` has whole topics.

use tailrace_model::plan::{DELETED, Debezium};
use tailrace_model::schema::TimestampUnit;

use super::*;

fn changes(decimals_as_text: bool) -> Format {
    Format::Debezium(Debezium { format: Box::new(Format::Json), decimals_as_text })
}

fn inserted(format: &Format, column: Column, json: &str) -> Result<String, String> {
    let event = format!(r#"{{"before":null,"after":{{"v":{json}}},"op":"c"}}"#);
    decode(format, &Schema { columns: vec![column] }, event)
}

#[test]
fn with_no_schema_a_decimal_is_read_as_the_spec_says() {
    let price = |text, json| inserted(&changes(text), Column::new("v", decimal(12, 2)), json);
    assert_eq!(price(false, r#""BNI=""#).unwrap(), "12.34");
    assert_eq!(price(false, r#""1234""#).unwrap(), "-26588.24");
    assert_eq!(price(true, r#""1234""#).unwrap(), "1234.00");
    assert_eq!(price(false, "12.5").unwrap(), "12.50");
    assert_eq!(price(false, r#"{"scale":-2,"value":"+Q=="}"#).unwrap(), "-700.00");
    assert_refused(price(false, r#""12.34""#), &["column `v`", "`decimal_handling: string`"]);
    assert_refused(price(false, r#"{"scale":2000000000,"value":"AQ=="}"#), &["too many digits"]);
}

#[test]
fn with_no_schema_a_time_counts_microseconds_unless_that_is_unlikely() {
    let time = |unit, json| {
        inserted(&changes(false), Column { unit, ..Column::new("v", ColumnType::Timestamp) }, json)
    };
    assert_eq!(time(None, "1706693400000001").unwrap(), "2024-01-31T09:30:00.000001Z");
    assert_eq!(time(None, r#""2024-01-31T10:30:00+01:00""#).unwrap(), "2024-01-31T09:30:00Z");
    assert_refused(time(None, "1706693400000"), &["ambiguous", "`unit`"]);
    let millis = time(Some(TimestampUnit::Milliseconds), "1706693400000");
    assert_eq!(millis.unwrap(), "2024-01-31T09:30:00Z");
}

#[test]
fn each_kind_of_record_is_a_row_a_delete_nothing_or_bad() {
    let name = Column { required: true, ..Column::new("name", ColumnType::String) };
    let columns =
        vec![Column::new("id", ColumnType::Int64), name, Column::new(DELETED, ColumnType::Bool)];
    let mut decoder = Decoder::new(&changes(false), &Schema { columns }).unwrap();
    let mut read = |key: Option<&str>, value: Option<&str>| {
        let pushed = decoder.push_message(key.map(str::as_bytes), value.map(str::as_bytes));
        pushed.unwrap().map(|_| rows(&decoder.finish()).concat())
    };
    let mut event = |value| read(None, Some(value));
    let forged = r#"{"op":"u","after":{"id":1,"name":"a","_deleted":true}}"#;
    assert_eq!(event(forged).unwrap(), "1|a|false");
    assert_eq!(event(r#"{"op":"d","before":{"id":1}}"#).unwrap(), "1|∅|true");
    assert_eq!(event(r#"{"op":"m","message":{}}"#).unwrap(), "");
    assert_eq!(event(r#"{"schema":null,"payload":null}"#).unwrap(), "");
    assert_refused(event(r#"{"op":"c","after":{"id":1}}"#), &["`name`", "required"]);
    assert_refused(event(r#"{"op":"t"}"#), &["truncated"]);
    assert_refused(event(r#"{"op":"d","before":null}"#), &["replica identity"]);
    assert_refused(event(r#"{"id":1,"name":"a"}"#), &["remove `envelope`"]);
    assert_refused(event(r#"{"op":"c","after":[1]}"#), &["no fields"]);
    assert_refused(event(r#"{"op":"c","after":{"id":1"#), &["cut off"]);
    assert_refused(event(r#"{"schema":7,"payload":{"op":"c","after":{}}}"#), &["Kafka Connect"]);

    assert_eq!(read(Some(r#"{"id":2}"#), None).unwrap(), "2|∅|true");
    assert_eq!(read(Some(r#"{"schema":null,"payload":{"id":3}}"#), None).unwrap(), "3|∅|true");
    assert_eq!(read(Some("Struct{id=2}"), None).unwrap(), "");
    assert_eq!(read(None, None).unwrap(), "");
    assert_eq!(decoder.warnings(true), [""; 0]);
}
