//! The PostgreSQL sink: rows, and the progress that they make, in one transaction.
//!
//! A transaction compares and sets its origins' `progress`, locks its tables against change, and
//! checks their descriptions in the `catalog`. Rows are given their tables (`route`), encoded for
//! them (`load`), reduced to one change a key (`changes`) and sent (`statement`). If the server
//! refuses them, a `search` finds out which.

mod binding;
mod catalog;
mod cells;
mod changes;
mod connection;
mod description;
mod failure;
mod load;
mod progress;
mod route;
mod search;
mod statement;
mod types;
mod writer;

use tailrace_model::fault::Fault;
use tailrace_model::plan::{PostgresResource, PostgresSink, TableName, Tables};
use tailrace_model::spec::LentColumn;

use self::binding::Binding;
use self::connection::{Connection, Server};
use self::writer::TableWriter;
use crate::Policy;
use crate::sink::{SinkContext, Writer};

pub fn writer(plan: &PostgresSink, context: SinkContext) -> Box<dyn Writer> {
    Box::new(TableWriter::new(plan.clone(), context))
}

/// Checks, changing nothing, that each table fits its stream or can be created.
pub fn check_target(plan: &PostgresSink) -> Result<(), Fault> {
    let connection = connect(&plan.resource)?;
    progress::check(&connection, &plan.resource.progress_table)?;
    for input in &plan.inputs {
        let Tables::One { name, create } = &input.tables else { continue };
        match description::read(&connection, name)? {
            Some(table) => {
                drop(Binding::new(input, name, &table).map_err(failure::mismatch)?);
            }
            None if *create => description::check_creatable(&connection, name)?,
            None => return Err(failure::not_found(name, &connection.place)),
        }
    }
    Ok(())
}

/// The columns that a source should decode to fill `table`. It may be called from a task.
pub fn lent_columns(
    resource: &PostgresResource,
    table: &TableName,
) -> Result<Vec<LentColumn>, Fault> {
    let read = || {
        let connection = connect(resource)?;
        let Some(description) = description::read(&connection, table)? else {
            let message = format!("there is no table `{table}` in {}", connection.place);
            return Err(Fault::needs_person("table_not_found", message));
        };
        let columns = description.columns.into_iter().filter(|column| !column.generated);
        let lend = |column: description::Column| LentColumn {
            ty: column.kind.column_type(),
            default_when_null: column.not_null && column.has_default,
            name: column.name,
        };
        Ok(columns.map(lend).collect())
    };
    // A connection has a runtime of its own, which cannot be entered from another's.
    std::thread::scope(|scope| scope.spawn(read).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// As the user who runs the command.
fn connect(resource: &PostgresResource) -> Result<Connection, Fault> {
    Ok(Server::new(resource, &Policy::Everything)?.connect()?)
}

/// The only way by which a name gets into SQL.
fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

fn quoted_table(name: &TableName) -> String {
    let parts: Vec<_> = name.schema.iter().chain([&name.table]).map(|part| quoted(part)).collect();
    parts.join(".")
}

fn listed(items: impl Iterator<Item = impl AsRef<str>>, separator: &str) -> String {
    items.map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(separator)
}
