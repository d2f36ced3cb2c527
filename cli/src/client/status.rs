//! `tailrace status` and `tailrace list`.

use serde_json::{Value, json};
use tailrace_model::time::{self, BEGINNING, END, Micros};
use tailrace_proto::{Counts, HotKey, ListPipelinesRequest, Load, PipelineStatus, StandbyReport};

use super::connection::{Connection, call};
use super::diagnosis;
use super::table::table;
use crate::exit::Failure;
use crate::wording::{counts, job_state_name, state_name, watermark};

pub async fn status(to: &Connection, name: &str) -> Result<(), Failure> {
    let status = to.status(name).await?;
    to.print(&json(&status), &text(&status))
}

pub async fn list(to: &Connection, trash: bool) -> Result<(), Failure> {
    let list = call!(to, list_pipelines, ListPipelinesRequest { trash })?.pipelines;
    let text = if trash {
        let time = |time: Option<Micros>| time.map(watermark).unwrap_or_default();
        let row = |p: &PipelineStatus| {
            [p.name.clone(), incarnation(p), time(p.deleted_at), time(p.expires_at)]
        };
        table(["NAME", "INCARNATION", "DELETED", "EXPIRES"], list.iter().map(row))
    } else {
        let row = |p: &PipelineStatus| {
            [p.name.clone(), state_name(p.state()), p.version.to_string(), lag(p.lag), health(p)]
        };
        table(["NAME", "STATE", "VERSION", "LAG", "HEALTH"], list.iter().map(row))
    };
    to.print(&list.iter().map(summary).collect(), &text)
}

fn incarnation(status: &PipelineStatus) -> String {
    format!("{:016x}", status.incarnation)
}

fn health(status: &PipelineStatus) -> String {
    if status.healthy { "healthy".to_owned() } else { status.reason.clone() }
}

fn lag(lag: Option<u64>) -> String {
    lag.map_or_else(|| "-".to_owned(), |lag| lag.to_string())
}

pub fn counts_json(counts: Option<Counts>) -> Value {
    let Counts { read, written, late, bad, ahead, filtered } = counts.unwrap_or_default();
    json!({"read": read, "written": written, "late": late, "bad": bad, "ahead": ahead, "filtered": filtered})
}

pub fn time(mark: Micros) -> Option<String> {
    (mark != BEGINNING && mark != END).then(|| time::display(mark))
}

pub fn summary(status: &PipelineStatus) -> Value {
    json!({
        "name": status.name,
        "state": state_name(status.state()),
        "healthy": status.healthy,
        "reason": status.reason,
        "reason_code": status.reason_code,
        "version": status.version,
        "incarnation": incarnation(status),
        "change_pending": status.change_pending,
        "deleted_at": status.deleted_at.and_then(time),
        "expires_at": status.expires_at.and_then(time),
        "counts": counts_json(status.counts),
        "lag": status.lag,
        "last_error": diagnosis::error_json(status.last_error.as_ref()),
        "event_watermark": time(status.event_watermark),
    })
}

fn load_json(Load { cores, busy, state_bytes }: Load) -> Value {
    json!({"cores": cores, "busy": busy, "state_bytes": state_bytes})
}

/// A key that was too long to report whole stays text.
fn hot_key(HotKey { key, share }: &HotKey) -> Value {
    json!({"key": serde_json::from_str(key).unwrap_or_else(|_| json!(key)), "share": share})
}

pub fn json(status: &PipelineStatus) -> Value {
    let jobs = status.jobs.iter().map(|job| {
        let reported = job.status.clone().unwrap_or_default();
        let mut json = json!({
            "id": reported.id,
            "computation": job.computation,
            "worker": job.worker,
            "state": job_state_name(reported.state()),
            "reason": reported.reason,
            "reason_code": reported.reason_code,
            "needs_person": reported.needs_person,
            "partitions": job.partitions,
            "draining": job.draining,
            "completed": reported.completed,
            "idle": reported.idle,
            "load": reported.load.map(load_json),
            "counts": counts_json(reported.counts),
            "lag": reported.lag,
            "event_watermark": time(reported.event_watermark),
            "system_watermark": time(reported.system_watermark),
            "warnings": reported.warnings,
            "hot_keys": reported.hot_keys.iter().map(hot_key).collect::<Value>(),
        });
        diagnosis::add_json(&mut json, &reported);
        json
    });
    let streams = status.streams.iter().map(|stream| {
        json!({
            "name": stream.name,
            "event_watermark": time(stream.event_watermark),
            "system_watermark": time(stream.system_watermark),
        })
    });
    let mut json = summary(status);
    (json["jobs"], json["streams"]) = (jobs.collect(), streams.collect());
    let standby = |StandbyReport { computation, worker, warm, reason }: &StandbyReport| json!({"computation": computation, "worker": worker, "warm": warm, "reason": reason});
    json["standbys"] = status.standbys.iter().map(standby).collect();
    (json["rescaling"], json["warnings"]) = (json!(status.rescaling), json!(status.warnings));
    json["advice"] = diagnosis::advice_json(status);
    json["rows"] = rows(status);
    json["shadow"] = status.shadow.as_deref().map_or(Value::Null, |shadow| {
        let mut json = self::json(shadow);
        json["ready"] = shadow.ready.into();
        json
    });
    json
}

fn rows(status: &PipelineStatus) -> Value {
    let totals = status.totals.clone().unwrap_or_default();
    let [streams, sinks] = [totals.streams, totals.sinks]
        .map(|counts| counts.into_iter().map(|count| (count.name, count.rows)).collect::<Value>());
    json!({"streams": streams, "sinks": sinks})
}

pub fn headline(status: &PipelineStatus) -> String {
    format!("{}: {}, {}", status.name, state_name(status.state()), health(status))
}

fn text(status: &PipelineStatus) -> String {
    let jobs = status.jobs.iter().map(|job| {
        let reported = job.status.clone().unwrap_or_default();
        [
            job.computation.clone(),
            job.worker.clone(),
            job.partitions.to_string(),
            job_state_name(reported.state()),
            lag(reported.lag),
            watermark(reported.event_watermark),
            reported.reason,
        ]
    });
    let streams = status.streams.iter().map(|stream| {
        [stream.name.clone(), watermark(stream.event_watermark), watermark(stream.system_watermark)]
    });
    let standbys = status.standbys.iter().map(|standby| {
        let StandbyReport { computation, worker, warm, reason } = standby.clone();
        let state = format!("{} standby", if warm { "warm" } else { "cold" });
        [computation, worker, "-".into(), state, "-".into(), "-".into(), reason]
    });
    let jobs = jobs.chain(standbys);
    let rescaling = status.rescaling.iter().map(|name| format!("{name} is being rescaled"));
    let hot = status.jobs.iter().flat_map(|job| {
        let keys = job.status.iter().flat_map(|reported| &reported.hot_keys);
        keys.map(|HotKey { key, share }| {
            format!(
                "{} has a hot key: {key}, with {:.0}% of a job's rows",
                job.computation,
                share * 100.0
            )
        })
    });
    let notes = rescaling.chain(hot).chain(status.warnings.iter().cloned());
    let notes = notes.chain(diagnosis::notes(status));
    let notes: String = notes.map(|note| format!("\n{note}")).collect();
    let shadow = status.shadow.as_deref().map_or_else(String::new, |shadow| {
        format!(
            "\nits shadow, which is {}ready\n{}",
            if shadow.ready { "" } else { "not " },
            text(shadow)
        )
    });
    format!(
        "{}\n{}, filtered {}\nversion {}{}{notes}\n\n{}\n{}{}{shadow}",
        headline(status),
        counts(status.counts.unwrap_or_default()),
        status.counts.unwrap_or_default().filtered,
        status.version,
        if status.change_pending { ", once it has drained" } else { "" },
        table(["COMPUTATION", "WORKER", "PARTITIONS", "STATE", "LAG", "WATERMARK", "REASON"], jobs),
        table(["STREAM", "EVENT WATERMARK", "SYSTEM WATERMARK"], streams),
        diagnosis::text(status),
    )
}
