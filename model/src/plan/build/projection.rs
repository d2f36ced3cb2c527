//! The output columns of a reader or a map: `select`, `derive`, and the cast to a declared schema.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::columns::{self, MAX_COLUMNS};
use super::encoding;
use super::graph::Node;
use crate::expr::Expression;
use crate::plan::DELETED;
use crate::schema::{Column, Schema};
use crate::spec::diagnostics::{Checked, Field, all, unknown};
use crate::spec::pipeline::{Computation, Spec};

#[derive(Default)]
pub struct Projection {
    pub schema: Schema,
    pub expressions: Vec<Expression>,
    /// Columns copied with no cast and no check, so that leaving one out changes no row's fate.
    pub passed_through: HashSet<String>,
}

struct Output {
    expression: Expression,
    /// The entry of `select` or `derive`. Absent for a column that is only copied.
    written: Option<Field>,
}

pub fn plan(
    spec: &Spec,
    node: &Node,
    computation: &Computation,
    input: &Schema,
    unused: &HashSet<String>,
) -> Checked<Projection> {
    let outputs = outputs(&node.field, computation, input)?;
    let mut projection = Projection::default();
    let Some((mut declared, field)) = declared(spec, node)? else {
        for (name, output) in outputs.into_iter().filter(|(name, _)| !unused.contains(*name)) {
            let column = Column::new(name, output.expression.column_type().clone());
            projection.push(column, output.expression, output.written.is_none());
        }
        return Ok(projection);
    };

    if encoding::reads_changes(computation) && outputs.contains_key(DELETED) {
        encoding::add_deleted(&mut declared, &field)?;
    }

    // When the declaration is also the source's schema, decoding has applied its options.
    let decoded = super::source::borrows_schema(computation);
    let converted = declared.columns.iter().filter(|c| !unused.contains(&c.name)).map(|column| {
        let (name, field) = (&column.name, field.key(&column.name));
        let plain = Column { required: column.required, ..Column::new(name, column.ty.clone()) };
        if plain != *column && !decoded {
            let message =
                "only `required` applies here; the other options belong in a source's `schema`";
            return Err(field.problem(message));
        }
        // Decoding also knows that a tombstone needs no values.
        let plain = Column { required: plain.required && !decoded, ..plain };
        let Some(Output { expression, written }) = outputs.get(name.as_str()) else {
            let unknown = unknown("column", name, outputs.keys().copied());
            return Err(field.key_problem(format!("`{}` does not give this: {unknown}", node.name)));
        };
        if *expression.column_type() == plain.ty {
            let copied = written.is_none() && !plain.required;
            return Ok((plain, expression.clone(), copied));
        }
        Ok((plain, expression.cast_to(&column.ty).map_err(|error| field.problem(error))?, false))
    });
    for (column, expression, copied) in all(converted)? {
        projection.push(column, expression, copied);
    }
    for (name, output) in &outputs {
        if let (Some(written), None) = (&output.written, declared.index_of(name)) {
            return Err(written.key_problem(format!("`{name}` is missing from {field}")));
        }
    }
    Ok(projection)
}

impl Projection {
    fn push(&mut self, column: Column, expression: Expression, copied: bool) {
        // `required` is not checked in a delete, so its mark decides rows' fates.
        if copied && column.name != DELETED {
            self.passed_through.insert(column.name.clone());
        }
        self.schema.columns.push(column);
        self.expressions.push(expression);
    }
}

fn outputs<'a>(
    node: &Field,
    spec: &'a Computation,
    input: &'a Schema,
) -> Checked<IndexMap<&'a str, Output>> {
    let mut outputs = IndexMap::new();
    if spec.select.is_none() {
        outputs.extend(input.columns.iter().enumerate().map(|(index, column)| {
            (
                column.name.as_str(),
                Output { expression: Expression::column(input, index), written: None },
            )
        }));
    }
    for (key, entries) in [("select", &spec.select), ("derive", &spec.derive)] {
        let Some(entries) = entries else { continue };
        let field = node.key(key);
        columns::check_names(entries, &field)?;
        outputs.extend(all(entries.iter().map(|(name, text)| {
            let field = field.key(name);
            let expression = Expression::compile(&text.0, input).map_err(|e| field.problem(e))?;
            Ok((name.as_str(), Output { expression, written: Some(field) }))
        }))?);
        if outputs.len() > MAX_COLUMNS {
            return Err(field.problem(format!("a stream has {MAX_COLUMNS} columns at most")));
        }
    }
    Ok(outputs)
}

/// The schema declared for a node's outputs, which all carry the same rows.
fn declared(spec: &Spec, node: &Node) -> Checked<Option<(Schema, Field)>> {
    let Some((first, others)) = node.outputs.split_first() else { return Ok(None) };
    let declaration = spec.streams.get(first.stream);
    if let Some(other) = others.iter().find(|other| spec.streams.get(other.stream) != declaration) {
        return Err(other.field.problem(format!(
            "`{}` and `{}` carry the same rows; declare the same schema for both, or for neither",
            first.stream, other.stream
        )));
    }
    let schema = columns::declared(spec, first.stream)?;
    Ok(schema.map(|schema| (schema, columns::declared_field(first.stream))))
}
