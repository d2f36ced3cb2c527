//! The columns that `where` and `select` see once a list has been turned into rows.

use super::column_index;
use crate::plan::Unnest;
use crate::schema::{Column, ColumnType, Schema};
use crate::spec::diagnostics::{Checked, Field};
use crate::spec::form::{Text, TextOr};
use crate::spec::pipeline;

pub fn plan(
    spec: &TextOr<Text, pipeline::Unnest>,
    input: &Schema,
    field: &Field,
) -> Checked<Unnest> {
    let (list, long, place) = match spec {
        TextOr::Text(Text(list)) => (list, None, field.clone()),
        TextOr::Map(long) => (&long.column, Some(long), field.key("column")),
    };
    let column = column_index(input, list, &place)?;
    let ColumnType::List(item) = &input.columns[column].ty else {
        let ty = &input.columns[column].ty;
        return Err(place.problem(format!("`{list}` is {ty}; declare it as {{list: TYPE}}")));
    };
    let mut schema = input.clone();
    schema.columns.remove(column);
    let mut add = |key, at, name: &String, ty| {
        if name.is_empty() || schema.index_of(name).is_some() {
            return Err(field.key(key).problem("needs a name that no other column has"));
        }
        schema.columns.insert(at, Column::new(name, ty));
        Ok(())
    };
    let name = long.and_then(|long| long.name.as_ref()).unwrap_or(list);
    add("as", column, name, (**item).clone())?;
    let index = long.and_then(|long| long.index.as_ref());
    if let Some(name) = index {
        add("index", input.columns.len(), name, ColumnType::Int64)?;
    }
    let keep_empty = long.is_some_and(|long| long.keep_empty == Some(true));
    Ok(Unnest { column, indexed: index.is_some(), keep_empty, schema })
}
