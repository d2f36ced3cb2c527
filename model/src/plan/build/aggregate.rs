//! Keys, windows and aggregate calls.

use std::collections::HashMap;

use super::graph::{Graph, Kind};
use super::{column_index, columns, encoding};
use crate::expr::{Expression, compile_aggregates};
use crate::plan::{Aggregate, Window};
use crate::schema::{Column, ColumnType, Schema};
use crate::spec::diagnostics::{Checked, Field, Problems, all, both};
use crate::spec::form::{Named, Text};
use crate::spec::pipeline;
use crate::spec::quantity::Duration;
use crate::time::{MILLISECOND, Micros};

/// A hopping window is put together from slices of gcd(size, every).
const MAX_SLICES: Micros = 10_000;
const WINDOW_COLUMNS: [&str; 2] = ["window_start", "window_end"];

/// The aggregate, and its output schema.
pub fn plan(
    node: &Field,
    spec: &pipeline::Computation,
    outputs: &Named<Text>,
    input: &Schema,
) -> Checked<(Aggregate, Schema)> {
    let window = spec.window.as_ref().map(|spec| window(spec, &node.key("window"))).transpose();
    let (group_by, window) = both(keys(&node.key("group_by"), spec, input), window)?;
    let mut schema =
        Schema { columns: group_by.iter().map(|&i| input.columns[i].clone()).collect() };
    if window.is_some() {
        schema.columns.extend(WINDOW_COLUMNS.map(|name| Column::new(name, ColumnType::Timestamp)));
    }

    let field = node.key("aggregate");
    columns::check_names(outputs, &field)?;
    if let Some(name) = outputs.names().find(|name| schema.index_of(name).is_some()) {
        let message = format!("the output already has a column `{name}`; choose another name");
        return Err(field.key(name).key_problem(message));
    }
    let texts: Vec<_> = outputs.iter().map(|(name, text)| (name.clone(), text.0.clone())).collect();
    let compiled = compile_aggregates(&texts, input, &schema)
        .map_err(|(name, error)| field.key(&name).problem(error))?;

    let leading = 0..schema.columns.len();
    let mut columns: Vec<_> =
        leading.map(|i| Expression::column(&compiled.result_schema, i)).collect();
    for (name, expression) in outputs.names().zip(compiled.columns) {
        schema.columns.push(Column::new(name, expression.column_type().clone()));
        columns.push(expression);
    }
    let aggregate = Aggregate {
        group_by,
        window,
        calls: compiled.calls,
        result_schema: compiled.result_schema,
        columns,
        late: spec.late.as_ref().map(|late| late.to_string()),
    };
    Ok((aggregate, schema))
}

pub fn keys(field: &Field, spec: &pipeline::Computation, input: &Schema) -> Checked<Vec<usize>> {
    let names = spec.group_by.as_deref().unwrap_or_default();
    all(names.iter().enumerate().map(|(position, name)| {
        let field = field.item(position);
        let index = column_index(input, name, &field)?;
        columns::refuse_nested(&input.columns[index], "a key", &field)?;
        if names[..position].contains(name) {
            return Err(field.problem(format!("`{name}` is listed twice")));
        }
        if spec.window.is_some() && WINDOW_COLUMNS.contains(&name.as_str()) {
            return Err(field.problem(format!(
                "the window adds its own `{name}`; rename this column with a `select` first"
            )));
        }
        Ok(index)
    }))
}

fn window(spec: &pipeline::Window, field: &Field) -> Checked<Window> {
    let length = |key, duration: Option<Duration>| match duration {
        Some(Duration(..MILLISECOND)) => Err(field.key(key).problem("must be at least 1ms")),
        _ => Ok(duration.map(|duration| duration.0)),
    };
    match (length("size", spec.size)?, length("every", spec.every)?, length("gap", spec.gap)?) {
        (None, None, Some(gap)) => Ok(Window::Session { gap }),
        (Some(size), every, None) if every.is_none_or(|every| every == size) => {
            Ok(Window::Tumbling { size })
        }
        (Some(size), Some(every), None) if every > size => Err(field
            .key("every")
            .problem("is longer than `size`, so some messages would be in no window")),
        (Some(size), Some(every), None) => match size / gcd(size, every) {
            ..=MAX_SLICES => Ok(Window::Hopping { size, every }),
            slices => Err(field.key("every").problem(format!(
                "this cuts a window into {slices} slices, over the limit of {MAX_SLICES}; use a \
                 longer `every` that divides `size`"
            ))),
        },
        _ => Err(field.problem("a window is {size}, {size, every} or {gap}")),
    }
}

fn gcd(a: Micros, b: Micros) -> Micros {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// A running aggregate emits a key again whenever it changes, and so does a source of changes.
/// Adding their rows up counts twice.
pub fn refuse_updates(graph: &Graph) -> Checked<()> {
    let mut problems = Problems::default();
    // For each stream of updates, the computation that it comes from.
    let mut updates: HashMap<&str, &str> = HashMap::new();
    let mut change_readers = Vec::new();
    for node in &graph.nodes {
        let Kind::Computation(spec) = node.kind else { continue };
        let read = node.inputs.iter().find_map(|port| Some((port, *updates.get(port.stream)?)));
        let origin = match (spec.aggregate.is_some(), read) {
            (true, Some((port, origin))) if change_readers.contains(&origin) => {
                problems.add(port.field.problem(format!(
                    "`{}` is a stream of changes from `{origin}`, and aggregating it would count a \
                     row again at each update; mirror it to a table and aggregate there, or read \
                     it with a `function`",
                    port.stream
                )));
                continue;
            }
            (true, Some((port, origin))) => {
                problems.add(port.field.problem(format!(
                    "`{}` is a stream of updates from the running aggregate `{origin}`, and \
                     aggregating it would count each key many times; give `{origin}` a `window`, \
                     or aggregate its input",
                    port.stream
                )));
                continue;
            }
            (true, None) if spec.window.is_none() => node.name,
            (false, None) if encoding::reads_changes(spec) => {
                change_readers.push(node.name);
                node.name
            }
            // A function may well turn updates into something else.
            (false, Some((_, origin))) if spec.function.is_none() => origin,
            _ => continue,
        };
        updates.extend(node.outputs.iter().map(|port| (port.stream, origin)));
    }
    problems.or(())
}
