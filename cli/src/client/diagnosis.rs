//! The part of `tailrace status` that saves reading logs.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tailrace_model::time;
use tailrace_proto::{
    Advice, Batch, BatchEnd, Diagnosis, JobReport, JobStatus, LastError, PartitionProgress,
    PipelineStatus, Sample, SpillCounts, Waits,
};

use super::table::table;
use crate::wording::watermark;

/// In the text. The JSON has all that the jobs report.
const PARTITIONS_SHOWN: usize = 32;
const BAD_SHOWN: usize = 5;

fn end_name(end: BatchEnd) -> String {
    end.as_str_name().trim_start_matches("BATCH_END_").to_lowercase()
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / time::SECOND as f64
}

pub fn error_json(error: Option<&LastError>) -> Value {
    error.map_or(Value::Null, |LastError { reason, reason_code, time }| {
        json!({"reason": reason, "reason_code": reason_code, "time": time::display(*time)})
    })
}

pub fn advice_json(status: &PipelineStatus) -> Value {
    let advice = |Advice { computation, setting, message }: &Advice| json!({"computation": computation, "setting": setting, "message": message});
    status.advice.iter().map(advice).collect()
}

fn samples_json(samples: &[Sample]) -> Value {
    let sample = |Sample { owner, origin, position, record, error, time }: &Sample| {
        json!({
            "owner": owner,
            "origin": origin,
            "position": position,
            "record": record,
            "error": Some(error).filter(|error| !error.is_empty()),
            "time": time::display(*time),
        })
    };
    samples.iter().map(sample).collect()
}

fn waits_json(waits: Option<Waits>) -> Value {
    let waits = waits.unwrap_or_default();
    json!({
        "elapsed_seconds": seconds(waits.elapsed_micros),
        "source_seconds": seconds(waits.source_micros),
        "sink_seconds": seconds(waits.sink_micros),
        "transform_seconds": seconds(waits.transform_micros),
    })
}

/// Adds its fields to a job's object.
pub fn add_json(job: &mut Value, status: &JobStatus) {
    let diagnosis = status.diagnosis.clone().unwrap_or_default();
    let offset = |PartitionProgress { name, read, committed, lag }: &PartitionProgress| json!({"partition": name, "read": read, "committed": committed, "lag": lag});
    let batch = |sink: &str, batch: &Batch| {
        json!({
            "sink": sink,
            "ended_by": end_name(batch.end()),
            "rows": batch.rows,
            "bytes": batch.bytes,
            "write_seconds": seconds(batch.write_micros),
        })
    };
    let sinks = diagnosis.sinks.iter();
    job["batches"] = sinks.flat_map(|s| s.batches.iter().map(|b| batch(&s.sink, b))).collect();
    job["offsets"] = diagnosis.partitions.iter().map(offset).collect();
    job["samples"] = json!({
        "written": samples_json(&diagnosis.written),
        "filtered": samples_json(&diagnosis.filtered),
        "bad": samples_json(&diagnosis.bad),
    });
    job["waits"] = waits_json(diagnosis.waits);
    job["recent_waits"] = waits_json(diagnosis.recent_waits);
    let recent = diagnosis.recent_waits.unwrap_or_default();
    let was_full = recent.sink_micros > 0 || recent.transform_micros > 0;
    job["waiting_for"] = json!(was_full.then_some(&diagnosis.slowest));
    job["lag_growth"] = diagnosis.lag_growth.into();
    let spill = |SpillCounts { spills, keys_read, keys_found, writing_micros }| json!({"spills": spills, "keys_read": keys_read, "keys_found": keys_found, "writing_millis": writing_micros / 1000});
    job["spill"] = diagnosis.spill.map(spill).into();
    job["last_error"] = error_json(status.last_error.as_ref());
}

/// Lines for the top of the text.
pub fn notes(status: &PipelineStatus) -> impl Iterator<Item = String> {
    let error = status.last_error.iter().map(|LastError { reason, reason_code, time }| {
        format!("last error, at {}: {reason} [{reason_code}]", watermark(*time))
    });
    error.chain(status.advice.iter().map(|advice| advice.message.clone()))
}

fn diagnoses(status: &PipelineStatus) -> impl Iterator<Item = (&JobReport, &Diagnosis)> {
    status.jobs.iter().filter_map(|job| Some((job, job.status.as_ref()?.diagnosis.as_ref()?)))
}

/// Tables for the end of the text, each after a blank line. One with no rows is left out.
pub fn text(status: &PipelineStatus) -> String {
    let tables = [offsets(status), batches(status), waits(status), samples(status)];
    tables.iter().filter(|table| table.lines().count() > 1).map(|t| format!("\n{t}")).collect()
}

fn offsets(status: &PipelineStatus) -> String {
    let mut all: Vec<_> = diagnoses(status)
        .flat_map(|(job, diagnosis)| diagnosis.partitions.iter().map(|p| (&job.computation, p)))
        .collect();
    all.sort_by_key(|(_, partition)| std::cmp::Reverse(partition.lag));
    all.truncate(PARTITIONS_SHOWN);
    // So that `bids/2` comes before `bids/10`.
    all.sort_by_key(|&(source, partition)| (source, partition.name.len(), &partition.name));
    let sources = diagnoses(status).filter(|(_, diagnosis)| !diagnosis.partitions.is_empty());
    let total: usize = sources.map(|(job, _)| job.partitions as usize).sum();
    let more = match total.saturating_sub(all.len()) {
        0 => String::new(),
        more => format!("and {more} more, with no greater lag\n"),
    };
    let rows = all.into_iter().map(|(source, PartitionProgress { name, read, committed, lag })| {
        let lag = lag.map_or_else(|| "-".to_owned(), |lag| lag.to_string());
        [source.clone(), one_line(name), read.to_string(), committed.to_string(), lag]
    });
    table(["SOURCE", "PARTITION", "READ", "COMMITTED", "LAG"], rows) + &more
}

fn batches(status: &PipelineStatus) -> String {
    let mut sinks = BTreeMap::<&str, Vec<&Batch>>::new();
    for sink in diagnoses(status).flat_map(|(_, diagnosis)| &diagnosis.sinks) {
        sinks.entry(&sink.sink).or_default().extend(&sink.batches);
    }
    let rows = sinks.into_iter().map(|(sink, batches)| {
        let mean = |of: fn(&Batch) -> u64| {
            batches.iter().map(|batch| of(batch) as f64).sum::<f64>() / batches.len().max(1) as f64
        };
        let mut ends = BTreeMap::<BatchEnd, usize>::new();
        batches.iter().for_each(|batch| *ends.entry(batch.end()).or_default() += 1);
        let ends = ends.into_iter().map(|(end, count)| format!("{} {count}", end_name(end)));
        [
            sink.to_owned(),
            format!("{:.0}", mean(|batch| batch.rows)),
            format!("{:.1}ms", mean(|batch| batch.write_micros) / time::MILLISECOND as f64),
            ends.collect::<Vec<_>>().join(", "),
        ]
    });
    table(["SINK", "ROWS A BATCH", "WRITE TIME", "RECENT BATCHES ENDED BY"], rows)
}

fn waits(status: &PipelineStatus) -> String {
    let mut names: Vec<&String> = diagnoses(status).map(|(job, _)| &job.computation).collect();
    names.dedup();
    let rows = names.into_iter().map(|name| {
        let sum = |of: fn(Waits) -> u64| -> f64 {
            let own = diagnoses(status).filter(|(job, _)| job.computation == *name);
            own.filter_map(|(_, diagnosis)| diagnosis.recent_waits).map(|w| of(w) as f64).sum()
        };
        let share = |of| format!("{:.0}%", 100.0 * sum(of) / sum(|w| w.elapsed_micros).max(1.0));
        let shares = (share(|w| w.source_micros), share(|w| w.sink_micros));
        [name.clone(), shares.0, shares.1, share(|w| w.transform_micros)]
    });
    table(["COMPUTATION", "WAITS ON INPUT", "ON SINKS", "ON TRANSFORMS"], rows)
}

fn samples(status: &PipelineStatus) -> String {
    let latest = |kind: &str, of: fn(&Diagnosis) -> &[Sample], count: usize| {
        let mut all: Vec<_> = diagnoses(status).flat_map(|(_, diagnosis)| of(diagnosis)).collect();
        all.sort_by_key(|sample| sample.time);
        let row = |Sample { owner, origin, position, record, error, .. }: &Sample| {
            let record = match error.is_empty() {
                true => one_line(record),
                false => format!("{}  <- {}", one_line(record), one_line(error)),
            };
            [kind.to_owned(), owner.clone(), one_line(origin), position.to_string(), record]
        };
        all[all.len().saturating_sub(count)..].iter().copied().map(row).collect::<Vec<_>>()
    };
    let rows = [
        latest("written", |diagnosis| &diagnosis.written, 1),
        latest("filtered", |diagnosis| &diagnosis.filtered, 1),
        latest("bad", |diagnosis| &diagnosis.bad, BAD_SHOWN),
    ];
    table(["SAMPLE", "AT", "ORIGIN", "POSITION", "RECORD"], rows.into_iter().flatten())
}

/// Users' data must neither steer the terminal nor pass for a row of the table.
fn one_line(text: &str) -> String {
    crate::console::printable(text).replace('\n', "\\n").replace('\t', "\\t")
}
