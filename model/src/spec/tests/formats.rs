//! Writers' schemas, envelopes, `unnest`, S3 and `partition_by`.

use std::time::Duration;

use super::*;
use crate::plan::{PartitionBy, Period, Target};
use crate::spec::plan_change;

const RESOURCES: &str = "resources: {\
    registry: {type: schema_registry, url: 'http://127.0.0.1:1/'}, \
    lake: {type: s3, endpoint: 'http://127.0.0.1:1', access_key_id: a, secret_access_key: {env: B}}}";

/// Without the aggregate.
fn load(source: &str, reader: &str, sink: &str) -> String {
    spec(&format!(
        "{RESOURCES}, computations: {{total: null, read: {{source: {{{source}}}, {reader}}}}}, \
         sinks: {{out: null, files: {{type: file, input: bids, {sink}}}}}"
    ))
}

fn reading(source: &str) -> String {
    load(source, "", "path: out")
}

fn writing(sink: &str) -> String {
    load("", "", sink)
}

#[test]
fn a_binary_format_needs_one_place_for_its_schema() {
    let registry = |fields| spec(&format!("resources: {{r: {{type: schema_registry, {fields}}}}}"));
    assert_refused(&[
        (reading("format: avro"), "either `schema_registry`"),
        (reading("format: avro, schema_registry: registry, schema_file: a"), "either"),
        (reading("format: avro, schema_registry: kafka"), "`type: schema_registry`"),
        (reading("format: avro, schema_file: a, header: true"), "needs `format: csv`"),
        (reading("format: avro, schema_file: a, message_type: M"), "needs `format: protobuf`"),
        (reading("schema_registry: registry"), "needs `format: avro`"),
        (reading("format: protobuf, schema_file: a, envelope: debezium"), "needs `format: json`"),
        (reading("decimal_handling: string"), "needs `envelope: debezium`"),
        (writing("path: out, format: avro"), "only for a Kafka source"),
        (registry("url: 'localhost:8081'"), "expected one address"),
        (registry("url: 'http://me:secret@localhost'"), "cannot hold a password"),
        (registry("url: 'http://localhost', username: me"), "both `username` and `password`"),
    ]);
}

#[test]
fn the_place_of_a_schema_may_be_corrected_without_a_drain() {
    let document = |source| overlaid(&reading(source)).unwrap().document;
    let stored = document("format: avro, schema_file: wrong.avsc");
    let changed = |source| plan_change(&stored, &document(source), false, &[]);
    assert!(changed("format: avro, schema_registry: registry").is_ok());
    assert!(changed("format: protobuf, schema_registry: registry").is_err());
    assert!(changed("format: avro, schema_file: wrong.avsc, envelope: debezium").is_err());
}

#[test]
fn a_stream_of_changes_marks_deletes_and_cannot_be_aggregated() {
    let columns = |overlay: &str| describe(&plan(overlay).sinks["files"].input_schema);
    assert!(columns(&reading("envelope: debezium")).ends_with("ts timestamp, _deleted bool"));
    let declared = reading("envelope: debezium, schema: null")
        .replace("sinks:", "streams: {bids: {schema: {ts: timestamp}}}, sinks:");
    assert_eq!(columns(&declared), "ts timestamp, _deleted bool");

    let through_a_map = computations(
        "read: {source: {envelope: debezium}}, total: {input: live}, \
         live: {input: bids, where: not _deleted, output: live}",
    );
    assert_refused(&[
        (source("envelope: debezium"), "`bids` is a stream of changes from `read`"),
        (through_a_map, "`live` is a stream of changes from `read`"),
        (reading("envelope: debezium, schema: {_deleted: string}"), "marks a delete"),
    ]);
}

#[test]
fn unnest_puts_the_item_in_the_place_of_its_list() {
    let with = |reader| load("schema: {tags: {list: string}}", reader, "path: out");
    let columns = |reader| describe(&plan(&with(reader)).sinks["files"].input_schema);
    assert!(columns("unnest: tags").ends_with("ts timestamp, tags string"));
    assert!(columns("unnest: {column: tags, as: tag, index: n}").ends_with("tag string, n int64"));

    // The list decides how many rows there are, so it is read even if no item is used.
    let pruned = plan(&with("unnest: {column: tags, index: n}, select: {n: n}"));
    let read = describe(&pruned.computations["read"].input_schema);
    assert_eq!(read, "price int64, ts timestamp, tags {list: string}");
    assert_refused(&[
        (with("unnest: url"), "`url` is string; declare it as {list: TYPE}"),
        (with("unnest: tagz"), "tags"),
        (with("unnest: {column: tags, as: url}"), "no other column has"),
        (with("unnest: {column: tags, index: tags}"), "no other column has"),
        (total("unnest: url"), "cannot go with `aggregate`"),
    ]);
}

#[test]
fn an_s3_path_needs_a_resource_with_keys() {
    let s3 = |fields| spec(&format!("resources: {{s: {{type: s3, {fields}}}}}"));
    assert_refused(&[
        (writing("path: 's3://b/k'"), "needs a `resource`"),
        (writing("path: out, resource: lake"), "only for an `s3://` path"),
        (writing("path: 's3://b/k', resource: kafka"), "`type: s3`"),
        (writing("path: 's3://../k', resource: lake"), "is not a bucket"),
        (writing("path: 's3://b/k/../l', resource: lake"), "a key cannot hold"),
        (writing("path: 'gs://b/k'"), "`gs://` is not supported"),
        (s3("region: eu-west-1"), "give both `access_key_id` and `secret_access_key`"),
        (s3("anonymous: true, access_key_id: a"), "only `anonymous: true`"),
        (s3("anonymous: true, region: 'a/b'"), "expected a region"),
    ]);
}

#[test]
fn folders_are_named_for_columns_or_periods() {
    let by =
        |levels: &str| writing(&format!("path: out, format: parquet, partition_by: [{levels}]"));
    let sink = plan(&by("auction, {column: ts, every: hour}")).sinks["files"].clone();
    let Target::File(file) = sink.target else { panic!() };
    let level = |name: &str, column: &str, period| PartitionBy {
        name: name.into(),
        column: column.into(),
        period,
    };
    let expected = [level("auction", "auction", None), level("ts_hour", "ts", Some(Period::Hour))];
    assert_eq!(file.partition_by, expected);
    assert_eq!(sink.tuning.max_batch_interval, Duration::from_secs(60));
    assert_refused(&[
        (by("ts"), "{column: ts, every: day}"),
        (by("url, url"), "listed twice"),
        (by("{column: url, every: day}"), "not a timestamp or a date"),
        (by("{column: ts, every: day, as: url}"), "choose another with `as`"),
    ]);
}
