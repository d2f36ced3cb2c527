use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::plan::{Format, Logic, Source, Window};
use crate::spec::quantity::{Duration, Rate, Size, Time};
use crate::spec::{Document, MAX_SPEC_BYTES};

fn refusal_of(text: &str) -> String {
    refusal(load_bytes(&[text.as_bytes()]))
}

fn kafka_source(overlay: &str) -> crate::plan::KafkaSource {
    match &plan(overlay).computations["read"].logic {
        Logic::Reader { source: Source::Kafka(kafka), .. } => kafka.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_mistake_is_reported_with_its_place_and_the_nearest_name() {
    let text = AUCTIONS
        .replace("topic: bids", "topik: bids")
        .replace("bidder: int64", "bidder: int46")
        .replace("size: 10s", "size: 10")
        .replace("message_key", "mesage_key");
    let found = refusal_of(&text);
    let expected = [
        "1.yaml:13:9: spec.computations.read.source.topik: unknown field `topik`; did you mean `topic`?",
        "1.yaml:17:19: spec.computations.read.source.schema.bidder: unknown type `int46`; did you mean `int64`?",
        "1.yaml:27:22: spec.computations.total.window.size: `10` is not a duration;",
        "1.yaml:33:71: spec.sinks.out.mesage_key: unknown field `mesage_key`; did you mean `message_key`?",
    ];
    assert_eq!(found.lines().count(), expected.len(), "{found}");
    for (line, expected) in found.lines().zip(expected) {
        assert!(line.starts_with(expected), "{line}");
    }
}

#[test]
fn a_planning_error_names_the_file_that_set_the_value() {
    let overlay = "spec:\n  computations:\n    total:\n      group_by: [auction, biddre]\n";
    assert_eq!(
        refusal(overlaid(overlay)),
        "2.yaml:4:27: spec.computations.total.group_by[1]: unknown column `biddre`; did you mean `bidder`?"
    );
}

#[test]
fn malformed_values_are_refused() {
    assert_refused(&[
        ("version: 2\nnovelty: 1".into(), "version: this build reads specs of version 1 only"),
        ("name: null".into(), "`name` is missing"),
        ("name: ../up".into(), "`../up` is not a valid name"),
        (format!("name: {}", "n".repeat(65)), "is not a valid name"),
        (source("type: null"), "source: `type` is missing"),
        (source("type: kafak"), "source.type: unknown value `kafak`; did you mean `kafka`?"),
        (source("finite: yes"), "expected true or false, found `yes`"),
        (source("topic: [a]"), "expected a single value, found a list"),
        (source("start: soon"), "`soon` is not a time"),
        (computations("read: {source: generator}"), "expected a map with a `type`"),
        (total("group_by: auction"), "expected a list, such as [a, b], found `auction`"),
        (total("function: {resource: py}"), "function: `name` is missing"),
        (out("delivery: twice"), "exactly_once"),
        (column("decimal"), "write `decimal(p,s)`"),
        (column("'decimal(39,0)'"), "write `decimal(p,s)`"),
        (column("'decimal(3,4)'"), "write `decimal(p,s)`"),
        (column("{type: int64, requried: true}"), "c.requried: unknown field"),
        (dynamic("computations: {total: {partitions: -1}}"), "expected a whole number"),
    ]);
}

#[test]
fn broken_yaml_is_refused_with_its_cause() {
    for (text, expected) in [
        ("", "1.yaml:1:1: the spec is empty"),
        ("# only this\n", "the spec is empty"),
        ("- a\n", "a spec is a map"),
        (
            "name: a\nspec: {}\nname: b\n",
            "1.yaml:3:1: duplicate key `name`; the first is on line 1",
        ),
        ("name: a\nspec:\n\tsinks: {}\n", "indent with spaces, not tabs"),
        ("name: a\n---\nname: b\n", "1.yaml:3:1: a second YAML document"),
        ("version:\u{a0}1\nname: a\n", "no-break or wide space"),
        ("name: a\nspec:\n\u{a0}\u{a0}sinks: {}\n", "1.yaml:3:1: replace the no-break"),
        ("name: a\nversion:\u{a0}1\nspec: {}\n", "no-break or wide space"),
        ("```yaml\nname: a\n```\n", "remove the Markdown fence"),
        ("name: !secret a\n", "tags are not supported"),
        ("name: a\n[a]: b\n", "a key must be text"),
        ("name: &a [*a]\n", "an alias is inside its own anchor"),
        ("name: a\n<<: 1\n", "`<<` takes a map"),
        ("name: a\n\0spec: 1\n", "1.yaml:2:1: this is not UTF-8"),
        ("{name: ${NAME}}\n", "put a value that has a variable in quotes"),
        ("a: {b: round(x, 2)}\n", "1.yaml:1:8: inside {...} a comma ends the value `round(x`"),
        ("a: {b: coalesce(x, 'y')}\n", "put the whole of it in quotes"),
    ] {
        let found = refusal_of(text);
        assert!(found.contains(expected), "{text:?}: {found}");
    }
    assert!(
        refusal(load_bytes(&[b"name: a\n# caf\xe9\n"]))
            .starts_with("1.yaml:2:6: this is not UTF-8")
    );
}

#[test]
fn every_encoding_gives_the_same_document() {
    let text = format!("---\n# caf\u{e9} \u{1f600}\n{AUCTIONS}");
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let expected = overlaid("").unwrap().document;
    for bytes in [
        marked.as_bytes().to_vec(),
        text.replace('\n', "\r").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(load_bytes(&[&bytes]).unwrap().document, expected);
    }
}

#[test]
fn limits_hold_after_aliases_and_variables() {
    let too_large = "larger than the limit of 1 MiB";
    let padded = |size: usize| format!("{AUCTIONS}#{}", "x".repeat(size - AUCTIONS.len() - 1));
    assert_eq!(refusal_of(&padded(MAX_SPEC_BYTES)), "accepted");
    assert!(refusal_of(&padded(MAX_SPEC_BYTES + 1)).contains(too_large));

    let doubling = (1..60).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1));
    assert!(
        refusal_of(&format!("k0: &k0 x\n{}", doubling.collect::<String>())).contains(too_large)
    );
    assert!(refusal_of(&format!("name: {}", "${YAML}".repeat(100_000))).contains(too_large));

    let nested =
        |depth: usize, core: &str| format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
    let too_deep = |text: String| refusal_of(&text).contains("limit of 128 levels");
    assert!(!too_deep(format!("a: {}", nested(127, ""))));
    assert!(too_deep(format!("a: {}", nested(128, ""))));
    assert!(too_deep(format!("a: {}", nested(100_000, ""))));
    assert!(too_deep(format!("a:\n{}x", "- ".repeat(100_000))));
    assert!(too_deep(format!("a: &a {}\nb: {}", nested(100, ""), nested(100, "*a"))));
}

#[test]
fn a_merge_key_gives_way_to_the_maps_own_entries() {
    let plan = plan(&dynamic(
        "computations: {read: &all {max_batch_rows: 5, partitions: 1}, total: {partitions: 9, <<: *all}}",
    ));
    let tuning = &plan.computations["total"].tuning;
    assert_eq!((tuning.max_batch_rows, tuning.partitions), (5, 9));
}

#[test]
fn a_decimal_type_survives_the_comma_of_a_flow_map() {
    let plan = plan(&spec(
        "computations: {read: {source: {schema: {a: decimal(10,2), b: {type: decimal(12, 2), required: true}, \
         c: {list: decimal(5,2)}, d: decimal(9,2)}}}}, sinks: {all: {type: stdout, input: bids}}",
    ));
    let expected = "a decimal(10,2), b decimal(12,2), c {list: decimal(5,2)}, d decimal(9,2)";
    assert!(describe(&plan.streams["bids"].schema).ends_with(expected));
}

#[test]
fn overlays_merge_maps_replace_lists_and_windows_and_delete_nulls() {
    let plan = plan(&total(
        "group_by: [auction, bidder], window: {gap: 30s}, where: null, aggregate: {bids: null, top: max(price)}",
    ));
    let total = &plan.computations["total"];
    assert!(total.filter.is_none());
    assert_eq!(
        describe(&total.output_schema),
        "auction int64, bidder int64, window_start timestamp, window_end timestamp, spent int64, top int64"
    );
    let Logic::Aggregate(aggregate) = &total.logic else { panic!() };
    assert_eq!(aggregate.window, Some(Window::Session { gap: 30_000_000 }));
}

#[test]
fn a_variable_in_a_replaced_value_need_not_be_set() {
    load_bytes(&[AUCTIONS.as_bytes(), b"name: ${UNSET}", b"name: b"]).unwrap();
}

#[test]
fn variables_expand_to_text_and_never_to_structure() {
    for (written, expanded) in [
        ("${EIGHT}-${UNSET:-a:b}", "8-a:b"),
        ("${EMPTY:-a}${EMPTY}${UNSET:-}", "a"),
        ("$${EIGHT} $$ $.a $", "${EIGHT} $ $.a $"),
        ("${YAML}", "a: [b, ${EIGHT}]\n# $$"),
    ] {
        assert_eq!(kafka_source(&source(&format!("group_id: '{written}'"))).group_id, expanded);
    }
    assert!(kafka_source(&source("finite: '${YES}'")).finite);
    let partitions = dynamic("computations: {total: {partitions: '${EIGHT}'}}");
    assert_eq!(plan(&partitions).computations["total"].tuning.partitions, 8);
    assert_refused(&[
        ("name: ${UNSET}".into(), "2.yaml:1:7: name: the variable `UNSET` is not set"),
        ("name: ${EIGHT".into(), "no closing `}`"),
        ("name: ${A-b}".into(), "is not a variable"),
        ("name: ${A:-${B}}".into(), "cannot hold another variable"),
    ]);
}

#[test]
fn text_that_looks_like_a_number_or_a_null_keeps_its_spelling() {
    let overlay = source("topic: 1.10, group_id: 007, format: csv, null_values: [NULL, ~, -1]");
    let kafka = kafka_source(&overlay);
    assert_eq!((kafka.topic.as_str(), kafka.group_id.as_str()), ("1.10", "007"));
    let Format::Csv(csv) = kafka.format else { panic!() };
    assert_eq!(csv.null_values, ["NULL", "~", "-1"]);
    assert_round_trips(&overlaid(&overlay).unwrap().document);
}

#[test]
fn the_server_refuses_an_unexpanded_variable() {
    let error = Document::from_json(r#"{"name": "${PATH:-a}"}"#).unwrap_err().to_string();
    assert_eq!(error, "name: the variable `PATH` must be expanded before the spec is sent");
    assert!(Document::from_json(r#"{"name": "#).is_err());
}

#[test]
fn a_spec_that_indentation_takes_past_the_limit_is_written_so_that_it_loads() {
    let values = vec!["x"; 100_000].join(",");
    let source = format!("{{type: file, path: a.csv, format: csv, null_values: [{values}]}}");
    let text = format!("{{name: a, spec: {{computations: {{read: {{source: {source}}}}}}}}}");
    let document = load_bytes(&[text.as_bytes()]).unwrap().document;
    assert!(document.to_yaml().len() > MAX_SPEC_BYTES);
    assert_round_trips(&document);
}

pub fn assert_round_trips(document: &Document) {
    assert_eq!(&Document::from_json(&document.to_json()).unwrap(), document);
    assert_eq!(&load_bytes(&[document.to_file().as_bytes()]).unwrap().document, document);
}

#[test]
fn quantities_are_exact() {
    let micros = |text: &str| text.parse().ok().map(|Duration(micros)| micros);
    assert_eq!(micros("1h30m"), Some(5_400_000_000));
    assert_eq!(micros("1.001 s"), Some(1_001_000));
    assert_eq!(micros("2 days"), Some(172_800_000_000));
    for text in
        ["", "5", "-5s", "s", "1M", "0.5us", "1..5s", "36501d", "5s!", &("9".repeat(60) + "d")]
    {
        assert_eq!(micros(text), None, "{text}");
    }
    assert_eq!("1.5KiB".parse(), Ok(Size(1536)));
    assert_eq!("2 MB".parse(), Ok(Size(2_000_000)));
    assert!("2M".parse::<Size>().is_err() && "1KiB 1".parse::<Size>().is_err());
    assert_eq!("600/m".parse().map(Rate::per_second), Ok(Some(10)));
    assert_eq!("1/m".parse().map(Rate::per_second), Ok(None));
    assert!("0/s".parse::<Rate>().is_err());
    for text in ["1970-01-02", "1970-01-02 00:00:00", "1970-01-02T01:00:00+01:00"] {
        assert_eq!(text.parse(), Ok(Time(86_400_000_000)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_stored_and_rendered_unchanged(
        text in "[$${}a0 .:#'\"\\\\\n\r\t~é\u{85}\u{2028}-]{0,12}|null|true|1e3|0x10",
    ) {
        let value = serde_json::to_string(&text.replace('$', "$$")).unwrap();
        let loaded = overlaid(&kafka(&format!("properties: {{client.id: {value}}}"))).unwrap();
        assert_round_trips(&loaded.document);
    }
}
