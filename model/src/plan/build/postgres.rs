//! A PostgreSQL resource, and what a sink writes to which table.

use std::collections::HashSet;

use super::graph::{Node, Port};
use super::resource::{optional_secret, secret, wrong_resource};
use super::{column_index, encoding};
use crate::plan::{
    DELETED, Input, Plan, PostgresResource, PostgresSink, Secret, TableInput, TableName, Tables,
    UNCHANGED, UpsertKey, is_identifier,
};
use crate::schema::{Column, ColumnType, Schema};
use crate::spec::connector::{OnLostProgress, Resource, Sink};
use crate::spec::diagnostics::{Checked, Field, Problems, all, both, excerpt};
use crate::spec::form::{Text, TextOr};
use crate::spec::pipeline::Spec;
use crate::spec::postgres as spec;

const PROGRESS_TABLE: &str = "tailrace_progress";

pub fn resource(spec: &Spec, name: &str, user: &Field) -> Checked<PostgresResource> {
    let Some(Resource::Postgres(postgres)) = spec.resources.get(name) else {
        return Err(wrong_resource(spec, name, "postgres", user));
    };
    let field = Field::in_spec("resources", name);
    let url = secret(&postgres.url, &field.key("url"))?;
    if matches!(&url, Secret::Plain(url) if !url.starts_with("postgres://") && !url.starts_with("postgresql://"))
    {
        return Err(field.key("url").problem("write it as postgres://USER@HOST:PORT/DATABASE"));
    }
    let password = optional_secret(&postgres.password, &field.key("password"));
    let progress_table = postgres.progress_table.as_deref().unwrap_or(PROGRESS_TABLE);
    let (password, progress_table) =
        both(password, table_name(progress_table, &field.key("progress_table")))?;
    Ok(PostgresResource { url, password, progress_table })
}

/// The streams of a sink that has `tables`.
pub fn ports<'a>(sink: &'a Sink, field: &Field) -> Option<Checked<Vec<Port<'a>>>> {
    let Sink::Postgres(sink) = sink else { return None };
    let (tables, field) = (sink.tables.as_ref()?, field.key("tables"));
    if sink.inputs.is_some() || sink.own() != spec::TableInput::default() || tables.is_empty() {
        let message = "list each stream here with its own `input`, `table` and other such fields, \
                       and give none of those outside `tables`";
        return Some(Err(field.problem(message)));
    }
    let mut seen = HashSet::new();
    Some(all(tables.iter().enumerate().map(|(index, table)| {
        let field = field.item(index);
        let stream = table.input.as_deref().ok_or_else(|| field.problem("`input` is missing"))?;
        match seen.insert(stream) {
            true => Ok(Port { stream, field: field.key("input") }),
            false => Err(field.key("input").problem(format!(
                "`{stream}` is listed twice; give its writer two `outputs`, and list each once"
            ))),
        }
    })))
}

/// For a sink that has `tables`: a struct column for each stream, and the inputs that fill them.
pub fn nested(plan: &Plan, node: &Node, sink: &Sink) -> Option<(Schema, Vec<Input>)> {
    if !matches!(sink, Sink::Postgres(sink) if sink.tables.is_some()) {
        return None;
    }
    let nest = |port: &Port| {
        let columns = &plan.streams[port.stream].schema.columns;
        let fields = columns.iter().map(|column| (column.name.clone(), column.ty.clone()));
        (
            Column::new(port.stream, ColumnType::Struct(fields.collect())),
            Input { stream: port.stream.to_owned(), columns: (0..columns.len()).collect() },
        )
    };
    let (columns, inputs) = node.inputs.iter().map(nest).unzip();
    Some((Schema { columns }, inputs))
}

pub fn sink(
    plan: &Plan,
    pipeline: &Spec,
    node: &Node,
    sink: &spec::PostgresSink,
    schema: &Schema,
) -> Checked<PostgresSink> {
    let nested = sink.tables.is_some();
    let inputs =
        sink.entries(&node.field).into_iter().enumerate().map(|(index, (mut entry, field))| {
            let schema = match schema.columns.get(index).map(|column| &column.ty) {
                Some(ColumnType::Struct(fields)) if nested => {
                    Schema::of(fields.iter().map(|(name, ty)| (name.as_str(), ty.clone())))
                }
                _ => schema.clone(),
            };
            let ports = if nested { &node.inputs[index..=index] } else { &node.inputs[..] };
            if ports.iter().any(|port| encoding::carries_changes(plan, pipeline, port.stream)) {
                mirror(&mut entry, &schema);
            }
            input(&entry, schema, &field)
        });
    let (resource, inputs) =
        both(resource(pipeline, &sink.resource, &node.field.key("resource")), all(inputs))?;
    let resend_when_lost = sink.on_lost_progress == Some(OnLostProgress::Resend);
    Ok(PostgresSink { resource, inputs, nested, resend_when_lost })
}

/// An upsert of Debezium's changes follows its deletes, and keeps the values that it leaves out.
fn mirror(entry: &mut spec::TableInput, schema: &Schema) {
    if !entry.upserts() {
        return;
    }
    entry.keep_when_equal.get_or_insert_with(|| Text(UNCHANGED.to_owned()));
    if schema.index_of(DELETED).is_some() {
        entry.delete_when.get_or_insert_with(|| DELETED.to_owned());
    }
}

fn input(spec: &spec::TableInput, schema: Schema, field: &Field) -> Checked<TableInput> {
    use ColumnType::{Bool, Bytes, Json, String};
    check_shape(spec, field)?;
    let column = |key: &str, name: Option<&str>, types: &[ColumnType]| {
        let Some(name) = name else { return Ok(None) };
        let index = column_index(&schema, name, &field.key(key))?;
        let (found, wanted) = (&schema.columns[index].ty, &types[0]);
        match types.contains(found) {
            true => Ok(Some(index)),
            false => Err(field.key(key).problem(format!("`{name}` is {found}, not {wanted}"))),
        }
    };
    let table_from = column("table_from", spec.table_from.as_deref(), &[String])?;
    let tables = match (&spec.table, table_from) {
        (Some(name), None) => Tables::One {
            name: table_name(name, &field.key("table"))?,
            create: spec.create_table == Some(true),
        },
        (None, Some(column)) => {
            let allowed = spec.allow_tables.clone().unwrap_or_else(|| vec!["*".to_owned()]);
            Tables::From { column, allowed }
        }
        _ => return Err(field.problem("give either `table` or `table_from`")),
    };
    let own_key = (spec.upsert == Some(true)).then_some(UpsertKey::Primary);
    let input = TableInput {
        tables,
        row_from: column("row_from", spec.row_from.as_deref(), &[Json, String, Bytes])?,
        key: spec.primary_key.clone().map(UpsertKey::Columns).or(own_key),
        delete_when: column("delete_when", spec.delete_when.as_deref(), &[Bool])?,
        keep_when_equal: spec.keep_when_equal.as_ref().map(|text| text.0.clone()),
        default_when_null: spec.default_when_null.clone().unwrap_or_default(),
        schema,
    };
    check_columns(spec, &input, field).map(|()| input)
}

/// Refuses fields that do not go together.
fn check_shape(spec: &spec::TableInput, field: &Field) -> Checked<()> {
    let (has_key, upserts) = (spec.primary_key.is_some(), spec.upserts());
    let (creates, routes) = (spec.create_table == Some(true), spec.table_from.is_some());
    let needs_key = "needs a `primary_key`, or `upsert: true`";
    let rules = [
        ("delete_when", spec.delete_when.is_some() && !upserts, needs_key),
        ("keep_when_equal", spec.keep_when_equal.is_some() && !upserts, needs_key),
        ("upsert", spec.upsert == Some(false) && has_key, "cannot be false with a `primary_key`"),
        ("primary_key", spec.primary_key.as_ref().is_some_and(Vec::is_empty), "cannot be empty"),
        ("allow_tables", spec.allow_tables.as_ref().is_some_and(Vec::is_empty), "cannot be empty"),
        ("allow_tables", spec.allow_tables.is_some() && !routes, "needs `table_from`"),
        ("create_table", creates && routes, "cannot go with `table_from`"),
        ("create_table", creates && spec.row_from.is_some(), "cannot go with `row_from`"),
        ("create_table", creates && upserts && !has_key, "needs the `primary_key` to create"),
        (
            "lend_schema",
            spec.lend_schema == Some(true),
            "needs a `table` that exists, no `row_from` or `create_table`, an `input` that a Kafka or \
             file source writes, and a spec that is given to the `tailrace` command",
        ),
    ];
    let mut problems = Problems::default();
    for (key, _, why) in rules.into_iter().filter(|(_, broken, _)| *broken) {
        problems.add(field.key(key).key_problem(format!("`{key}` {why}")));
    }
    problems.or(())
}

fn check_columns(spec: &spec::TableInput, input: &TableInput, field: &Field) -> Checked<()> {
    // With `row_from`, only the table can say which columns there are.
    if input.row_from.is_some() {
        return Ok(());
    }
    let columns = input.values().map(|index| input.schema.columns[index].clone());
    let written = Schema { columns: columns.collect() };
    if written.columns.is_empty() {
        return Err(field.problem("the stream has no column that is left to write"));
    }
    if let Some(column) = written.columns.iter().find(|column| !is_identifier(&column.name)) {
        return Err(field.problem(format!(
            "`{}` cannot be a column's name in PostgreSQL, which allows 63 bytes and no NUL; rename \
             it with `select`",
            excerpt(&column.name)
        )));
    }
    for (key, names) in
        [("primary_key", &spec.primary_key), ("default_when_null", &spec.default_when_null)]
    {
        let mut seen = HashSet::new();
        all(names.iter().flatten().enumerate().map(|(index, name)| {
            let field = field.key(key).item(index);
            match seen.insert(column_index(&written, name, &field)?) {
                true => Ok(()),
                false => Err(field.problem(format!("`{name}` is listed twice"))),
            }
        }))?;
    }
    Ok(())
}

fn table_name(text: &str, field: &Field) -> Checked<TableName> {
    text.parse().map_err(|why: &str| field.problem(why))
}

pub fn warn(spec: &Spec, warnings: &mut Problems) {
    for (name, resource) in spec.resources.iter() {
        let Resource::Postgres(postgres) = resource else { continue };
        let field = Field::in_spec("resources", name);
        let advice = "this password is stored and shown with the spec; to keep it secret, write \
                      `password: {env: NAME}` or `password: {file: PATH}`";
        if matches!(&postgres.url, TextOr::Text(url) if has_password(&url.0)) {
            warnings.add(field.key("url").problem(advice));
        }
        if let Some(TextOr::Text(_)) = postgres.password {
            warnings.add(field.key("password").problem(advice));
        }
    }
    for (name, sink) in spec.sinks.iter() {
        let Sink::Postgres(sink) = sink else { continue };
        for (entry, field) in sink.entries(&Field::in_spec("sinks", name)) {
            if entry.table_from.is_some() && entry.allow_tables.is_none() {
                warnings.add(field.key("table_from").key_problem(
                    "with no `allow_tables`, a record can name any table on the search path",
                ));
            }
        }
    }
}

fn has_password(url: &str) -> bool {
    let user = url.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
    user.is_some_and(|(user, _)| user.contains(':')) || url.contains("password=")
}
