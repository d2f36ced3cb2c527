//! `tailrace offsets`.

use serde_json::{Value, json};
use tailrace_model::time;
use tailrace_proto::start_at::{Edge, Kind};
use tailrace_proto::{
    GetOffsetsRequest, Offsets, PartitionOffset, SetOffsetsRequest, SourceOffsets,
};

use super::args::OffsetsCommand;
use super::connection::{Connection, call};
use super::request_id;
use super::table::table;
use crate::exit::Failure;

pub async fn offsets(
    to: &Connection,
    name: String,
    command: Option<OffsetsCommand>,
) -> Result<(), Failure> {
    let offsets = match command {
        None => call!(to, get_offsets, GetOffsetsRequest { name })?,
        Some(OffsetsCommand::Set { to: destination, source, partition }) => {
            let request = SetOffsetsRequest {
                name,
                request_id: request_id(),
                computation: source.unwrap_or_default(),
                partitions: partition,
                to: Some(destination),
            };
            call!(to, set_offsets, request)?
        }
    };
    let mut rows = Vec::new();
    for source in &offsets.sources {
        let computation = &source.computation;
        for PartitionOffset { name, position } in &source.partitions {
            rows.push([computation.clone(), name.clone(), position.to_string()]);
        }
        if let Some(at) = start_at(source) {
            let which = if source.partitions.is_empty() { "(all)" } else { "(the others)" };
            rows.push([computation.clone(), which.to_owned(), format!("{at}, when it next runs")]);
        }
    }
    to.print(&json(&offsets), &table(["SOURCE", "PARTITION", "POSITION"], rows.into_iter()))
}

pub fn json(offsets: &Offsets) -> Value {
    let partition = |it: &PartitionOffset| json!({"name": it.name, "position": it.position});
    let source = |source: &SourceOffsets| {
        json!({
            "source": source.computation,
            "partitions": source.partitions.iter().map(partition).collect::<Value>(),
            "start_at": start_at(source),
        })
    };
    offsets.sources.iter().map(source).collect()
}

fn start_at(source: &SourceOffsets) -> Option<String> {
    Some(match source.start_at?.kind? {
        Kind::Time(micros) => time::display(micros),
        Kind::Edge(edge) if edge == Edge::Latest as i32 => "latest".to_owned(),
        Kind::Edge(_) => "earliest".to_owned(),
    })
}
