//! One call to a companion, with its time-out and the quota that it asks for.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::SinkExt;
use futures::channel::mpsc;
use tailrace_model::fault::Fault;
use tailrace_proto::companion::exchange_request::Kind as Request;
use tailrace_proto::companion::exchange_response::Kind as Response;
use tailrace_proto::companion::{ExchangeRequest, Failure, QuotaGrant, QuotaRequest};
use tokio::time::timeout;
use tonic::Status;

use super::Pool;
use super::run::Run;
use crate::flow::FlowControl;
use crate::function::{Answer, Call};

pub const REFUSED: &str = "function_refused";
/// For the news of how a process ended, and for the end of a call that has been answered.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn exchange(pool: &Pool, call: Call, flow: &FlowControl) -> Answer {
    let function = call.work.function.as_ref();
    let (name, swift) = function.map(|f| (f.name.clone(), f.swift)).unwrap_or_default();
    let run = match pool.ready(&name, swift).await {
        Ok(Some(run)) => run,
        Ok(None) => return Answer::Interrupted,
        Err(fault) => return Answer::Refused(fault),
    };
    let _turn = match call.trial {
        true => (Some(run.turn.write().await), None),
        false => (None, Some(run.turn.read().await)),
    };
    if run.has_ended() {
        return Answer::Interrupted;
    }
    // A trial must not be blamed for a death that came before it.
    if call.trial && !run.is_healthy().await {
        if run.inquest(PATIENCE).await.is_none() {
            run.condemn("stopped answering".to_owned());
        }
        return Answer::Interrupted;
    }
    match converse(&run, &name, call, flow).await {
        Ok(Some(answer)) => {
            run.has_served.store(true, Ordering::Relaxed);
            answer
        }
        Ok(None) => {
            run.condemn(format!("hung in `{name}`"));
            Answer::TimedOut
        }
        Err(_) if run.is_condemned() => Answer::Interrupted,
        Err(status) => Answer::Died(run.inquest(PATIENCE).await.unwrap_or_else(|| {
            format!("the companion `{}` broke off the call: {status}", pool.companion.name)
        })),
    }
}

/// Nothing, if it timed out.
async fn converse(
    run: &Run,
    name: &str,
    call: Call,
    flow: &FlowControl,
) -> Result<Option<Answer>, Status> {
    let Call { work, timeout: patience, .. } = call;
    let (mut requests, outgoing) = mpsc::channel(1);
    let request = |kind| ExchangeRequest { kind: Some(kind) };
    let closed = |_| Status::aborted("it stopped reading");
    requests.feed(request(Request::Work(work))).await.map_err(closed)?;

    let (mut client, mut since) = (run.client.clone(), Instant::now());
    let Ok(responses) = timeout(patience, client.exchange(outgoing)).await else { return Ok(None) };
    let mut responses = responses?.into_inner();
    let answer = loop {
        let left = patience.saturating_sub(since.elapsed());
        let Ok(response) = timeout(left, responses.message()).await else { return Ok(None) };
        match response?.ok_or_else(|| Status::aborted("it sent no outcome"))?.kind {
            Some(Response::Outcome(outcome)) => {
                for (throttler, &amount) in &outcome.unused_quota {
                    flow.refund(throttler, amount);
                }
                break Answer::Done(Box::new(outcome));
            }
            Some(Response::Failure(Failure { error, refused: false })) => {
                break Answer::Raised(error);
            }
            Some(Response::Failure(Failure { error, .. })) => break refusal(name, &error),
            Some(Response::Quota(asked)) => {
                let Some(amount) = quota(&asked, flow).await else {
                    let throttler = asked.throttler;
                    break refusal(name, &format!("`{throttler}` is not among its `throttlers`"));
                };
                let grant = request(Request::Quota(QuotaGrant { amount }));
                requests.send(grant).await.map_err(closed)?;
            }
            Some(Response::Retry(retry)) => {
                tracing::debug!("the function `{name}` will be tried again: {}", retry.error);
            }
            None => continue,
        }
        since = Instant::now();
    };
    // Servers take many calls that are reset rather than ended for an attack.
    drop(requests);
    tokio::spawn(timeout(PATIENCE, async move { responses.message().await.is_ok() }));
    Ok(Some(answer))
}

fn refusal(name: &str, why: &str) -> Answer {
    Answer::Refused(Fault::needs_person(
        REFUSED,
        format!("the function `{name}` is refused: {why}"),
    ))
}

async fn quota(asked: &QuotaRequest, flow: &FlowControl) -> Option<u64> {
    loop {
        match flow.acquire(&asked.throttler, asked.at_least, asked.at_most, Instant::now())? {
            Ok(amount) => return Some(amount),
            Err(wait) => tokio::time::sleep(wait).await,
        }
    }
}
