//! The API's paths, and the calls that read. Each answers with what its command prints as `--json`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::Path;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use serde_json::{Value, json};
use tailrace_controller::Controller;
use tailrace_proto::link::Role;
use tailrace_proto::{
    GetBalanceRequest, GetConfigRequest, GetHistoryRequest, GetOffsetsRequest, GetSpecRequest,
    GetStateRequest, GetStatusRequest, HistoryPoint, ListPipelinesRequest, ListWorkersRequest,
    PipelineHistory, TailRequest,
};
use tonic::Status;

use super::caller::{Caller, call};
use super::query::Query;
use super::refusal::Refusal;
use super::{changes, graph};
use crate::client::{balance, cluster, inspect, offsets, status};
use crate::wording::state_name;

/// A sample starts with the call, so one that returned at once would always be empty.
const TAIL_PATIENCE: Duration = Duration::from_secs(2);
const TAIL_INTERVAL: Duration = Duration::from_millis(200);

pub type Answer = Result<Json<Value>, Refusal>;

pub fn routes() -> Router<Arc<Controller>> {
    Router::new()
        .route("/server", get(server))
        .route("/workers", get(workers))
        .route("/balance", get(balance))
        .route("/history", get(history))
        .route("/config", get(config))
        .route("/config/{key}", put(changes::set_config))
        .route("/shadows", post(changes::shadow))
        .route("/pipelines", get(list).post(changes::apply))
        .route("/pipelines/{name}", get(status).delete(changes::delete))
        .route("/pipelines/{name}/start", post(changes::start))
        .route("/pipelines/{name}/resume", post(changes::start))
        .route("/pipelines/{name}/pause", post(changes::pause))
        .route("/pipelines/{name}/stop", post(changes::stop))
        .route("/pipelines/{name}/restore", post(changes::restore))
        .route("/pipelines/{name}/promote", post(changes::promote))
        .route("/pipelines/{name}/shadow", delete(changes::remove_shadow))
        .route("/pipelines/{name}/spec", get(spec))
        .route("/pipelines/{name}/graph", get(graph))
        .route("/pipelines/{name}/offsets", get(offsets).post(changes::set_offsets))
        .route("/pipelines/{name}/streams/{stream}/tail", get(tail))
        .route("/pipelines/{name}/computations/{computation}/state", get(state))
}

async fn server(caller: Caller, query: Query) -> Answer {
    query.of(&[])?;
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "leader": caller.server().is_leader(),
        "read_only": caller.server().is_read_only(),
        "role": caller.role.map(|role| if role == Role::Admin { "admin" } else { "read" }),
    })))
}

async fn workers(caller: Caller, query: Query) -> Answer {
    query.of(&[])?;
    let workers = call!(caller, list_workers, ListWorkersRequest {})?.workers;
    Ok(Json(workers.iter().map(cluster::worker_json).collect()))
}

async fn balance(caller: Caller, query: Query) -> Answer {
    query.of(&[])?;
    Ok(Json(balance::json(&call!(caller, get_balance, GetBalanceRequest {})?)))
}

async fn config(caller: Caller, query: Query) -> Answer {
    query.of(&[])?;
    let values = call!(caller, get_config, GetConfigRequest {})?.values;
    Ok(Json(json!(BTreeMap::from_iter(values))))
}

async fn history(caller: Caller, query: Query) -> Answer {
    let query = query.of(&["pipeline", "seconds"])?;
    let request = GetHistoryRequest {
        name: query.one("pipeline")?.unwrap_or_default(),
        seconds: query.one("seconds")?.unwrap_or_default(),
    };
    let sample = |sample: &HistoryPoint| {
        json!({
            "time": status::time(sample.time),
            "counts": status::counts_json(sample.counts),
            "lag": sample.lag,
            "event_watermark": status::time(sample.event_watermark),
        })
    };
    let pipeline = |PipelineHistory { name, samples }: &PipelineHistory| json!({"name": name, "samples": samples.iter().map(sample).collect::<Value>()});
    Ok(Json(call!(caller, get_history, request)?.pipelines.iter().map(pipeline).collect()))
}

async fn list(caller: Caller, query: Query) -> Answer {
    let trash = query.of(&["trash"])?.flag("trash")?;
    let pipelines = call!(caller, list_pipelines, ListPipelinesRequest { trash })?.pipelines;
    Ok(Json(pipelines.iter().map(status::summary).collect()))
}

async fn status(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
    query.of(&[])?;
    Ok(Json(status::json(&call!(caller, get_status, GetStatusRequest { name })?)))
}

async fn spec(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
    query.of(&[])?;
    let spec = call!(caller, get_spec, GetSpecRequest { name: name.clone() })?;
    Ok(Json(inspect::spec_json(&name, &spec)))
}

async fn graph(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
    query.of(&[])?;
    let spec = call!(caller, get_spec, GetSpecRequest { name })?;
    // Planning a large spec takes long enough to hold up other calls.
    let planned = tokio::task::spawn_blocking(move || graph::json(&spec)).await;
    let graph = planned.map_err(|_| Status::unavailable("the controller is shutting down"))?;
    Ok(Json(graph.map_err(|why| Status::internal(format!("cannot plan the stored spec: {why}")))?))
}

async fn offsets(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
    query.of(&[])?;
    Ok(Json(offsets::json(&call!(caller, get_offsets, GetOffsetsRequest { name })?)))
}

async fn tail(
    caller: Caller,
    Path((name, stream)): Path<(String, String)>,
    query: Query,
) -> Result<impl IntoResponse, Refusal> {
    let cursors = query.of(&["cursor"])?.parsed("cursor", cursors)?.unwrap_or_default();
    let (mut request, began) = (TailRequest { name, stream, cursors }, Instant::now());
    let sample = loop {
        let sample = call!(caller, tail, request.clone())?;
        if !sample.rows.is_empty() || sample.state().has_ended() || began.elapsed() > TAIL_PATIENCE
        {
            break sample;
        }
        request.cursors = sample.cursors;
        tokio::time::sleep(TAIL_INTERVAL).await;
    };
    let cursor = Vec::from_iter(sample.cursors.iter().map(|(worker, at)| format!("{worker}:{at}")));
    let (cursor, state) = (json!(cursor.join(",")), json!(state_name(sample.state())));
    let rows = inspect::rows_json(&sample.rows);
    Ok(json_text(format!(r#"{{"state":{state},"cursor":{cursor},"rows":{rows}}}"#)))
}

fn cursors(text: &str) -> Result<HashMap<String, u64>, &'static str> {
    let cursor = |part: &str| {
        let (worker, at) = part.rsplit_once(':')?;
        Some((worker.to_owned(), at.parse().ok()?))
    };
    let cursors = text.split_terminator(',').map(cursor).collect::<Option<_>>();
    cursors.ok_or("give the `cursor` of the last answer")
}

async fn state(
    caller: Caller,
    Path((name, computation)): Path<(String, String)>,
    query: Query,
) -> Result<impl IntoResponse, Refusal> {
    let key = query.of(&["key"])?.all("key");
    let rows = call!(caller, get_state, GetStateRequest { name, computation, key })?.rows;
    Ok(json_text(inspect::rows_json(&rows)))
}

fn json_text(text: String) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], text)
}
