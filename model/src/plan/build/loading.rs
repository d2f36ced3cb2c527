//! A source's `after` and `replay`.

use crate::plan::{Computation, Format, Logic, Source};
use crate::spec::diagnostics::{Checked, Field, all, unknown};
use crate::spec::pipeline::Spec;

/// Each `after` names another source, and no source waits for itself.
pub fn check_order(spec: &Spec) -> Checked<()> {
    let after = |name: &str| spec.computations.get(name)?.after.as_deref();
    all(spec.computations.names().map(|name| {
        let Some(first) = after(name) else { return Ok(()) };
        let field = Field::in_spec("computations", name).key("after");
        let Some(awaited) = spec.computations.get(first) else {
            return Err(field.problem(unknown("computation", first, spec.computations.names())));
        };
        if awaited.source.is_none() {
            return Err(
                field.problem(format!("`{first}` has no `source`; name the source that feeds it"))
            );
        }
        let chain = std::iter::successors(Some(first), |name| after(name));
        let chain: Vec<&str> = chain.take(spec.computations.len()).collect();
        match chain.iter().position(|awaited| *awaited == name) {
            Some(last) => Err(field.problem(format!(
                "a source cannot wait for itself: {name} after {}",
                chain[..=last].join(" after ")
            ))),
            None => Ok(()),
        }
    }))
    .map(drop)
}

pub fn check_replay(computation: &Computation, node: &Field) -> Checked<()> {
    let (Logic::Reader { source, .. }, true) = (&computation.logic, computation.replay) else {
        return Ok(());
    };
    let refuse = |why: &str| Err(node.key("replay").key_problem(format!("`replay` {why}")));
    let format = match source {
        Source::Kafka(kafka) => &kafka.format,
        Source::File(file) => &file.format,
        Source::Generator(_) => return refuse("reads bad records from a file or a Kafka source"),
    };
    let mut columns = computation.input_schema.columns.iter();
    if let Some(column) = columns.find(|column| column.metadata.is_some()) {
        return refuse(&format!(
            "cannot fill the `metadata` column `{}`: a bad record keeps only the value",
            column.name
        ));
    }
    match format {
        Format::Parquet => refuse("needs `format: json` for the bad records of Parquet files"),
        Format::Csv(csv) if csv.header => refuse(
            "needs `header: false`, and the `schema` in the order of the fields: a bad record \
             has no header",
        ),
        _ if !source.is_finite() => {
            refuse("needs `finite: true`, or a record that is still bad could go round for ever")
        }
        _ => Ok(()),
    }
}
