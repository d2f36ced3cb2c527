//! `tailrace balance`.

use serde_json::{Value, json};
use tailrace_proto::{Balance, GetBalanceRequest, Move, WorkerScore};

use super::connection::{Connection, call};
use super::table::table;
use crate::exit::Failure;

/// `--json` has all of the history.
const HISTORY_SHOWN: usize = 20;

pub async fn balance(to: &Connection) -> Result<(), Failure> {
    let balance = call!(to, get_balance, GetBalanceRequest {})?;
    to.print(&json(&balance), &text(&balance))
}

pub fn json(balance: &Balance) -> Value {
    let moves = |moves: &[Move]| moves.iter().map(move_json).collect::<Value>();
    json!({
        "workers": balance.workers.iter().map(worker_json).collect::<Value>(),
        "pending": moves(&balance.pending),
        "running": moves(&balance.running),
        "history": moves(&balance.history),
    })
}

fn class(worker: &WorkerScore) -> Option<&'static str> {
    (!worker.leaving).then(|| worker.class().as_str_name().trim_start_matches("CLASS_"))
}

fn cause(it: &Move) -> String {
    it.cause().as_str_name().trim_start_matches("CAUSE_").to_lowercase()
}

fn state(it: &Move) -> String {
    it.state().as_str_name().trim_start_matches("STATE_").to_lowercase()
}

fn worker_json(worker: &WorkerScore) -> Value {
    json!({
        "id": worker.id,
        "zone": worker.zone,
        "leaving": worker.leaving,
        "score": class(worker).map(|_| worker.score),
        "class": class(worker),
        "usage": worker.usage,
        "cpu": worker.cpu,
        "memory": worker.memory,
        "jobs": worker.jobs,
    })
}

fn move_json(it: &Move) -> Value {
    json!({
        "pipeline": it.pipeline,
        "computation": it.computation,
        "partitions": it.partitions,
        "standby": it.standby,
        "from": it.from,
        "to": it.to,
        "cause": cause(it),
        "state": state(it),
        "reason": it.reason,
    })
}

fn text(Balance { workers, pending, running, history }: &Balance) -> String {
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    let worker = |worker: &WorkerScore| {
        [
            worker.id.clone(),
            worker.zone.clone(),
            class(worker).map_or_else(|| "-".to_owned(), |_| format!("{:.2}", worker.score)),
            class(worker).unwrap_or("leaving").to_owned(),
            percent(worker.cpu),
            percent(worker.memory),
            worker.jobs.to_string(),
        ]
    };
    let row = |it: &Move| {
        let what = format!("{}{}", it.computation, if it.standby { " (standby)" } else { "" });
        let Move { pipeline, from, to, reason, .. } = it.clone();
        [pipeline, what, from, to, cause(it), state(it), reason]
    };
    let header = ["WORKER", "ZONE", "SCORE", "CLASS", "CPU", "STATE", "JOBS"];
    let mut text = table(header, workers.iter().map(worker));
    let recent = &history[history.len().saturating_sub(HISTORY_SHOWN)..];
    for (title, count, shown) in [
        ("pending", pending.len(), &pending[..]),
        ("running", running.len(), running),
        ("finished", history.len(), recent),
    ] {
        text += &format!("\n{count} {title}\n");
        if count > 0 {
            let header = ["PIPELINE", "COMPUTATION", "FROM", "TO", "CAUSE", "STATE", "REASON"];
            text += &table(header, shown.iter().map(row));
        }
    }
    text
}
