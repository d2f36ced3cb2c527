//! Sources, sinks and formats. Calls here block: the worker gives each reader and writer a thread.

mod file;
pub mod format;
mod generator;
mod http;
mod kafka;
mod policy;
mod postgres;
mod replay;
mod resource_manager;
mod s3;
mod schema_registry;
mod secret;
pub mod sink;
pub mod source;
mod stdout;
mod stored;

use tailrace_model::fault::Fault;
use tailrace_model::plan::{self, Target};
use tailrace_model::schema::Schema;

pub use crate::policy::{Allowed, CommandPattern, NamePattern, Policy};
pub use crate::postgres::lent_columns;
pub use crate::replay::{check_replay, replay};
pub use crate::resource_manager::{Released, ResourceManager};
use crate::sink::{SinkContext, Writer};
use crate::source::{Source, SourceContext};

/// Does no I/O.
pub fn source(plan: &plan::Source, context: SourceContext) -> Result<Box<dyn Source>, Fault> {
    match plan {
        plan::Source::File(file) => file::source(file, context),
        plan::Source::Generator(generator) => generator::source(generator, context),
        plan::Source::Kafka(kafka) => kafka::source(kafka, context),
    }
}

/// Does no I/O.
pub fn writer(target: &Target, context: SinkContext) -> Result<Box<dyn Writer>, Fault> {
    match target {
        Target::File(file) => file::writer(file, context),
        Target::Kafka(kafka) => kafka::writer(kafka, context),
        Target::Stdout(format) => stdout::writer(format, context),
        Target::Postgres(postgres) => Ok(postgres::writer(postgres, context)),
    }
}

/// Checks that a source can be reached and has these columns, for `validate --connect`.
pub fn check_source(plan: &plan::Source, schema: &Schema) -> Result<(), Fault> {
    match plan {
        plan::Source::File(file) => file::check_source(file, schema),
        plan::Source::Generator(_) => Ok(()),
        plan::Source::Kafka(kafka) => kafka::check_source(kafka, schema),
    }
}

/// Checks that a target can be written to, for `validate --connect`.
pub fn check_target(target: &Target) -> Result<(), Fault> {
    match target {
        Target::File(file) => file::check_target(file),
        Target::Kafka(kafka) => kafka::check_target(kafka),
        Target::Stdout(_) => Ok(()),
        Target::Postgres(postgres) => postgres::check_target(postgres),
    }
}
