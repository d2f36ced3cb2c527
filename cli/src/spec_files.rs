//! Reading the files that `-f` names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use tailrace_connectors::lent_columns;
use tailrace_model::plan::Plan;
use tailrace_model::spec::{self, Document, Loaded, MAX_SPEC_BYTES, SpecFile};

use crate::args::SpecArgs;
use crate::exit::Failure;

pub fn load(args: &SpecArgs) -> Result<Loaded, Failure> {
    let files = args.files.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
    Ok(spec::load(&files, &|name| std::env::var(name).ok())?)
}

/// Gives each source that borrows a table's columns those that it had in `earlier`, or else those
/// that the table has now.
pub fn lend(mut document: Document, earlier: Option<&Document>) -> Result<Document, Failure> {
    for loan in document.loans()? {
        let columns = match earlier.and_then(|earlier| loan.columns_in(earlier)) {
            Some(columns) => columns,
            None => lent_columns(&loan.resource, &loan.table).map_err(|fault| {
                let (reader, table) = (&loan.computation, &loan.table);
                Failure::Failed(format!("`{reader}` takes its `schema` from `{table}`: {fault}"))
            })?,
        };
        document = document.lend(&loan, &columns)?;
    }
    Ok(document)
}

/// Checks a spec, and shows its warnings.
pub fn plan(written: &Loaded) -> Result<(Document, Plan), Failure> {
    let loaded = Loaded { document: lend(written.document.clone(), None)? };
    let (plan, warnings) = loaded.plan()?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok((loaded.document, plan))
}

/// The YAML to send to a controller, which may be a Spec, a DynamicSpec or both.
pub fn submission(args: &SpecArgs) -> Result<String, Failure> {
    let loaded = Loaded { document: lend(load(args)?.document, None)? };
    let yaml = loaded.document.to_submission()?;
    // A DynamicSpec alone has no plan here, and so no warnings.
    if let Ok((_, warnings)) = loaded.plan() {
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
    Ok(yaml)
}

fn read(path: &Path) -> Result<SpecFile, Failure> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    // One byte too many is enough for the loader to refuse it.
    File::open(path)
        .and_then(|file| file.take(MAX_SPEC_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|e| Failure::Wrong(format!("cannot read the spec {name}: {e}")))?;
    Ok(SpecFile { name, bytes })
}
