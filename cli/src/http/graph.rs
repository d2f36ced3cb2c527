//! A pipeline's computations and sinks, and the streams between them.

use serde_json::{Value, json};
use tailrace_model::plan::{Computation, Input, Logic, OnError, Plan};
use tailrace_model::spec::{Diagnostics, Submission};
use tailrace_proto::GetSpecResponse;

pub fn json(GetSpecResponse { yaml, version }: &GetSpecResponse) -> Result<Value, Diagnostics> {
    let document = Submission::parse(yaml)?.apply_to(None)?;
    let plan = Plan::new(&document)?;
    let written: Value = serde_json::from_str(&document.to_json()).unwrap_or_default();
    let (written_computations, written_sinks) =
        (&written["spec"]["computations"], &written["spec"]["sinks"]);

    let computations = plan.computations.values().map(|computation| {
        let name = &computation.name;
        let mut node = node(&plan, name, &computation.inputs, computation.on_error.as_ref());
        let (kind, detail) = describe(computation, &written_computations[name]);
        (node["kind"], node["detail"]) = (kind.into(), detail.into());
        if computation.is_origin() {
            node["runs_in"] = json!([name]);
        }
        if computation.is_transform() {
            node["key"] = computation.key().columns.iter().map(|c| c.name.as_str()).collect();
        }
        if let Logic::Aggregate(aggregate) = &computation.logic {
            node["late"] = json!(aggregate.late);
        }
        node
    });
    let sinks = plan.sinks.values().map(|sink| {
        let mut node = node(&plan, &sink.name, &sink.inputs, sink.on_error.as_ref());
        (node["kind"], node["detail"]) = ("sink".into(), place(&written_sinks[&sink.name]).into());
        node
    });
    let streams = plan.streams.iter().map(|(name, s)| json!({"name": name, "writer": s.writer}));
    Ok(json!({
        "name": plan.name,
        "version": version,
        "nodes": computations.chain(sinks).collect::<Value>(),
        "streams": streams.collect::<Value>(),
    }))
}

fn node(plan: &Plan, name: &str, inputs: &[Input], on_error: Option<&OnError>) -> Value {
    let origins = inputs.iter().flat_map(|input| plan.origins_of(&input.stream));
    let origins: std::collections::BTreeSet<_> = origins.map(|origin| &origin.name).collect();
    json!({
        "name": name,
        "kind": null,
        "detail": null,
        "inputs": inputs.iter().map(|input| input.stream.as_str()).collect::<Value>(),
        "runs_in": origins,
        "key": null,
        "late": null,
        "on_error": on_error.map(|on_error| &on_error.to),
    })
}

/// Its kind, and a few words on what it does, as they were `written` in the spec.
fn describe(computation: &Computation, written: &Value) -> (&'static str, String) {
    if computation.inputs.is_empty() {
        return ("source", place(&written["source"]));
    }
    let kind = if computation.is_transform() { "transform" } else { "swift" };
    let window = &written["window"];
    let detail =
        match [&written["function"]["name"], &window["size"], &window["gap"]].map(Value::as_str) {
            [Some(function), ..] => format!("function {function}"),
            [_, Some(size), _] => format!("{size} windows"),
            [.., Some(gap)] => format!("sessions, {gap} gap"),
            _ if computation.is_transform() => "running aggregate".to_owned(),
            _ => written["where"].as_str().map_or("map".to_owned(), |test| format!("where {test}")),
        };
    (kind, detail)
}

/// What a source reads, or where a sink writes.
fn place(connector: &Value) -> String {
    let words = ["type", "topic", "table", "path"].iter().filter_map(|key| connector[key].as_str());
    Vec::from_iter(words).join(" ")
}
