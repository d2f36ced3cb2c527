//! Avro that no encoder would write. `tests/e2e/test_avro.py` has what encoders do write.

use proptest::prelude::*;
use tailrace_model::plan::WriterSchema;

use super::*;
use crate::{Policy, ResourceManager};

/// For records with the one field `v`, of the Avro type `written`.
fn decoder(written: &str, declared: ColumnType) -> Decoder {
    let file = tempfile::NamedTempFile::new().unwrap();
    let schema =
        format!(r#"{{"type":"record","name":"R","fields":[{{"name":"v","type":{written}}}]}}"#);
    std::fs::write(file.path(), schema).unwrap();
    let path = file.path().to_str().unwrap().to_owned();
    let format = Format::Avro(WriterSchema::File { path, message_type: None });
    let resources = ResourceManager::new(Policy::Everything);
    Decoder::for_messages(&format, &Schema::of([("v", declared)]), &resources).unwrap()
}

fn read(written: &str, declared: ColumnType, record: &[u8]) -> Result<String, String> {
    let mut decoder = decoder(written, declared);
    decoder.push_message(None, Some(record)).unwrap().map(|_| rows(&decoder.finish()).remove(0))
}

#[test]
fn a_record_cannot_claim_more_than_it_has() {
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let json = |written, record: &[u8]| read(written, ColumnType::Json, record);
    assert_refused(json(r#""bytes""#, &huge), &["cut off"]);
    assert_refused(json(r#""bytes""#, &[1]), &["cut off"]);
    assert_refused(json(r#"{"type":"array","items":"null"}"#, &huge), &["far more values"]);
    assert_refused(json(r#"["null","R"]"#, &[2; 100_000]), &["nested over 128"]);
    assert_refused(json(r#""R""#, &[]), &["nested over 128"]);
    assert_refused(json(r#"["null","int"]"#, &[4]), &["branch is number 2, of 2"]);
    assert_refused(json(r#""long""#, &[0xff; 11]), &["too long"]);
    assert_refused(
        json(r#""long""#, &[0, 0, 0, 0, 7, 2]),
        &["5 bytes are left", "schema_registry"],
    );
    assert_refused(json(r#""string""#, &[2, 0xff]), &["column `v`", "not UTF-8"]);
}

#[test]
fn blocks_may_give_their_sizes() {
    let record = [3, 4, 2, 4, 2, 6, 0];
    let read = read(r#"{"type":"array","items":"int"}"#, list(ColumnType::Int64), &record);
    assert_eq!(read.unwrap(), "[1, 2, 3]");
}

#[test]
fn a_decimal_of_any_width_is_exact_or_refused() {
    let written = r#"{"type":"bytes","logicalType":"decimal","precision":99,"scale":3}"#;
    let value = |declared, unscaled: &[u8]| {
        read(written, declared, &[&[2 * unscaled.len() as u8], unscaled].concat())
    };
    assert_eq!(value(ColumnType::String, &[0xff; 40]).unwrap(), "-0.001");
    assert_eq!(value(ColumnType::String, &[]).unwrap(), "0.000");
    assert_eq!(value(decimal(5, 2), &[0x04, 0xce]).unwrap(), "1.23");
    assert_refused(value(decimal(5, 2), &[0x04, 0xcf]), &["`1.231` has more decimal places"]);
    assert_refused(value(decimal(38, 3), &[0x7f; 20]), &["out of range"]);
    assert_refused(
        value(ColumnType::String, &[&[0][..], &[0xff; 32]].concat()),
        &["too many digits"],
    );
}

#[test]
fn a_time_past_the_calendar_is_refused() {
    let max = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01];
    let logical = |name, base| format!(r#"{{"type":"{base}","logicalType":"{name}"}}"#);
    let (time, date) = (logical("timestamp-millis", "long"), logical("date", "int"));
    assert_refused(read(&time, ColumnType::Timestamp, &max), &["outside the years"]);
    assert_refused(read(&date, ColumnType::Date, &max), &["outside the years"]);
    assert_refused(read(&date, ColumnType::Timestamp, &max), &["column `v`"]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn junk_leaves_nothing_behind(records in prop::collection::vec(prop::collection::vec(0..8_u8, 0..12), 200)) {
        let written = r#"{"type":"array","items":["null",{"type":"map","values":["R","string","long"]}]}"#;
        let mut decoder = decoder(written, list(structure([("", ColumnType::Json)])));
        let mut good = 0;
        for record in &records {
            good += usize::from(decoder.push_message(None, Some(record)).unwrap().is_ok());
        }
        decoder.push_message(None, Some(&[2, 2, 2, 0, 4, 6, 0, 0])).unwrap().unwrap();
        let rows = rows(&decoder.finish());
        prop_assert_eq!((rows.len(), rows[good].as_str()), (good + 1, "[{: 3}]"));
    }
}
