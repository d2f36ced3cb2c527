//! The API's calls that change something. Each returns once the change is stored.

use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use futures::StreamExt;
use serde_json::{Value, json};
use tailrace_model::spec::MAX_SPEC_BYTES;
use tailrace_proto::{
    ApplyOutcome, ApplyRequest, DeleteRequest, GetStatusRequest, PauseRequest, PromoteRequest,
    RemoveShadowRequest, RestoreRequest, SetConfigRequest, SetOffsetsRequest, ShadowRequest,
    ShadowResponse, StartRequest, StopRequest,
};
use tonic::Status;

use super::api::Answer;
use super::caller::{Caller, call};
use super::query::Query;
use super::refusal::Refusal;
use crate::client::{apply, destination, offsets, request_id, status};

const BODY_PATIENCE: Duration = Duration::from_secs(30);
const CUT_PATIENCE: Duration = Duration::from_secs(50);
const CUT_INTERVAL: Duration = Duration::from_millis(100);

pub async fn apply(
    caller: Caller,
    query: Query,
    body: Body,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let query = query.of(&["dry_run", "restart", "reset", "if_version"])?;
    let (dry_run, restart) = (query.flag("dry_run")?, query.flag("restart")?);
    let request = ApplyRequest {
        expected_version: query.one("if_version")?,
        yaml: text(body).await?,
        dry_run,
        restart,
        reset: query.all("reset"),
        request_id: request_id(),
    };
    let change = call!(caller, apply, request)?;
    let mut status = None;
    if !dry_run {
        // The change has been made, so a failure to look must not read as a refusal.
        status = call!(caller, get_status, GetStatusRequest { name: change.name.clone() }).ok();
    }
    let is_created = !dry_run && change.outcome() == ApplyOutcome::Created;
    let code = if is_created { StatusCode::CREATED } else { StatusCode::OK };
    Ok((code, Json(apply::json(&change, dry_run, restart, status.as_ref()))))
}

macro_rules! lifecycle {
    ($($call:ident: $Request:ident),*) => {$(
        pub async fn $call(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
            query.of(&[])?;
            let request = $Request { name, request_id: request_id() };
            Ok(Json(status::json(&call!(caller, $call, request)?)))
        }
    )*};
}

lifecycle!(start: StartRequest, pause: PauseRequest, stop: StopRequest, delete: DeleteRequest);

pub async fn restore(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
    let query = query.of(&["incarnation"])?;
    let incarnation = query.parsed("incarnation", |text| u64::from_str_radix(text, 16))?;
    let request = RestoreRequest { name, request_id: request_id(), incarnation };
    Ok(Json(status::json(&call!(caller, restore, request)?)))
}

pub async fn set_offsets(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
    let query = query.of(&["to", "source", "partition"])?;
    let missing = || Refusal::invalid("give `to`: a position, `earliest`, `latest` or a time");
    let request = SetOffsetsRequest {
        name,
        request_id: request_id(),
        computation: query.one("source")?.unwrap_or_default(),
        partitions: query.all("partition"),
        to: Some(query.parsed("to", destination)?.ok_or_else(missing)?),
    };
    Ok(Json(offsets::json(&call!(caller, set_offsets, request)?)))
}

pub async fn set_config(
    caller: Caller,
    Path(key): Path<String>,
    query: Query,
    body: Body,
) -> Answer {
    query.of(&[])?;
    let value = text(body).await?.trim().to_owned();
    let config = call!(caller, set_config, SetConfigRequest { key: key.clone(), value })?;
    Ok(Json(json!({&key: config.values.get(&key)})))
}

pub async fn shadow(caller: Caller, query: Query, body: Body) -> Answer {
    let reset = query.of(&["reset"])?.all("reset");
    let request = ShadowRequest { yaml: text(body).await?, reset, request_id: request_id() };
    after_cut(&caller, || async { call!(caller, shadow, request.clone()) }).await
}

pub async fn promote(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
    let force = query.of(&["force"])?.flag("force")?;
    let request = PromoteRequest { name, force, request_id: request_id() };
    after_cut(&caller, || async { call!(caller, promote, request.clone()) }).await
}

pub async fn remove_shadow(caller: Caller, Path(name): Path<String>, query: Query) -> Answer {
    query.of(&[])?;
    Ok(Json(status::json(&call!(caller, remove_shadow, RemoveShadowRequest { name })?)))
}

/// Repeats a call that needs a cut until it is done, and answers with the pipeline's status.
async fn after_cut<F: Future<Output = Result<ShadowResponse, Status>>>(
    caller: &Caller,
    ask: impl Fn() -> F,
) -> Answer {
    let began = Instant::now();
    loop {
        let ShadowResponse { name, done, waiting_for, .. } = ask().await?;
        if done {
            return Ok(Json(status::json(&call!(caller, get_status, GetStatusRequest { name })?)));
        }
        if began.elapsed() > CUT_PATIENCE {
            return Err(Status::unavailable(format!("gave up waiting for {waiting_for}")).into());
        }
        tokio::time::sleep(CUT_INTERVAL).await;
    }
}

/// Whatever its content type, since curl calls any body a form.
async fn text(body: Body) -> Result<String, Refusal> {
    let read = async {
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|e| Refusal::invalid(format!("the body broke off: {e}")))?;
            if bytes.len() + chunk.len() > MAX_SPEC_BYTES {
                let message = format!("the body is larger than {} MiB", MAX_SPEC_BYTES >> 20);
                return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    };
    let slow = |_| Refusal::invalid("the body did not arrive in time");
    let bytes = tokio::time::timeout(BODY_PATIENCE, read).await.map_err(slow)??;
    String::from_utf8(bytes).map_err(|error| {
        let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = good.iter().filter(|&&byte| byte == b'\n').count() + 1;
        Refusal::invalid(format!("line {line} of the body is not UTF-8; save the file as UTF-8"))
    })
}
