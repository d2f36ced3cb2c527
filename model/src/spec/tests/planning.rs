use std::time::Duration;

use super::*;
use crate::plan::{
    CsvFormat, Format, KafkaResource, KafkaSasl, KafkaSource, KafkaStart, KafkaTls, Logic, Secret,
    Source, Target, Window,
};
use crate::schema::{Column, ColumnType, Metadata, TimestampUnit};

fn read(overlay: &str) -> Source {
    match &plan(overlay).computations["read"].logic {
        Logic::Reader { source, .. } => source.clone(),
        other => panic!("{other:?}"),
    }
}

fn warnings(overlay: &str) -> Vec<String> {
    overlaid(overlay).unwrap().plan().unwrap().1
}

#[test]
fn defaults_are_filled_in() {
    let resource =
        KafkaResource { bootstrap_servers: "localhost:9092".into(), ..Default::default() };
    let expected = KafkaSource {
        resource,
        topic: "bids".into(),
        format: Format::Json,
        start: KafkaStart::Earliest,
        finite: false,
        group_id: "tailrace-auctions-read".into(),
        skip_lost_offsets: false,
    };
    assert_eq!(read(""), Source::Kafka(expected));

    let plan = plan(&spec(
        "computations: {read: {on_error: {to: a}}, total: {on_error: {to: b, max_ratio: 0.5}}}, \
         sinks: {bad: {type: file, inputs: [a, b], path: out}}",
    ));
    let Logic::Reader { event_time: Some(time), .. } = plan.computations["read"].logic else {
        panic!()
    };
    assert_eq!((time.out_of_orderness, time.max_skew), (Some(5_000_000), 600_000_000));
    let windows: Vec<_> =
        plan.computations.values().map(|c| c.on_error.as_ref().unwrap().window).collect();
    assert_eq!(windows, [1_000_000, 10_000]);
    assert!(matches!(&plan.sinks["out"].target, Target::Kafka(sink) if sink.compression == "lz4"));
    assert_eq!(plan.sinks["out"].tuning.max_batch_interval, Duration::ZERO);
    assert_eq!(plan.sinks["bad"].tuning.max_batch_interval, Duration::from_secs(1));
    assert_eq!(plan.sinks["bad"].input_schema, Schema::bad_records());
}

#[test]
fn computations_are_ordered_by_their_streams() {
    let plan = plan(&computations(
        "total: {input: second}, b: {input: first, output: second}, a: {input: bids, output: first}",
    ));
    assert_eq!(Vec::from_iter(plan.computations.keys()), ["read", "a", "b", "total"]);
}

#[test]
fn a_broken_graph_is_refused() {
    assert_refused(&[
        (total("input: bid"), "total.input: unknown stream `bid`; did you mean `bids`?"),
        (total("output: bids"), "`bids` is already written by `read`"),
        (total("late: totals"), "late: the stream `totals` is already written by `total`"),
        (out("on_error: {to: bids}"), "on_error.to: the stream `bids` is already written"),
        (total("input: totals"), "cycle: total -> total"),
        (
            spec(
                "computations: {total: {input: again}, retry: {input: refused, output: again}}, \
                 sinks: {out: {on_error: {to: refused}}}",
            ),
            "cycle: total -> out -> retry -> total",
        ),
        (total("inputs: [bids]"), "give `input` or `inputs`, not both"),
        (total("input: null, inputs: [bids, bids]"), "inputs[1]: `bids` is listed twice"),
        (total("input: null"), "needs a `source` or an `input`"),
        (
            total(&format!("output: null, outputs: {:?}", Vec::from_iter(0..4000))),
            "4000 streams at most",
        ),
        (total("output: null"), "`output` is missing"),
        (out("input: null, inputs: []"), "`input` is missing"),
        (computations("read: {input: totals}"), "with a `source` has no input"),
        (computations("a/b: {input: bids, output: c}"), "`a/b` is not a valid name"),
        (spec("sinks: {total: {type: stdout, input: bids}}"), "a computation has this name too"),
        (spec("streams: {total: {schema: {a: bool}}}"), "did you mean `totals`?"),
        (spec("computations: null"), "at least one computation"),
        (
            out("input: null, inputs: [totals, bids]"),
            "`window_start` is in `totals` and not in `bids`",
        ),
    ]);
}

#[test]
fn a_thousand_computations_are_the_limit() {
    let chain = |count: usize| {
        let links = (1..count - 2).map(|n| format!(", c{n}: {{input: s{}, output: s{n}}}", n - 1));
        computations(&format!("c0: {{input: bids, output: s0}}{}", links.collect::<String>()))
    };
    assert_eq!(plan(&chain(1000)).computations.len(), 1000);
    assert_refused(&[(chain(1001), "1001 computations, over the limit of 1000")]);
}

#[test]
fn fields_that_do_not_go_together_are_refused() {
    assert_refused(&[
        (total("select: {a: price}"), "`select` cannot go with `aggregate`"),
        (total("aggregate: null"), "`group_by` needs an `aggregate`"),
        (total("window: null, late: l"), "`late` needs a `window`"),
        (total("event_time: {column: ts}"), "`event_time` belongs beside a `source`"),
        (total("where: price + 1"), "where: a condition must be bool, but this is int64"),
        (total("where: prise > 1"), "total.where: "),
        (total("aggregate: {mean: avg(url)}"), "total.aggregate.mean: "),
        (total("aggregate: {auction: count(*)}"), "already has a column `auction`"),
        (total("group_by: [auction, auction]"), "`auction` is listed twice"),
        (total("on_error: {to: b, max_ratio: 5}"), "max_ratio: must be from 0 to 1"),
        (total("on_error: {to: b, max_ratio: NaN}"), "max_ratio: must be from 0 to 1"),
        (total("on_error: {to: b, window: 0}"), "window: must be from 1 to"),
        (source("schema: {auction: {list: int64}}"), "cannot be a key"),
        (source("schema: {ts: int64}"), "`ts` is int64; declare it as a timestamp"),
        (computations("read: {select: {a: '1'}, derive: {b: '2'}}"), "cannot go with `select`"),
        (
            computations("read: {event_time: {out_of_orderness: null}}"),
            "must state `out_of_orderness`",
        ),
    ]);
    plan(&computations("read: {source: {finite: true}, event_time: {out_of_orderness: null}}"));
}

#[test]
fn windows_are_checked() {
    let window = |text: &str| total(&format!("window: {{{text}}}"));
    let planned = |text: &str| match &plan(&window(text)).computations["total"].logic {
        Logic::Aggregate(aggregate) => aggregate.window.unwrap(),
        other => panic!("{other:?}"),
    };
    assert_eq!(planned("size: 1m, every: 60s"), Window::Tumbling { size: 60_000_000 });
    assert_eq!(
        planned("size: 10s, every: 1ms"),
        Window::Hopping { size: 10_000_000, every: 1_000 }
    );
    assert_refused(&[
        (window("size: 1s, every: 2s"), "every: is longer than `size`"),
        (window("size: 10001ms, every: 5s"), "10001 slices, over the limit of 10000"),
        (window("size: 0s"), "size: must be at least 1ms"),
        (window("gap: 99999d"), "longer than the limit"),
        (window("size: 1s, gap: 1s"), "a window is {size}, {size, every} or {gap}"),
        (window(""), "a window is {size}, {size, every} or {gap}"),
    ]);
}

#[test]
fn an_aggregate_may_read_windows_but_not_updates() {
    let stages = "m: {input: totals, where: bids > 1, output: busy}, \
                  again: {input: busy, aggregate: {all: sum(bids)}, output: grand}";
    assert_eq!(plan(&computations(stages)).computations["again"].tuning.partitions, 1);
    assert_refused(&[(
        computations(&format!("total: {{window: null}}, {stages}")),
        "again.input: `busy` is a stream of updates from the running aggregate `total`",
    )]);
}

#[test]
fn a_declared_schema_picks_orders_and_casts_columns() {
    let declared = |schema: &str, fields: &str| {
        spec(&format!(
            "streams: {{s: {{schema: {{{schema}}}}}}}, computations: {{m: {{input: bids, output: s, {fields}}}}}, \
             sinks: {{all: {{type: stdout, input: s}}}}"
        ))
    };
    let plan = plan(&declared("price: float64, auction: {type: string, required: true}", ""));
    let map = &plan.computations["m"];
    assert_eq!(describe(&map.output_schema), "price float64, auction string");
    assert!(map.output_schema.columns[1].required);
    let Logic::Map { columns } = &map.logic else { panic!() };
    assert_eq!(columns[0].column_type(), &ColumnType::Float64);
    assert_refused(&[
        (declared("prices: int64", ""), "did you mean `price`?"),
        (declared("price: {list: date}", ""), "spec.streams.s.schema.price: "),
        (declared("ts: {type: timestamp, unit: s}", ""), "only `required` applies here"),
        (
            declared("price: int64", "derive: {b: price}"),
            "`b` is missing from spec.streams.s.schema",
        ),
        (
            declared("price: int64", "").replace("output: s", "outputs: [s, t]"),
            "the same schema for both",
        ),
        (spec("streams: {totals: {schema: {auction: int64}}}"), "read it with a passthrough"),
    ]);
}

#[test]
fn a_source_may_take_its_outputs_declared_schema() {
    let plan = plan(&spec(
        "streams: {bids: {schema: {auction: int64, price: int64, ts: {type: timestamp, unit: s}}}}, \
         computations: {read: {source: {schema: null}}}",
    ));
    assert_eq!(
        plan.computations["read"].input_schema.columns[2].unit,
        Some(TimestampUnit::Seconds)
    );
    assert_refused(&[(source("schema: null"), "`schema` is missing")]);
}

#[test]
fn derive_replaces_in_place_and_appends() {
    let plan = plan(&spec(
        "computations: {m: {input: totals, derive: {big: spent > 9, bids: 'cast(bids as text)'}, output: s}}, \
         sinks: {out: {input: s}}",
    ));
    assert!(describe(&plan.streams["s"].schema).ends_with("bids string, spent int64, big bool"));
}

#[test]
fn column_options_are_checked() {
    let declared =
        |text: &str| plan(&column(text)).computations["read"].input_schema.columns.last().cloned();
    let header = Column {
        required: true,
        metadata: Some(Metadata::Header("trace-id".into())),
        ..Column::new("c", ColumnType::Bytes)
    };
    assert_eq!(
        declared("{type: bytes, required: true, metadata: header, header: trace-id}"),
        Some(header)
    );
    let deep = format!("{}bool{}", "{list: ".repeat(33), "}".repeat(33));
    assert_refused(&[
        (column("{required: true}"), "give one of `type`, `list` and `struct`"),
        (column("{struct: {}}"), "needs from 1 to 2000 columns"),
        (column(&deep), "nest 32 deep at most"),
        (column("{type: string, metadata: offset}"), "int64 or uint64, not string"),
        (column("{type: int64, unit: s}"), "`unit` applies only to a timestamp"),
        (column("{type: date, format: yyyy-MM-dd}"), "not a strftime pattern"),
        (column("{type: timestamp, timezone: Europe/Pari}"), "did you mean `Europe/Paris`?"),
        (
            source(&format!(
                "{TO_FILE}, path: a.csv, schema: {{c: {{type: int64, metadata: offset}}}}"
            )),
            "only a Kafka source has metadata",
        ),
    ]);
}

#[test]
fn formats_are_inferred_and_checked() {
    let format = |overlay: String| match read(&overlay) {
        Source::File(file) => file.format,
        Source::Kafka(kafka) => kafka.format,
        Source::Generator(_) => panic!(),
    };
    let file = |fields: &str| source(&format!("{TO_FILE}, {fields}"));
    let columns = ["auction", "bidder", "price", "url", "ts"].map(String::from).to_vec();
    let csv = CsvFormat { columns, ..CsvFormat::default() };
    assert_eq!(format(source("format: csv")), Format::Csv(csv.clone()));
    assert_eq!(
        format(file("path: 'in/*.TSV.gz'")),
        Format::Csv(CsvFormat { header: true, delimiter: Some(b'\t'), ..csv })
    );
    assert_eq!(format(file("path: a.jsonl")), Format::Json);
    assert_eq!(format(file("path: a.parquet")), Format::Parquet);
    assert_refused(&[
        (file("path: a.txt"), "add `format`"),
        (file("path: 's3://bucket/a.csv'"), "an `s3://` path needs a `resource`"),
        (file("path: a.csv, delimiter: ';;'"), "cannot be a delimiter"),
        (source("header: true"), "`header` needs `format: csv`"),
        (source("format: parquet"), "`parquet` is only for files"),
        (source("format: raw"), "`raw` needs exactly one bytes or string column"),
    ]);
}

#[test]
fn kafka_settings_reach_the_plan() {
    let Source::Kafka(source) = read(&spec(
        "resources: {kafka: {tls: {ca: {file: ca.pem}}, properties: {linger.ms: 5}, \
         sasl: {mechanism: plain, username: app, password: {env: PASSWORD}}}}, \
         computations: {read: {source: {start: {offsets: {2: 70}}, on_lost_offsets: earliest}}}",
    )) else {
        panic!()
    };
    let expected = KafkaResource {
        bootstrap_servers: "localhost:9092".into(),
        tls: Some(KafkaTls { ca: Some(Secret::File("ca.pem".into())), ..KafkaTls::default() }),
        sasl: Some(KafkaSasl {
            mechanism: "PLAIN".into(),
            username: Secret::Plain("app".into()),
            password: Secret::Env("PASSWORD".into()),
        }),
        properties: [("linger.ms".into(), Secret::Plain("5".into()))].into(),
    };
    assert_eq!(source.resource, expected);
    assert_eq!(
        (source.start, source.skip_lost_offsets),
        (KafkaStart::Offsets([(2, 70)].into()), true)
    );
}

#[test]
fn unsafe_or_wrong_kafka_settings_are_refused() {
    assert_refused(&[
        (kafka("properties: {topic.auto.offset.reset: latest}"), "guarantees depend on it"),
        (kafka("properties: {group.id: g}"), "the source's `group_id`"),
        (kafka("tls: {ca: ca.pem}"), "for a path, write {file: PATH}"),
        (kafka("tls: {key: {file: k}}"), "`certificate` and `key` go together"),
        (kafka("sasl: {mechanism: PLAIN, username: a, password: {}}"), "either {env: NAME} or"),
        (kafka("bootstrap_servers: ''"), "expected HOST:PORT"),
        (source("topic: a b"), "not a Kafka topic's name"),
        (source("start: {offsets: {first: 1}}"), "the number of a partition"),
        (out("resource: kafak"), "did you mean `kafka`?"),
        (out("message_key: price"), "message_key: unknown column `price`"),
        (out("message_timestamp: bids"), "`bids` is int64, not a timestamp"),
    ]);
    let once = refusal(overlaid(&kafka("properties: {acks: 1}")));
    assert_eq!(once.lines().count(), 1, "{once}");
}

#[test]
fn a_raw_kafka_value_is_the_column_outside_the_envelope() {
    plan(&spec(
        "computations: {m: {input: bids, select: {auction: auction, ts: ts, b: bidder, url: url}, output: s}}, \
         sinks: {out: {input: s, format: raw, message_timestamp: ts, headers: {bidder: b}}}",
    ));
}

#[test]
fn the_dynamic_spec_is_checked() {
    assert_refused(&[
        (dynamic("computations: {totl: {}}"), "did you mean `total`?"),
        (dynamic("computations: {total: {partitions: 0}}"), "must be from 1 to 1024"),
        (dynamic("computations: {read: {throttler: slow}}"), "unknown throttler `slow`"),
        (dynamic("throttlers: {slow: {rate: fast}}"), "`fast` is not a rate"),
        (dynamic("throttlers: {slow: {rate: 0MiB/s}}"), "`0MiB/s` is not a rate"),
        (dynamic("throttlers: {slow: {rate: 5/s, burst: 1MiB}}"), "the rate is in rows"),
        (dynamic("throttlers: {slow: {rate: 1/d, burst: 9999}}"), "at most a year"),
        (dynamic("computations: {read: {max_drift: 0}}"), "must be longer than zero"),
        (dynamic("sinks: {out: {max_batch_size: 4GiB}}"), "must be from 1 byte to 512MiB"),
    ]);
    let plan = plan(&dynamic("sinks: {out: {compression: zstd, max_message_size: 1MiB}}"));
    assert!(matches!(&plan.sinks["out"].target, Target::Kafka(sink) if sink.compression == "zstd"));
    assert_eq!(plan.sinks["out"].tuning.max_message_size, 1 << 20);
}

#[test]
fn a_throttler_is_in_rows_or_bytes() {
    use crate::plan::Unit;
    let plan = plan(&dynamic(
        "throttlers: {a: {rate: 600/m}, b: {rate: 2KiB/s, burst: 8KiB}, c: {rate: 1000, burst: 1}}",
    ));
    let planned = plan.throttlers.values().map(|t| (t.unit, t.per_second, t.burst.as_millis()));
    let expected = [(Unit::Rows, 10.0, 1000), (Unit::Bytes, 2048.0, 4000), (Unit::Rows, 1e3, 100)];
    assert_eq!(planned.collect::<Vec<_>>(), expected);
}

#[test]
fn warnings_name_what_has_no_effect() {
    assert_eq!(warnings(""), [""; 0]);
    assert_eq!(
        warnings(&total("late: tardy")),
        [
            "2.yaml:1:37: spec.computations.total.late: nothing reads the stream `tardy`, so its messages are dropped"
        ]
    );
    let used = warnings(&dynamic(
        "throttlers: {t: {rate: 5/s}}, computations: {read: {throttler: t}, total: {standbys: 1}}",
    ));
    assert_eq!(used, [""; 0]);
    let misplaced = warnings(&dynamic("computations: {total: {max_drift: 1m}}"));
    assert!(misplaced[0].contains("`max_drift` has no effect"), "{misplaced:?}");
    let plain = warnings(&kafka("sasl: {mechanism: PLAIN, username: a, password: hunter2}"));
    assert!(plain[0].contains("sasl.password") && !plain[0].contains("hunter2"), "{plain:?}");
}
