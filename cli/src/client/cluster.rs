//! `tailrace workers` and `tailrace config`.

use std::collections::BTreeMap;

use indicatif::BinaryBytes;
use serde_json::{Value, json};
use tailrace_proto::{GetConfigRequest, ListWorkersRequest, SetConfigRequest, WorkerReport};

use super::connection::{Connection, call};
use super::table::table;
use crate::exit::Failure;

pub async fn workers(to: &Connection) -> Result<(), Failure> {
    let workers = call!(to, list_workers, ListWorkersRequest {})?.workers;
    let row = |worker: &WorkerReport| {
        let memory = worker.memory.unwrap_or_default();
        [
            worker.id.clone(),
            worker.address.clone(),
            worker.cores.to_string(),
            worker.jobs.to_string(),
            worker.standbys.to_string(),
            BinaryBytes(memory.buffers).to_string(),
            BinaryBytes(memory.state).to_string(),
            BinaryBytes(memory.budget).to_string(),
            format!("{:.1}s ago", worker.silent_millis as f64 / 1000.0),
        ]
    };
    let header =
        ["ID", "ADDRESS", "CORES", "JOBS", "STANDBYS", "BUFFERS", "STATE", "BUDGET", "HEARD"];
    to.print(&workers.iter().map(worker_json).collect(), &table(header, workers.iter().map(row)))
}

pub fn worker_json(worker: &WorkerReport) -> Value {
    let memory = (worker.memory)
        .map(|used| json!({"budget": used.budget, "buffers": used.buffers, "state": used.state}));
    json!({
        "id": worker.id,
        "address": worker.address,
        "cores": worker.cores,
        "zone": worker.zone,
        "leaving": worker.leaving,
        "jobs": worker.jobs,
        "standbys": worker.standbys,
        "memory": memory,
        "silent_millis": worker.silent_millis,
    })
}

pub async fn get_config(to: &Connection, key: Option<String>) -> Result<(), Failure> {
    let values = BTreeMap::from_iter(call!(to, get_config, GetConfigRequest {})?.values);
    let Some(key) = key else {
        let rows = values.iter().map(|(key, value)| [key.clone(), value.clone()]);
        return to.print(&json!(values), &table(["KEY", "VALUE"], rows));
    };
    let Some(value) = values.get(&key) else {
        let keys = Vec::from_iter(values.into_keys()).join(", ");
        return Err(Failure::Wrong(format!("there is no setting `{key}`; there are {keys}")));
    };
    to.print(&json!({key: value}), value)
}

pub async fn set_config(to: &Connection, key: String, value: String) -> Result<(), Failure> {
    let config = call!(to, set_config, SetConfigRequest { key: key.clone(), value })?;
    let value = config.values.get(&key).cloned().unwrap_or_default();
    to.print(&json!({&key: value}), &format!("{key} is {value}"))
}
