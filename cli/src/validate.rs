//! `tailrace validate`.

use tailrace_connectors::{check_replay, check_source, check_target};
use tailrace_model::plan::{Logic, Plan};

use crate::args::SpecArgs;
use crate::exit::Failure;
use crate::{console, spec_files};

pub fn validate(spec: &SpecArgs, connect: bool) -> Result<(), Failure> {
    let written = spec_files::load(spec)?;
    if let Some(loan) = written.document.loans()?.first().filter(|_| !connect) {
        return console::print(&format!(
            "{} is well formed; `{}` takes its columns from the table `{}`, so checking the rest \
             needs --connect",
            written.document.name, loan.computation, loan.table
        ));
    }
    let (_, plan) = spec_files::plan(&written)?;
    if !connect {
        return console::print(&format!("{} is valid", plan.name));
    }
    reach(&plan)?;
    console::print(&format!("{} is valid, and its sources and sinks can be reached", plan.name))
}

/// Tries every source and sink, so that one call reports all that is missing.
fn reach(plan: &Plan) -> Result<(), Failure> {
    let sources = plan.computations.values().filter_map(|computation| match &computation.logic {
        Logic::Reader { source, .. } if computation.replay => {
            Some((&computation.name, check_replay(source)))
        }
        Logic::Reader { source, .. } => {
            Some((&computation.name, check_source(source, &computation.input_schema)))
        }
        _ => None,
    });
    let sinks = plan.sinks.values().map(|sink| (&sink.name, check_target(&sink.target)));
    let mut outcome = Ok(());
    for (name, checked) in sources.chain(sinks) {
        if let Err(fault) = checked {
            tracing::error!("{name}: {fault}");
            outcome = Err(Failure::Reported);
        }
    }
    outcome
}
