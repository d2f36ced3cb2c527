//! The PostgreSQL sink, with its resource resolved and its columns found.

use std::fmt;
use std::str::FromStr;

use super::{Secret, Sink, Target};
use crate::schema::Schema;

/// PostgreSQL cuts a longer name short, which could make it another's.
pub const MAX_IDENTIFIER_BYTES: usize = 63;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PostgresResource {
    pub url: Secret,
    pub password: Option<Secret>,
    pub progress_table: TableName,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PostgresSink {
    pub resource: PostgresResource,
    /// In the order in which they are written.
    pub inputs: Vec<TableInput>,
    /// Each stream is a struct column of the sink's rows, null in the rows of the others.
    /// Otherwise there is one input, whose columns are the sink's.
    pub nested: bool,
    /// `on_lost_progress: resend`: write again what is not known to be there, rather than pause.
    pub resend_when_lost: bool,
}

/// One stream, and where it goes. Numbers are indexes into `schema`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableInput {
    pub schema: Schema,
    pub tables: Tables,
    pub row_from: Option<usize>,
    /// Absent for an append.
    pub key: Option<UpsertKey>,
    pub delete_when: Option<usize>,
    pub keep_when_equal: Option<String>,
    pub default_when_null: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tables {
    One {
        name: TableName,
        create: bool,
    },
    /// Each row names its own, which must match one of the patterns.
    From {
        column: usize,
        allowed: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum UpsertKey {
    Columns(Vec<String>),
    /// The table's own primary key.
    Primary,
}

/// Exactly as the catalog spells it. With no schema, it is found on the search path.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TableName {
    pub schema: Option<String>,
    pub table: String,
}

impl Sink {
    /// Whether each input is a struct column of `input_schema`, rather than all sharing it.
    pub fn nests_inputs(&self) -> bool {
        matches!(&self.target, Target::Postgres(postgres) if postgres.nested)
    }
}

impl TableInput {
    /// The columns that hold values, and do not steer the row.
    pub fn values(&self) -> impl Iterator<Item = usize> {
        let table_from = match self.tables {
            Tables::From { column, .. } => Some(column),
            Tables::One { .. } => None,
        };
        let steering = [table_from, self.row_from, self.delete_when];
        (0..self.schema.columns.len()).filter(move |&index| !steering.contains(&Some(index)))
    }
}

pub fn is_identifier(name: &str) -> bool {
    (1..=MAX_IDENTIFIER_BYTES).contains(&name.len()) && !name.contains('\0')
}

impl FromStr for TableName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (schema, table) = text.split_once('.').map_or((None, text), |(s, t)| (Some(s), t));
        if !schema.into_iter().chain([table]).all(is_identifier) {
            return Err(
                "a table's name is TABLE or SCHEMA.TABLE, each of 1 to 63 bytes and no NUL",
            );
        }
        Ok(Self { schema: schema.map(str::to_owned), table: table.to_owned() })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", schema.escape_debug())?;
        }
        write!(f, "{}", self.table.escape_debug())
    }
}
