//! Specs as users write them, from bytes to a plan.

mod change;
mod formats;
mod functions;
mod fuzz;
mod loading;
mod planning;
mod postgres;
mod pruning;
mod sources;
mod submission;

use super::{Diagnostics, Loaded, SpecFile, json_schema, load};
use crate::plan::Plan;
use crate::schema::Schema;

const AUCTIONS: &str = "\
version: 1
name: auctions
spec:
  resources:
    kafka:
      type: kafka
      bootstrap_servers: ${KAFKA:-localhost:9092}
  computations:
    read:
      source:
        type: kafka
        resource: kafka
        topic: bids
        format: json
        schema:
          auction: int64
          bidder: int64
          price: {type: int64, required: true}
          url: string
          ts: timestamp
      event_time: {column: ts, out_of_orderness: 5s}
      output: bids
    total:
      input: bids
      where: price > 0
      group_by: [auction]
      window: {size: 10s}
      aggregate:
        bids: count(*)
        spent: sum(price)
      output: totals
  sinks:
    out: {type: kafka, input: totals, resource: kafka, topic: totals, message_key: auction}
";

fn env(name: &str) -> Option<String> {
    let value = match name {
        "EIGHT" => "8",
        "YES" => "true",
        "EMPTY" => "",
        "YAML" => "a: [b, ${EIGHT}]\n# $$",
        _ => return None,
    };
    Some(value.to_owned())
}

fn load_bytes(files: &[&[u8]]) -> Result<Loaded, Diagnostics> {
    let file = |(index, bytes): (usize, &&[u8])| SpecFile {
        name: format!("{}.yaml", index + 1),
        bytes: bytes.to_vec(),
    };
    load(&files.iter().enumerate().map(file).collect::<Vec<_>>(), &env)
}

/// `AUCTIONS`, with an overlay.
fn overlaid(overlay: &str) -> Result<Loaded, Diagnostics> {
    load_bytes(&[AUCTIONS.as_bytes(), overlay.as_bytes()])
}

fn plan(overlay: &str) -> Plan {
    let planned = overlaid(overlay).and_then(|loaded| loaded.plan());
    planned.unwrap_or_else(|error| panic!("{overlay}\n{error}")).0
}

fn refusal(loaded: Result<Loaded, Diagnostics>) -> String {
    match loaded.and_then(|loaded| loaded.plan()) {
        Ok(_) => "accepted".to_owned(),
        Err(error) => error.to_string(),
    }
}

/// Each overlay must be refused, with a message that holds the text beside it.
#[track_caller]
fn assert_refused(cases: &[(String, &str)]) {
    let wrong = cases.iter().filter_map(|(overlay, expected)| {
        let found = refusal(overlaid(overlay));
        (!found.contains(expected))
            .then(|| format!("{overlay}\n  expected {expected}\n  found {found}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn spec(entries: &str) -> String {
    format!("spec: {{{entries}}}")
}

fn computations(entries: &str) -> String {
    spec(&format!("computations: {{{entries}}}"))
}

fn total(fields: &str) -> String {
    computations(&format!("total: {{{fields}}}"))
}

fn source(fields: &str) -> String {
    computations(&format!("read: {{source: {{{fields}}}}}"))
}

fn column(declaration: &str) -> String {
    source(&format!("schema: {{c: {declaration}}}"))
}

fn out(fields: &str) -> String {
    spec(&format!("sinks: {{out: {{{fields}}}}}"))
}

fn kafka(fields: &str) -> String {
    spec(&format!("resources: {{kafka: {{{fields}}}}}"))
}

fn dynamic(entries: &str) -> String {
    format!("dynamic_spec: {{{entries}}}")
}

/// Fields of `source` that make it read a file.
const TO_FILE: &str = "type: file, resource: null, topic: null, format: null";

fn describe(schema: &Schema) -> String {
    let columns: Vec<_> = schema.columns.iter().map(|c| format!("{} {}", c.name, c.ty)).collect();
    columns.join(", ")
}

#[test]
fn the_published_json_schema_is_current() {
    // Looked up at run time, so that a build shared between checkouts checks the right one.
    let crate_folder = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    let path = format!("{crate_folder}/../specs/pipeline.schema.json");
    if std::env::var_os("UPDATE_JSON_SCHEMA").is_some() {
        std::fs::write(&path, json_schema()).unwrap();
    }
    let published = std::fs::read_to_string(&path).unwrap();
    assert!(published == json_schema(), "{path} is stale: rerun with UPDATE_JSON_SCHEMA=1");
}
