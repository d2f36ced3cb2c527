//! Leaves out the columns that nothing uses, so that readers need not decode them.
//!
//! Only columns that are passed through go. Every expression is still evaluated, and the streams
//! that are stored (an aggregate's output, late messages, bad records) keep all of their columns,
//! so their layout does not depend on who reads them.

use std::collections::{HashMap, HashSet};

use super::graph::{Graph, Kind};
use super::{add_streams, computation, inputs};
use crate::plan::{Computation, FileSource, Format, KafkaSource, Logic, Plan, Source};
use crate::schema::Schema;
use crate::spec::diagnostics::Checked;
use crate::spec::pipeline::Pipeline;

type Names = HashSet<String>;

/// For each computation, the output columns that it only copies.
pub type PassedThrough = HashMap<String, Names>;

pub fn prune(
    plan: &mut Plan,
    passed_through: &PassedThrough,
    pipeline: &Pipeline,
    graph: &Graph,
) -> Checked<()> {
    // From the sinks back to the sources: what is wanted of each stream, and so of each computation.
    let mut wanted: HashMap<&str, Names> = HashMap::new();
    let mut narrowed = HashMap::new();
    for node in graph.nodes.iter().rev() {
        let input = match node.kind {
            Kind::Computation(spec) if spec.function.is_none() => {
                let computation = &plan.computations[node.name];
                let mut unused = passed_through[node.name].clone();
                for wanted in node.outputs.iter().filter_map(|port| wanted.get(port.stream)) {
                    unused.retain(|name| !wanted.contains(name));
                }
                let input = used_input(computation, &unused);
                if !unused.is_empty() || input != computation.input_schema {
                    narrowed.insert(node.name, (input.clone(), unused));
                }
                input
            }
            // A sink reads every column, and nothing says which a function reads.
            Kind::Computation(_) | Kind::Sink(_) => {
                for port in &node.inputs {
                    let columns = plan.streams[port.stream].schema.columns.iter();
                    wanted.entry(port.stream).or_default().extend(columns.map(|c| c.name.clone()));
                }
                continue;
            }
        };
        for port in &node.inputs {
            let names = input.columns.iter().map(|column| column.name.clone());
            wanted.entry(port.stream).or_default().extend(names);
        }
    }

    // Expressions and inputs refer to columns by index, so they are made again.
    for node in &graph.nodes {
        match (node.kind, narrowed.remove(node.name)) {
            (Kind::Computation(spec), _) if spec.function.is_some() => {}
            (Kind::Computation(spec), Some((input, unused))) => {
                let (computation, _) =
                    computation::plan(plan, pipeline, node, spec, input, &unused)?;
                add_streams(plan, &computation);
                plan.computations[node.name] = computation;
            }
            (Kind::Computation(_), None) => {
                let inputs = inputs(plan, node, &plan.computations[node.name].input_schema)?;
                plan.computations[node.name].inputs = inputs;
            }
            (Kind::Sink(_), _) => {}
        }
    }
    Ok(())
}

/// The input columns that `computation` needs when it need not give the outputs `unused`.
fn used_input(computation: &Computation, unused: &Names) -> Schema {
    let input = &computation.input_schema.columns;
    let outputs = &computation.output_schema.columns;
    let mut expressions: Vec<_> = computation.filter.iter().collect();
    let mut used: HashSet<&String> = HashSet::new();
    used.extend(computation.unnest.iter().map(|unnest| &input[unnest.column].name));
    // Late and bad messages are written whole. A reader has the raw bytes for that.
    let mut uses_all = computation.on_error.is_some() && !computation.inputs.is_empty();
    match &computation.logic {
        Logic::Reader { columns, .. } | Logic::Map { columns } => {
            let kept = columns.iter().zip(outputs).filter(|(_, c)| !unused.contains(&c.name));
            expressions.extend(kept.map(|(expression, _)| expression));
        }
        Logic::Function(_) => uses_all = true,
        Logic::Aggregate(aggregate) => {
            uses_all |= aggregate.late.is_some();
            used.extend(aggregate.group_by.iter().map(|&index| &input[index].name));
            expressions
                .extend(aggregate.calls.iter().filter_map(|c| Some(&c.argument.as_ref()?.0)));
        }
    }
    if let Logic::Reader { source, event_time, .. } = &computation.logic {
        let is_raw = matches!(
            source,
            Source::Kafka(KafkaSource { format: Format::Raw, .. })
                | Source::File(FileSource { format: Format::Raw, .. })
        );
        let checked = input.iter().filter(|c| c.required || (is_raw && c.metadata.is_none()));
        used.extend(checked.map(|column| &column.name));
        used.extend(event_time.map(|event_time| &input[event_time.column].name));
    }
    used.extend(expressions.into_iter().flat_map(|expression| expression.columns()));
    Schema {
        columns: input.iter().filter(|c| uses_all || used.contains(&c.name)).cloned().collect(),
    }
}
