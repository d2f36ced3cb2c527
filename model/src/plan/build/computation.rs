//! A reader, a map or an aggregate, over a given input schema.

use std::collections::HashSet;

use super::graph::Node;
use super::{aggregate, inputs, on_error, projection, settings, source, unnest};
use crate::expr::Expression;
use crate::plan::{Computation, Logic, Plan};
use crate::schema::{ColumnType, Schema};
use crate::spec::diagnostics::{Checked, Field, all, both};
use crate::spec::form::Text;
use crate::spec::pipeline::{self, Pipeline};

/// Refuses fields that do not go together.
pub fn check_shape(node: &Node, spec: &pipeline::Computation) -> Checked<()> {
    let (reads, aggregates) = (spec.source.is_some(), spec.aggregate.is_some());
    let (selects, derives) = (spec.select.is_some(), spec.derive.is_some());
    let own_step = "cannot go with `aggregate`; put it in a computation of its own";
    let calls = spec.function.is_some();
    let not_with_function = "cannot go with `function`; put it in a computation of its own";
    let rules = [
        ("source", reads && calls, not_with_function),
        ("where", spec.filter.is_some() && calls, not_with_function),
        ("unnest", spec.unnest.is_some() && calls, not_with_function),
        ("unnest", spec.unnest.is_some() && aggregates, own_step),
        ("select", selects && calls, not_with_function),
        ("derive", derives && calls, not_with_function),
        ("aggregate", aggregates && calls, not_with_function),
        ("swift", spec.swift.is_some() && !calls, "needs a `function`"),
        (
            "group_by",
            spec.group_by.is_some() && calls && !spec.is_transform(),
            "cannot go with `swift`: a Swift function has no key, state or timers",
        ),
        ("after", spec.after.is_some() && !reads, "belongs beside a `source`"),
        ("replay", spec.replay.is_some() && !reads, "belongs beside a `source`"),
        ("event_time", spec.event_time.is_some() && !reads, "belongs beside a `source`"),
        (
            "aggregate",
            aggregates && reads,
            "cannot go with `source`; put it in a computation of its own",
        ),
        ("select", selects && aggregates, own_step),
        ("derive", derives && aggregates, own_step),
        ("derive", derives && selects, "cannot go with `select`, which lists every column"),
        (
            "group_by",
            spec.group_by.is_some() && !aggregates && !calls,
            "needs an `aggregate` or a `function`",
        ),
        ("window", spec.window.is_some() && !aggregates, "needs an `aggregate`"),
        ("late", spec.late.is_some() && spec.window.is_none(), "needs a `window`"),
    ];
    let broken = rules.into_iter().filter(|(_, broken, _)| *broken);
    all(broken.map(|(key, _, why)| {
        Err::<(), _>(node.field.key(key).key_problem(format!("`{key}` {why}")))
    }))
    .map(drop)
}

/// Each old name must be free, and have one heir, so that a spec means the same when applied again.
pub fn check_renames(spec: &pipeline::Spec) -> Checked<()> {
    let mut claimed = HashSet::new();
    all(spec.computations.iter().map(|(name, computation)| {
        let Some(from) = computation.renamed_from.as_deref() else { return Ok(()) };
        let field = Field::in_spec("computations", name).key("renamed_from");
        if spec.computations.contains_key(from) {
            return Err(field.problem(format!(
                "`{from}` is still a computation; a name is free again once `renamed_from` is gone"
            )));
        }
        match claimed.insert(from) {
            true => Ok(()),
            false => Err(field.problem(format!("another computation is renamed from `{from}`"))),
        }
    }))
    .map(drop)
}

/// Leaves the columns `unused` out of the output. Also returns the columns that may be left out.
pub fn plan(
    plan: &Plan,
    pipeline: &Pipeline,
    node: &Node,
    spec: &pipeline::Computation,
    input_schema: Schema,
    unused: &HashSet<String>,
) -> Checked<(Computation, HashSet<String>)> {
    let field = node.field.key("unnest");
    let unnest =
        spec.unnest.as_ref().map(|u| unnest::plan(u, &input_schema, &field)).transpose()?;
    let seen = unnest.as_ref().map_or(&input_schema, |unnest| &unnest.schema);
    let filter = filter(spec.filter.as_ref(), seen, &node.field.key("where"));
    let logic = logic(pipeline, node, spec, (&input_schema, seen), unused);
    let on_error = on_error(spec.on_error.as_ref(), &node.field);
    let tuning = settings::computation(pipeline, node.name, spec);
    let ((filter, (logic, output_schema, passed_through)), (on_error, tuning)) =
        both(both(filter, logic), both(on_error, tuning))?;
    let computation = Computation {
        name: node.name.to_owned(),
        inputs: inputs(plan, node, &input_schema)?,
        input_schema,
        unnest,
        filter,
        logic,
        outputs: node.outputs.iter().map(|port| port.stream.to_owned()).collect(),
        output_schema,
        on_error,
        tuning,
        after: spec.after.as_deref().map(str::to_owned),
        replay: spec.replay == Some(true),
    };
    super::loading::check_replay(&computation, &node.field)?;
    Ok((computation, passed_through))
}

/// `seen` is `input` after any `unnest`.
fn logic(
    pipeline: &Pipeline,
    node: &Node,
    spec: &pipeline::Computation,
    (input, seen): (&Schema, &Schema),
    unused: &HashSet<String>,
) -> Checked<(Logic, Schema, HashSet<String>)> {
    if let Some(outputs) = &spec.aggregate {
        let (aggregate, schema) = aggregate::plan(&node.field, spec, outputs, input)?;
        return Ok((Logic::Aggregate(aggregate), schema, HashSet::new()));
    }
    let projection = projection::plan(&pipeline.spec, node, spec, seen, unused);
    let reader =
        spec.source.as_ref().map(|source| source::plan(pipeline, node, spec, source, input));
    let (projection, reader) = both(projection, reader.transpose())?;
    let columns = projection.expressions;
    let logic = match reader {
        Some((source, event_time)) => Logic::Reader { source, event_time, columns },
        None => Logic::Map { columns },
    };
    Ok((logic, projection.schema, projection.passed_through))
}

fn filter(text: Option<&Text>, input: &Schema, field: &Field) -> Checked<Option<Expression>> {
    let Some(Text(text)) = text else { return Ok(None) };
    let condition = Expression::compile(text, input).map_err(|error| field.problem(error))?;
    match condition.column_type() {
        ColumnType::Bool => Ok(Some(condition)),
        other => Err(field.problem(format!("a condition must be bool, but this is {other}"))),
    }
}
