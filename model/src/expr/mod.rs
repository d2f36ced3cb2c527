//! SQL expressions over a batch.
//!
//! Text is parsed into a [`term::Term`], which is bound to a schema to give a tree of Arrow and
//! DataFusion kernels. The typing rules are ours and not DataFusion's planner's: results and
//! stored state must not change with an upgrade, and the planner wraps integers, compares through
//! floats and lets one row's outcome depend on its neighbours.

mod aggregate;
mod arithmetic;
mod bind;
mod cast;
mod compare;
mod function;
mod json;
mod lower;
mod node;
mod parse;
mod stack;
mod term;
#[cfg(test)]
mod tests;
mod typed;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};

pub use aggregate::{CompiledAggregates, compile_aggregates};
pub(crate) use stack::sharing_stack;

use crate::schema::{ColumnType, Schema};
use bind::Binder;
use node::Node;
use typed::{Type, Typed};

/// Errors are sentences for the user, to which the caller adds the place.
type Result<T, E = String> = std::result::Result<T, E>;

/// A compiled, deterministic scalar expression.
#[derive(Debug, Clone)]
pub struct Expression {
    text: String,
    root: Arc<Node>,
    column_type: ColumnType,
    columns: Vec<String>,
}

impl Expression {
    /// Compiles `text` for batches that have exactly the columns of `schema`.
    pub fn compile(text: &str, schema: &Schema) -> Result<Self> {
        stack::compile(|| {
            let mut binder = Binder::new(schema);
            let typed = binder.bind(&parse::parse(text)?)?;
            Self::new(text, typed, binder.into_columns())
        })
    }

    /// The column at `index`, whatever characters its name has.
    pub fn column(schema: &Schema, index: usize) -> Self {
        let column = &schema.columns[index];
        Self {
            text: term::Term::Column(column.name.clone()).to_string(),
            root: Arc::new(Node::Column(index)),
            column_type: column.ty.clone(),
            columns: vec![column.name.clone()],
        }
    }

    fn new(text: &str, typed: Typed, columns: Vec<String>) -> Result<Self> {
        let column_type = typed.column_type()?;
        let root = cast::cast(typed, &column_type)?.node;
        Ok(Self { text: text.to_owned(), root, column_type, columns })
    }

    /// The expression as the user wrote it.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn column_type(&self) -> &ColumnType {
        &self.column_type
    }

    /// The names of the columns that it uses, each once.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The same expression inside a `CAST`.
    pub fn cast_to(&self, to: &ColumnType) -> Result<Self> {
        let typed = Typed::new(self.root.clone(), Type::Of(self.column_type.clone()));
        Self::new(&self.text, cast::cast(typed, to)?, self.columns.clone())
    }

    /// One value a row, in the Arrow type of the expression's column type. Fails if any row
    /// fails; callers find the row by halving the batch.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        if batch.num_rows() == 0 {
            return Ok(new_empty_array(&self.column_type.data_type()));
        }
        node::without_panic(|| self.root.evaluate_all(batch))
    }
}

/// The candidate that `name` is most likely a misspelling of.
fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = excerpt(name).to_lowercase();
    candidates
        .into_iter()
        .min_by_key(|candidate| strsim::osa_distance(&name, &candidate.to_lowercase()))
}

/// Keeps a message to one short line, however large the value that it quotes.
fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let mut short: String = text.chars().take(MAX_CHARS).collect();
    if short.len() < text.len() {
        short.push('…');
    }
    short.replace(['\n', '\r'], " ")
}
