//! Takes a pipeline out of a store, or puts one in, a piece at a time.
//!
//! Logs, compacted copies and state tables pass through as bytes, so any back end serves at either
//! end. The copy is a new incarnation to the store, and the old one to its sinks.

mod export;
mod import;
mod offline;

pub use import::Imports;
pub use offline::Offline;
use tailrace_proto::{Manifest, PipelineRecord, PipelineState};

use crate::{Error, record};

/// The name and the record of a snapshot's pipeline.
pub fn describe(manifest: &Manifest) -> Result<(String, PipelineRecord), Error> {
    const SUBJECT: &str = "in the snapshot";
    let record = record::decode(SUBJECT, &manifest.record)?;
    let name = record::document(SUBJECT, &record.document)?.name;
    require_portable(&name, &record)?;
    Ok((name, record))
}

fn require_portable(name: &str, record: &PipelineRecord) -> Result<(), Error> {
    if !matches!(record::state(record), PipelineState::Stopped | PipelineState::Completed) {
        return Err(Error::Refused(format!(
            "{name} is neither stopped nor completed, so it may have messages in flight; \
             `stop` it, or end its `run` with one SIGTERM, and export it then"
        )));
    }
    let mut parents = record::partitions(record).flat_map(|partition| &partition.parents);
    if record.shadow_of != 0
        || parents.any(|parent| parent.pipeline != record.incarnation || parent.through.is_some())
    {
        return Err(Error::Refused(format!("{name} depends on another version's state")));
    }
    Ok(())
}
