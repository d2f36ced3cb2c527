//! A checked pipeline, in the form that the controller and the worker run.

mod build;
mod connector;
mod encoding;
mod file;
mod function;
mod postgres;
mod tuning;

use indexmap::IndexMap;

pub(crate) use build::columns::schema as declared_schema;
pub(crate) use build::postgres::resource as postgres_resource;
pub use connector::*;
pub use encoding::*;
pub use file::*;
pub use function::*;
pub use postgres::*;
pub use tuning::*;

use crate::expr::Expression;
use crate::schema::{ColumnType, Schema};
use crate::time::Micros;

#[derive(Debug, Clone)]
pub struct Plan {
    pub name: String,
    pub streams: IndexMap<String, Stream>,
    /// In topological order. Computations and sinks share one namespace.
    pub computations: IndexMap<String, Computation>,
    pub sinks: IndexMap<String, Sink>,
    pub throttlers: IndexMap<String, Throttler>,
}

#[derive(Debug, Clone)]
pub struct Stream {
    /// The computation or sink that writes it.
    pub writer: String,
    /// The columns that travel. Those that nothing uses are left out, so this may be empty.
    pub schema: Schema,
}

/// One stream, as a computation or a sink reads it.
#[derive(Debug, Clone)]
pub struct Input {
    pub stream: String,
    /// For each column of the reader's `input_schema`, its index in the stream. Types are equal.
    pub columns: Vec<usize>,
}

#[derive(Debug, Clone)]
pub struct Computation {
    pub name: String,
    /// Empty for a reader.
    pub inputs: Vec<Input>,
    /// What its expressions see: the inputs' shared columns, or those that a reader decodes.
    /// Empty for a function, whose streams each have their own, in and out.
    pub input_schema: Schema,
    /// Where there is one, expressions see its schema instead.
    pub unnest: Option<Unnest>,
    pub filter: Option<Expression>,
    pub logic: Logic,
    /// Each gets every row and has the schema `output_schema`, unless a function writes them.
    pub outputs: Vec<String>,
    pub output_schema: Schema,
    pub on_error: Option<OnError>,
    pub tuning: ComputationTuning,
    /// For a reader: the reader that must have completed or caught up first.
    pub after: Option<String>,
    /// For a reader: its source holds bad records, and has the format of what they hold.
    pub replay: bool,
}

#[derive(Debug, Clone)]
pub enum Logic {
    /// `columns` has one expression for each column of `output_schema`.
    Reader {
        source: Source,
        event_time: Option<EventTime>,
        columns: Vec<Expression>,
    },
    /// A Swift map or a passthrough.
    Map {
        columns: Vec<Expression>,
    },
    Aggregate(Aggregate),
    Function(Function),
}

#[derive(Debug, Clone)]
pub struct Unnest {
    /// A list column of `input_schema`.
    pub column: usize,
    pub indexed: bool,
    pub keep_empty: bool,
    /// `input_schema` with the item in the list's place, then the item's index if `indexed`.
    pub schema: Schema,
}

#[derive(Debug, Clone, Copy)]
pub struct EventTime {
    /// A `timestamp` or `date` column of `input_schema`.
    pub column: usize,
    /// Absent only for a finite source, whose watermark then waits for its end.
    pub out_of_orderness: Option<Micros>,
    /// An event further ahead of the clock than this does not move the watermark.
    pub max_skew: Micros,
}

#[derive(Debug, Clone)]
pub struct Aggregate {
    /// Columns of `input_schema`, none of them a list or a struct.
    pub group_by: Vec<usize>,
    pub window: Option<Window>,
    /// No two have the same name.
    pub calls: Vec<AggregateCall>,
    /// The `group_by` columns, `window_start` and `window_end` if windowed, then a column a call.
    pub result_schema: Schema,
    /// Over `result_schema`: one expression for each column of `output_schema`.
    pub columns: Vec<Expression>,
    /// Has the schema `input_schema`.
    pub late: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Window {
    Tumbling {
        size: Micros,
    },
    /// `every` is less than `size`.
    Hopping {
        size: Micros,
        every: Micros,
    },
    Session {
        gap: Micros,
    },
}

#[derive(Debug, Clone)]
pub struct AggregateCall {
    /// The call in one stable spelling, such as `sum(price)`. Its state is stored under this name.
    pub name: String,
    pub function: AggregateFunction,
    /// Null in the rows that a `FILTER` clause leaves out. Absent for a plain `count(*)`.
    pub argument: Option<(Expression, ColumnType)>,
    pub result: ColumnType,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AggregateFunction {
    /// Of any type; gives `int64`.
    Count,
    /// Of any type that can be a key; gives `int64`.
    CountDistinct,
    /// Of `int64`, `uint64` or `float64`, giving the same; or of `decimal(p,s)`, giving `decimal(38,s)`.
    Sum,
    /// Of the same types as `Sum`; gives `float64`.
    Avg,
    /// Of any type that can be a key; gives the same.
    Min,
    Max,
}

#[derive(Debug, Clone)]
pub struct OnError {
    /// Has the schema `Schema::bad_records`.
    pub to: String,
    pub max_count: Option<u64>,
    pub max_ratio: Option<f64>,
    /// The limits apply to each run of this many rows.
    pub window: u64,
}

#[derive(Debug, Clone)]
pub struct Sink {
    pub name: String,
    pub inputs: Vec<Input>,
    pub input_schema: Schema,
    pub target: Target,
    pub delivery: Delivery,
    pub on_error: Option<OnError>,
    pub tuning: SinkTuning,
}

impl Plan {
    /// The sources and transforms whose jobs produce `stream`, through any Swift steps and sinks.
    pub fn origins_of(&self, stream: &str) -> Vec<&Computation> {
        let mut origins: Vec<&Computation> = Vec::new();
        let mut seen = std::collections::HashSet::new();
        let mut pending = vec![stream];
        while let Some(stream) = pending.pop() {
            let Some(Stream { writer, .. }) = self.streams.get(stream) else { continue };
            if !seen.insert(writer) {
                continue;
            }
            let inputs = match (self.computations.get(writer), self.sinks.get(writer)) {
                (Some(origin), _) if origin.is_origin() => {
                    origins.push(origin);
                    continue;
                }
                (Some(swift), _) => &swift.inputs,
                (None, Some(sink)) => &sink.inputs,
                (None, None) => continue,
            };
            pending.extend(inputs.iter().map(|input| input.stream.as_str()));
        }
        origins
    }

    /// The sources and transforms whose jobs run `computation`.
    pub fn hosts_of<'a>(&'a self, computation: &'a Computation) -> Vec<&'a Computation> {
        match computation.is_origin() {
            true => vec![computation],
            false => computation.inputs.iter().flat_map(|i| self.origins_of(&i.stream)).collect(),
        }
    }
}

impl Aggregate {
    /// Gives each call the name that its state is stored under. One that has been removed before
    /// gets a new name each time, so that it does not find the cells that it left.
    pub fn stored_after(&self, removed_calls: &[String]) -> Self {
        let mut stored = self.clone();
        for call in &mut stored.calls {
            let removals = removed_calls.iter().filter(|name| **name == call.name).count();
            if removals > 0 {
                call.name = format!("{} #{}", call.name, removals + 1);
            }
        }
        stored
    }
}

impl Computation {
    /// Whether it has partitions and jobs of its own, rather than running in its origins' jobs.
    pub fn is_origin(&self) -> bool {
        match &self.logic {
            Logic::Reader { .. } | Logic::Aggregate(_) => true,
            Logic::Map { .. } => false,
            Logic::Function(function) => !function.swift,
        }
    }

    pub fn is_transform(&self) -> bool {
        self.is_origin() && !self.inputs.is_empty()
    }

    pub fn function(&self) -> Option<&Function> {
        match &self.logic {
            Logic::Function(function) => Some(function),
            _ => None,
        }
    }

    /// The columns that it reads of one of its inputs, and which of those are its key.
    pub fn reads(&self, input: usize) -> (&Schema, &[usize]) {
        match &self.logic {
            Logic::Function(Function { inputs, .. }) => {
                (&inputs[input].schema, &inputs[input].group_by)
            }
            Logic::Aggregate(aggregate) => (&self.input_schema, &aggregate.group_by),
            Logic::Reader { .. } | Logic::Map { .. } => (&self.input_schema, &[]),
        }
    }

    /// A transform's `group_by` columns.
    pub fn key(&self) -> Schema {
        let (schema, group_by) = self.reads(0);
        let column = |&c: &usize| (schema.columns[c].name.as_str(), schema.columns[c].ty.clone());
        Schema::of(group_by.iter().map(column))
    }
}
