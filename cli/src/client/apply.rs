//! `tailrace apply`.

use serde_json::{Value, json};
use tailrace_proto::{ApplyOutcome, ApplyRequest, ApplyResponse, PipelineState, PipelineStatus};
use tracing::warn;

use super::args::ApplyArgs;
use super::connection::{Connection, call};
use super::{lifecycle, request_id, status};
use crate::exit::Failure;
use crate::{console, spec_files};

pub async fn apply(to: &Connection, args: &ApplyArgs) -> Result<(), Failure> {
    let request = ApplyRequest {
        yaml: spec_files::submission(&args.spec)?,
        expected_version: args.if_version,
        dry_run: true,
        restart: args.restart,
        reset: args.reset.clone(),
        request_id: request_id(),
    };
    let change = call!(to, apply, request.clone())?;
    if !args.dry_run {
        // So that what is printed is what is changed, whoever else applies at the same time.
        let expected_version = Some(change.previous_version);
        call!(to, apply, ApplyRequest { dry_run: false, expected_version, ..request })?;
    }
    change.warnings.iter().for_each(|warning| warn!("{warning}"));
    if !to.json {
        console::print(&console::printable(&text(&change, args.dry_run)))?;
    }

    let starts = change.outcome() == ApplyOutcome::Created || args.restart;
    let mut ended = None;
    if !args.dry_run {
        let status = to.status(&change.name).await?;
        ended = Some(if starts { lifecycle::wait(to, status).await? } else { status });
    }
    if to.json {
        let json = json(&change, args.dry_run, args.restart, ended.as_ref());
        console::print(&format!("{json:#}"))?;
    } else if let Some(status) = &ended {
        console::print(&console::printable(&status::headline(status)))?;
    }
    let wanted = [PipelineState::Working, PipelineState::Completed];
    ended.filter(|_| starts).map_or(Ok(()), |status| lifecycle::expect(&status, &wanted))
}

pub fn json(
    change: &ApplyResponse,
    dry_run: bool,
    restart: bool,
    status: Option<&PipelineStatus>,
) -> Value {
    let outcome = match change.outcome() {
        ApplyOutcome::Pending if restart => "restarted",
        outcome => outcome.as_str_name().trim_start_matches("APPLY_OUTCOME_"),
    };
    json!({
        "name": change.name,
        "outcome": outcome.to_lowercase(),
        "dry_run": dry_run,
        "previous_version": change.previous_version,
        "version": change.version,
        "difference": change.difference,
        "dropped": change.dropped,
        "warnings": change.warnings,
        "status": status.map(status::json),
    })
}

fn text(change: &ApplyResponse, dry_run: bool) -> String {
    let ApplyResponse { name, version, difference, dropped, .. } = change;
    let is = if dry_run { "would be" } else { "is" };
    let mut text = difference.clone();
    for computation in dropped {
        text += &format!("the state of {computation} {is} discarded\n");
    }
    text + &match change.outcome() {
        ApplyOutcome::Created => format!("{name} {is} created, at version {version}"),
        ApplyOutcome::Unchanged => format!("{name} is unchanged, at version {version}"),
        ApplyOutcome::Pending => format!("{name} {is} changed to version {version}, after a drain"),
        _ => format!("{name} {is} changed to version {version}"),
    }
}
