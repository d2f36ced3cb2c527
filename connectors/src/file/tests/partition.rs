//! A sink with `partition_by`.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use tailrace_model::plan::{PartitionBy, Period};

use super::sink::Sink;
use super::*;
use crate::sink::{Outcome, Part};

fn by_name() -> Sink {
    let mut sink = Sink::new(Format::Json);
    sink.plan.partition_by =
        vec![PartitionBy { name: "name".into(), column: "name".into(), period: None }];
    sink
}

/// A row for each name, with ids from `first`.
fn part(first: u64, names: &[Option<&str>]) -> Part {
    let frontier = first + names.len() as u64;
    let ids = Int64Array::from_iter_values(first as i64..frontier as i64);
    let columns = vec![Arc::new(ids) as _, Arc::new(StringArray::from(names.to_vec())) as _];
    let rows = vec![RecordBatch::try_new(id_and_name().arrow(), columns).unwrap()];
    Part { origin: 0, rows, frontier }
}

/// Each folder's ids, in the order of its files' names.
fn published(sink: &Sink) -> BTreeMap<String, Vec<i64>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in glob::glob(&format!("{}/**/*.jsonl", sink.root.path().display())).unwrap() {
        let file = file.unwrap();
        let folder = file.parent().unwrap().strip_prefix(&sink.plan.path).unwrap();
        let id = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["id"].as_i64();
        let text = fs::read_to_string(&file).unwrap();
        folders.entry(folder.display().to_string()).or_default().extend(text.lines().flat_map(id));
    }
    folders
}

fn expected<const N: usize>(folders: [(&str, &[i64]); N]) -> BTreeMap<String, Vec<i64>> {
    folders.into_iter().map(|(folder, ids)| (folder.to_owned(), ids.to_vec())).collect()
}

#[test]
fn a_value_stays_text_in_its_folder_s_name() {
    let mut sink = by_name();
    let (mut writer, _) = sink.open(1);
    let names = ["../../x", "a/b=c%", "", "NULL", "__HIVE_DEFAULT_PARTITION__", "é\n\0", "../../x"];
    let names: Vec<_> = names.into_iter().map(Some).chain([None]).collect();
    sink.commit(&mut writer, &[part(0, &names)]);
    let folders = expected([
        ("name=..%2F..%2Fx", &[0, 6]),
        ("name=a%2Fb%3Dc%25", &[1]),
        ("name=", &[2]),
        ("name=%4EULL", &[3]),
        ("name=%5F_HIVE_DEFAULT_PARTITION__", &[4]),
        ("name=%C3%A9%0A%00", &[5]),
        ("name=__HIVE_DEFAULT_PARTITION__", &[7]),
    ]);
    assert_eq!(published(&sink), folders);
}

#[test]
fn a_value_too_long_for_a_name_is_refused_alone() {
    let mut sink = by_name();
    let (mut writer, _) = sink.open(1);
    let (fits, long) = ("x".repeat(250), "x".repeat(251));
    let both = [part(0, &[Some(&fits), Some(&long)])];
    let outcome = writer.commit(&both, &mut sink.ledger(2, true));
    assert!(matches!(outcome, Ok(Outcome::Refused(rows)) if rows.len() == 1 && rows[0].row == 1));
    sink.commit(&mut writer, &[part(0, &[Some(&fits)])]);
    assert_eq!(published(&sink), expected([(&format!("name={fits}"), &[0])]));
}

#[test]
fn a_time_falls_in_its_period_in_utc() {
    let mut sink = Sink::new(Format::Json);
    sink.schema = Schema::of([("id", ColumnType::Int64), ("t", ColumnType::Timestamp)]);
    let periods =
        [("y", Period::Year), ("m", Period::Month), ("d", Period::Day), ("h", Period::Hour)];
    sink.plan.partition_by = periods
        .map(|(name, p)| PartitionBy { name: name.into(), column: "t".into(), period: Some(p) })
        .into();
    let times = TimestampMicrosecondArray::from(vec![-1, 1_709_202_600_000_000]);
    let columns = vec![
        Arc::new(Int64Array::from(vec![0, 1])) as _,
        Arc::new(times.with_timezone("+00:00")) as _,
    ];
    let rows = vec![RecordBatch::try_new(sink.schema.arrow(), columns).unwrap()];
    let (mut writer, _) = sink.open(1);
    sink.commit(&mut writer, &[Part { origin: 0, rows, frontier: 2 }]);
    let folders = expected([
        ("y=1969/m=1969-12/d=1969-12-31/h=1969-12-31-23", &[0]),
        ("y=2024/m=2024-02/d=2024-02-29/h=2024-02-29-10", &[1]),
    ]);
    assert_eq!(published(&sink), folders);
}

#[test]
fn a_commit_that_was_cut_short_is_finished_in_every_folder() {
    let mut sink = by_name();
    let (mut writer, _) = sink.open(1);
    let rows = [part(0, &[Some("a"), Some("b"), Some("c")])];
    // The second of its three renames fails.
    append(sink.path("name=b"), "in the way");
    assert_pause(writer.commit(&rows, &mut sink.ledger(2, true)), "not_a_folder", "name=b");
    assert_eq!(published(&sink), expected([("name=a", &[0])]));
    fs::remove_file(sink.path("name=b")).unwrap();

    assert_eq!(sink.open(2).1, [3, 0]);
    assert_eq!(published(&sink), expected([("name=a", &[0]), ("name=b", &[1]), ("name=c", &[2])]));
    assert_eq!(sink.dot_files(), [""; 0]);
}

#[test]
fn one_deleted_dot_file_is_written_again_without_the_others() {
    let mut sink = by_name();
    let (mut writer, _) = sink.open(1);
    let mut has_tidied = false;
    let mut tidy = |notes| {
        if !std::mem::replace(&mut has_tidied, true) {
            fs::remove_file(sink.path(&sink.dot_files()[1])).unwrap();
        }
        sink.ledger(2, true)(notes)
    };
    let outcome = writer.commit(&[part(0, &[Some("a"), Some("b")])], &mut tidy);
    assert_eq!(outcome, Ok(Outcome::Committed));
    assert_eq!(published(&sink), expected([("name=a", &[0]), ("name=b", &[1])]));
    assert_eq!(sink.open(2).1, [2, 0]);
}

#[test]
fn a_flood_of_folders_needs_a_person() {
    let mut sink = by_name();
    let (mut writer, _) = sink.open(1);
    let names: Vec<_> = (0..10_001).map(|number| number.to_string()).collect();
    let rows = [part(0, &names.iter().map(|name| Some(name.as_str())).collect::<Vec<_>>())];
    assert_pause(writer.commit(&rows, &mut sink.ledger(2, true)), "too_many_files", "10001 files");
    assert_eq!(sink.dot_files(), [""; 0]);
}
