//! A table's columns as its source's schema.
//!
//! Plans are made offline, by processes that may have no route to the table. So the client asks
//! the table, and writes the answer into the spec that it sends.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::connector::{Sink, Source};
use super::diagnostics::Field;
use super::postgres::TableInput;
use super::tree::{Node, Value};
use super::{Diagnostics, Document, overlay};
use crate::plan::{PostgresResource, TableName, declared_schema, postgres_resource};
use crate::schema::{Column, ColumnType};

/// A source that borrows a table's columns.
#[derive(Debug, Clone)]
pub struct Loan {
    pub resource: PostgresResource,
    pub table: TableName,
    pub computation: String,
    sink: String,
    /// Its place among the sink's `tables`, if it has those.
    entry: Option<usize>,
    default_when_null: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LentColumn {
    pub name: String,
    pub ty: ColumnType,
    /// It takes no null but has a default, so that is what a record without it must mean.
    pub default_when_null: bool,
}

impl Document {
    /// What must be lent before this can be planned.
    pub fn loans(&self) -> Result<Vec<Loan>, Diagnostics> {
        let spec = &self.pipeline.spec;
        let mut loans = Vec::new();
        for (name, sink) in spec.sinks.iter() {
            let Sink::Postgres(sink) = sink else { continue };
            let field = Field::in_spec("sinks", name);
            for (index, (entry, at)) in sink.entries(&field).into_iter().enumerate() {
                let (Some(computation), Some(table)) = (self.borrower(&entry), &entry.table) else {
                    continue;
                };
                let table = table.parse().map_err(|why: &str| at.key("table").problem(why));
                let resource = postgres_resource(spec, &sink.resource, &field.key("resource"));
                loans.push(Loan {
                    resource: resource.map_err(|problems| self.locate(problems))?,
                    table: table.map_err(|problems| self.locate(problems))?,
                    computation: computation.to_owned(),
                    sink: name.clone(),
                    entry: sink.tables.as_ref().map(|_| index),
                    default_when_null: entry.default_when_null.clone().unwrap_or_default(),
                });
            }
        }
        Ok(loans)
    }

    /// The reader that takes its columns from the table of `entry`.
    fn borrower(&self, entry: &TableInput) -> Option<&str> {
        let (spec, stream) = (&self.pipeline.spec, entry.input.as_ref()?);
        let (name, reader) = spec.computations.iter().find(|(_, computation)| {
            computation
                .output
                .iter()
                .chain(computation.outputs.iter().flatten())
                .any(|s| s == stream)
        })?;
        let source = reader.source.as_ref().filter(|s| !matches!(s, Source::Generator(_)))?;
        let has_none = source.schema().is_none() && !spec.streams.contains_key(&**stream);
        let has_columns = entry.row_from.is_none() && entry.create_table != Some(true);
        (has_columns && entry.lend_schema.unwrap_or(has_none)).then_some(name.as_str())
    }

    /// Adds `columns` to the borrower's schema, but for those that it declares or derives itself.
    pub fn lend(&self, loan: &Loan, columns: &[LentColumn]) -> Result<Self, Diagnostics> {
        let reader = &self.pipeline.spec.computations[&loan.computation];
        let declared = reader.source.as_ref().and_then(Source::schema);
        let is_derived = |name: &str| reader.derive.iter().any(|own| own.contains_key(name));
        let lent = columns.iter().filter(|column| {
            !is_derived(&column.name) && !declared.is_some_and(|own| own.contains_key(&column.name))
        });
        let schema: Map<_, _> = lent.clone().map(|c| (c.name.clone(), spelling(&c.ty))).collect();
        let is_written = |name: &String| {
            !loan.default_when_null.contains(name)
                && reader.select.as_ref().is_none_or(|own| own.contains_key(name))
        };
        let defaulted =
            lent.filter(|c| c.default_when_null && is_written(&c.name)).map(|c| &c.name);
        let defaulted: Vec<_> = loan.default_when_null.iter().chain(defaulted).collect();

        let mut tree = self.tree.clone();
        let path = ["spec", "computations", loan.computation.as_str(), "source"];
        if let Some(source) = descend(&mut tree, &path) {
            overlay::apply(source, &Node::from_json(json!({"schema": schema})));
        }
        let sink = descend(&mut tree, &["spec", "sinks", loan.sink.as_str()]);
        let entry = match loan.entry {
            None => sink,
            Some(index) => sink.and_then(|sink| match &mut descend(sink, &["tables"])?.value {
                Value::List(items) => Arc::make_mut(items).get_mut(index),
                _ => None,
            }),
        };
        if let Some(entry) = entry {
            let defaulted = Some(defaulted).filter(|names| !names.is_empty());
            let changes = json!({"lend_schema": null, "default_when_null": defaulted});
            overlay::apply(entry, &Node::from_json(changes));
        }
        Self::decode(tree)
    }
}

impl Loan {
    /// What it came to in an `earlier` version of the spec, if that had this source and sink.
    pub fn columns_in(&self, earlier: &Document) -> Option<Vec<LentColumn>> {
        let spec = &earlier.pipeline.spec;
        let declared = spec.computations.get(&self.computation)?.source.as_ref()?.schema()?;
        let Sink::Postgres(sink) = spec.sinks.get(&self.sink)? else { return None };
        let (entry, _) =
            sink.entries(&Field::default()).into_iter().nth(self.entry.unwrap_or(0))?;
        let defaulted = entry.default_when_null.unwrap_or_default();
        let columns = declared_schema(declared, &Field::default()).ok()?.columns.into_iter();
        let lent = |Column { name, ty, .. }| LentColumn {
            default_when_null: defaulted.contains(&name),
            name,
            ty,
        };
        Some(columns.map(lent).collect())
    }
}

fn descend<'a>(node: &'a mut Node, path: &[&str]) -> Option<&'a mut Node> {
    path.iter().try_fold(node, |node, key| match &mut node.value {
        Value::Map(entries) => Arc::make_mut(entries).get_mut(*key).map(|entry| &mut entry.node),
        _ => None,
    })
}

fn spelling(ty: &ColumnType) -> Json {
    match ty {
        ColumnType::List(item) => json!({"list": spelling(item)}),
        simple => simple.to_string().into(),
    }
}
