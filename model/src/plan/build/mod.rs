//! From a spec to a plan.
//!
//! The graph is checked and ordered. Each node is then planned in that order with all of its
//! columns, which checks every type and expression. Last, `prune` finds the columns that nothing
//! uses, and the nodes that they pass through are planned again without them.

mod aggregate;
pub(super) mod columns;
mod computation;
mod encoding;
mod file;
mod flow;
mod format;
mod function;
mod graph;
mod kafka;
mod loading;
pub(super) mod postgres;
mod projection;
mod prune;
mod resource;
mod settings;
mod sink;
mod source;
mod unnest;
mod warnings;

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Computation, Input, Logic, OnError, Plan, Stream};
use crate::expr::sharing_stack;
use crate::schema::{Column, Schema};
use crate::spec::diagnostics::{Checked, Field, Problems, both, unknown};
use crate::spec::pipeline::{self, Pipeline};
use crate::spec::{Diagnostics, Document};
use graph::{Graph, Kind, Node};

impl Plan {
    pub fn new(document: &Document) -> Result<Self, Diagnostics> {
        sharing_stack(|| build(&document.pipeline).map_err(|problems| document.locate(problems)))
    }
}

fn build(pipeline: &Pipeline) -> Checked<Plan> {
    let graph = Graph::new(&pipeline.spec)?;
    let mut problems = Problems::default();
    problems.note(resource::check_all(pipeline));
    problems.note(settings::check_names(pipeline));
    problems.note(computation::check_renames(&pipeline.spec));
    problems.note(loading::check_order(&pipeline.spec));

    let mut plan = Plan {
        name: pipeline.name.to_string(),
        streams: IndexMap::new(),
        computations: IndexMap::new(),
        sinks: IndexMap::new(),
        throttlers: problems.note(flow::throttlers(pipeline)).unwrap_or_default(),
    };
    let mut passed_through = prune::PassedThrough::new();
    for node in &graph.nodes {
        // A node downstream of a mistake has no schema to be checked against.
        let has_inputs = node.inputs.iter().all(|input| plan.streams.contains_key(input.stream));
        if has_inputs && !problems.is_full() {
            problems.note(add_node(&mut plan, &mut passed_through, pipeline, node));
        }
    }
    problems.note(aggregate::refuse_updates(&graph));
    problems.or(())?;
    prune::prune(&mut plan, &passed_through, pipeline, &graph)?;
    function::share_throttlers(&mut plan);
    Ok(plan)
}

fn add_node(
    plan: &mut Plan,
    passed_through: &mut prune::PassedThrough,
    pipeline: &Pipeline,
    node: &Node,
) -> Checked<()> {
    let name = node.name.to_owned();
    let on_error = match node.kind {
        Kind::Computation(spec) => {
            computation::check_shape(node, spec)?;
            let over =
                |input| computation::plan(plan, pipeline, node, spec, input, &HashSet::new());
            let (computation, passed) = match (&spec.function, &spec.source) {
                (Some(own), _) => {
                    (function::plan(plan, pipeline, node, spec, own)?, HashSet::new())
                }
                (None, Some(source)) => over(source::schema(pipeline, node, spec, source)?)?,
                (None, None) => over(shared_schema(plan, node)?)?,
            };
            add_streams(plan, &computation);
            passed_through.insert(name.clone(), passed);
            plan.computations.insert(name.clone(), computation);
            spec.on_error.as_ref()
        }
        Kind::Sink(spec) => {
            let sink = sink::plan(plan, pipeline, node, spec)?;
            plan.sinks.insert(name.clone(), sink);
            spec.wiring().on_error
        }
    };
    if let Some(on_error) = on_error {
        let stream = Stream { writer: name, schema: Schema::bad_records() };
        plan.streams.insert(on_error.to.to_string(), stream);
    }
    let converts = matches!(node.kind, Kind::Computation(spec) if spec.aggregate.is_none());
    let fixed = node.side_outputs.iter().chain(node.outputs.iter().filter(|_| !converts));
    for port in fixed {
        columns::check_declared(&pipeline.spec, port.stream, &plan.streams[port.stream].schema)?;
    }
    Ok(())
}

fn add_streams(plan: &mut Plan, computation: &Computation) {
    let mut add = |name: &String, schema: &Schema| {
        let stream = Stream { writer: computation.name.clone(), schema: schema.clone() };
        plan.streams.insert(name.clone(), stream);
    };
    for (index, output) in computation.outputs.iter().enumerate() {
        let own = computation.function().map(|function| &function.outputs[index]);
        add(output, own.unwrap_or(&computation.output_schema));
    }
    if let Logic::Aggregate(aggregate) = &computation.logic
        && let Some(late) = &aggregate.late
    {
        add(late, &computation.input_schema);
    }
}

/// The columns of a node's inputs, which must all have the same ones, in the first input's order.
fn shared_schema(plan: &Plan, node: &Node) -> Checked<Schema> {
    let Some((first, others)) = node.inputs.split_first() else { return Ok(Schema::default()) };
    let schema = &plan.streams[first.stream].schema;
    for other in others {
        let theirs = &plan.streams[other.stream].schema;
        if let Some(difference) =
            columns::difference((first.stream, schema), (other.stream, theirs))
        {
            return Err(other.field.problem(format!(
                "inputs must have the same columns, but {difference}; align them with a `select`"
            )));
        }
    }
    let columns = schema.columns.iter().map(|column| Column::new(&column.name, column.ty.clone()));
    Ok(Schema { columns: columns.collect() })
}

fn inputs(plan: &Plan, node: &Node, schema: &Schema) -> Checked<Vec<Input>> {
    let input = |port: &graph::Port| {
        let stream = &plan.streams[port.stream].schema;
        let indexes = columns::indexes(stream);
        let columns = schema.columns.iter().map(|Column { name, .. }| match indexes.get(&**name) {
            Some(index) => Ok(*index),
            None => column_index(stream, name, &port.field),
        });
        Ok(Input { stream: port.stream.to_owned(), columns: columns.collect::<Checked<_>>()? })
    };
    node.inputs.iter().map(input).collect()
}

fn column_index(schema: &Schema, name: &str, field: &Field) -> Checked<usize> {
    let names = schema.columns.iter().map(|column| column.name.as_str());
    schema.index_of(name).ok_or_else(|| field.problem(unknown("column", name, names)))
}

fn on_error(spec: Option<&pipeline::OnError>, node: &Field) -> Checked<Option<OnError>> {
    let Some(&pipeline::OnError { ref to, max_count, max_ratio, window }) = spec else {
        return Ok(None);
    };
    let field = node.key("on_error");
    let window = window.unwrap_or(if max_ratio.is_some() { 10_000 } else { 1_000_000 });
    let ratio = max_ratio.map(|ratio| within(ratio, 0.0..=1.0, &field.key("max_ratio")));
    both(ratio.transpose(), within(window, 1..=u64::from(u32::MAX), &field.key("window")))?;
    Ok(Some(OnError { to: to.to_string(), max_count, max_ratio, window }))
}

fn within<T: PartialOrd + std::fmt::Display>(
    value: T,
    range: std::ops::RangeInclusive<T>,
    field: &Field,
) -> Checked<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(field.problem(format!("must be from {} to {}, not {value}", range.start(), range.end())))
}
