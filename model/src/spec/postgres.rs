//! The PostgreSQL resource and sink, as a spec writes them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::connector::{Delivery, OnLostProgress, Secret, SinkWiring};
use super::diagnostics::Field;
use super::form::{Name, Text};
use super::pipeline::OnError;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostgresResource {
    /// postgres://USER@HOST:PORT/DATABASE, with any options after a `?`.
    pub url: Secret,
    /// For a URL that has none.
    pub password: Option<Secret>,
    /// Where sinks keep their progress. tailrace_progress by default.
    pub progress_table: Option<String>,
}

/// Declares what says how a stream is written. Serde's `flatten` would lose the places of errors.
macro_rules! with_table {
    ($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            pub input: Option<Name>,
            /// TABLE or SCHEMA.TABLE, in the case that the database has.
            pub table: Option<String>,
            /// The string column that names each row's table.
            pub table_from: Option<String>,
            /// The names that `table_from` may give. A `*` stands for any text without a dot.
            pub allow_tables: Option<Vec<String>>,
            /// The column whose JSON object is decoded against the table's own columns.
            pub row_from: Option<String>,
            /// Upserts by these columns, on which the table needs a unique index.
            pub primary_key: Option<Vec<String>>,
            /// Upserts by the table's own primary key.
            pub upsert: Option<bool>,
            /// The bool column that is true where a row's key is to be deleted. It is not written.
            /// In an upsert of Debezium's changes, `_deleted` by default.
            pub delete_when: Option<String>,
            /// In an upsert, a value equal to this text keeps the stored value. For Debezium's
            /// changes, its placeholder by default.
            pub keep_when_equal: Option<Text>,
            /// Columns in which a null leaves the value to the table's default.
            pub default_when_null: Option<Vec<String>>,
            /// Creates the table from the stream's columns, if it has never been there.
            pub create_table: Option<bool>,
            /// Adds the table's columns to the `schema` of the source that writes `input`. True by
            /// default if the source has none.
            pub lend_schema: Option<bool>,
            $($fields)*
        }
    };
}

with_table! {
    /// One stream, and where it goes.
    #[derive(Clone, Default)]
    pub struct TableInput {}
}

with_table! {
    pub struct PostgresSink {
        /// Streams with the same columns.
        pub inputs: Option<Vec<Name>>,
        pub resource: String,
        /// Several streams, each to its table, written in this order in one transaction.
        pub tables: Option<Vec<TableInput>>,
        /// What to do when the sink's progress is no longer in the database. `pause` by default.
        pub on_lost_progress: Option<OnLostProgress>,
        /// The least that is promised. This sink always gives `exactly_once`.
        pub delivery: Option<Delivery>,
        pub on_error: Option<OnError>,
    }
}

impl TableInput {
    pub fn upserts(&self) -> bool {
        self.primary_key.is_some() || self.upsert == Some(true)
    }
}

impl PostgresSink {
    pub(super) fn wiring(&self) -> SinkWiring<'_> {
        let (input, inputs) = (self.input.as_ref(), self.inputs.as_deref());
        SinkWiring { input, inputs, on_error: self.on_error.as_ref(), delivery: self.delivery }
    }

    /// What it says outside `tables`.
    pub fn own(&self) -> TableInput {
        TableInput {
            input: self.input.clone(),
            table: self.table.clone(),
            table_from: self.table_from.clone(),
            allow_tables: self.allow_tables.clone(),
            row_from: self.row_from.clone(),
            primary_key: self.primary_key.clone(),
            upsert: self.upsert,
            delete_when: self.delete_when.clone(),
            keep_when_equal: self.keep_when_equal.clone(),
            default_when_null: self.default_when_null.clone(),
            create_table: self.create_table,
            lend_schema: self.lend_schema,
        }
    }

    /// Its `tables`, or else itself, each with its field. `sink` is its own.
    pub(crate) fn entries(&self, sink: &Field) -> Vec<(TableInput, Field)> {
        let Some(tables) = &self.tables else { return vec![(self.own(), sink.clone())] };
        let fields = (0..).map(|index| sink.key("tables").item(index));
        tables.iter().cloned().zip(fields).collect()
    }
}
