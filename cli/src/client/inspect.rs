//! `tailrace spec`, `tailrace tail` and `tailrace state get`.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use serde_json::{Value, json};
use tailrace_proto::{
    GetSpecRequest, GetSpecResponse, GetStateRequest, PipelineState, TailRequest,
};
use tracing::info;

use super::args::TailArgs;
use super::connection::{Connection, call};
use crate::console;
use crate::exit::Failure;
use crate::wording::state_name;

const TAIL_INTERVAL: Duration = Duration::from_millis(200);

pub async fn spec(to: &Connection, name: String) -> Result<(), Failure> {
    let spec = call!(to, get_spec, GetSpecRequest { name: name.clone() })?;
    to.print(&spec_json(&name, &spec), &spec.yaml)
}

pub fn spec_json(name: &str, spec: &GetSpecResponse) -> Value {
    json!({"name": name, "version": spec.version, "yaml": spec.yaml})
}

/// The rows are passed on as text, which keeps decimals exact.
pub fn rows_json(rows: &[String]) -> String {
    format!("[{}]", rows.join(",\n "))
}

pub async fn tail(to: &Connection, args: &TailArgs) -> Result<(), Failure> {
    let (name, stream) = (args.pipeline.name.clone(), args.stream.clone());
    if args.pipeline.client.timeout.is_none() {
        to.deadline.set(None);
    }
    let mut request = TailRequest { name, stream, cursors: Default::default() };
    let (mut room, mut state) = (args.limit.unwrap_or(usize::MAX), PipelineState::Working);
    loop {
        let sample = call!(to, tail, request.clone())?;
        if std::mem::replace(&mut state, sample.state()) != state && state.has_ended() {
            info!("{} is {}, so no rows come", request.name, state_name(state));
        }
        let lines: String = sample.rows.iter().take(room).map(|row| format!("{row}\n")).collect();
        room = room.saturating_sub(sample.rows.len());
        request.cursors = sample.cursors;
        match io::stdout().write_all(lines.as_bytes()) {
            Err(e) if e.kind() == ErrorKind::BrokenPipe => return Ok(()),
            Err(e) => return Err(Failure::Failed(format!("cannot write to stdout: {e}"))),
            Ok(()) => {}
        }
        if room == 0 || state == PipelineState::Completed || to.is_overdue() {
            return Ok(());
        }
        tokio::time::sleep(TAIL_INTERVAL).await;
    }
}

pub async fn state(
    to: &Connection,
    name: String,
    computation: String,
    key: Vec<String>,
) -> Result<(), Failure> {
    let rows = call!(to, get_state, GetStateRequest { name, computation, key })?.rows;
    if to.json {
        console::print(&rows_json(&rows))
    } else if rows.is_empty() {
        info!("this key has no state");
        Ok(())
    } else {
        console::print(&rows.join("\n"))
    }
}
