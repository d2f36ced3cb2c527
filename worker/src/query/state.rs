//! One key's committed results or state, read from its partition's log and table without
//! disturbing its job.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use serde_json::json;
use tailrace_connectors::format::{Decoder, row_as_json};
use tailrace_model::fault::Fault;
use tailrace_model::key::{KeyRange, Keys};
use tailrace_model::plan::{Aggregate, Computation, Format, Logic, Plan};
use tailrace_model::schema::{Column, ColumnType, Schema};
use tailrace_model::time;
use tailrace_proto::{Answer, Partition, StateQuery};
use tailrace_store::{PartitionId, Store};
use tokio::sync::watch;

use crate::expiry::EXPIRIES;
use crate::function::{Keyed, TimerId, value};
use crate::job::key_range;
use crate::log::{Epoch, EpochLog, Follower, Lost, only_keys};
use crate::messages::internal;
use crate::operator::{self, Delta};
use crate::spill::{Found, MARKERS, Spill};
use crate::swift::Projection;

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_ROWS: usize = 10_000;

pub async fn state(
    store: Arc<dyn Store>,
    plan: Result<Arc<Plan>, Fault>,
    query: StateQuery,
) -> Answer {
    let failed = |error, invalid| Answer { error, invalid, ..Answer::default() };
    let plan = match plan {
        Ok(plan) => plan,
        Err(fault) => return failed(fault.message, false),
    };
    let lookup = match Lookup::new(&plan, &query) {
        Ok(lookup) => lookup,
        Err(error) => return failed(error, true),
    };
    let (outage, waiting) = watch::channel(None);
    let id = PartitionId { pipeline: lookup.incarnation, partition: lookup.partition.id };
    let log = EpochLog::new(store, id, EpochLog::READ_ONLY, outage);
    match tokio::time::timeout(PATIENCE, lookup.read(&log)).await {
        Ok(Ok(rows)) => Answer { rows, ..Answer::default() },
        Ok(Err(fault)) => failed(fault.message, false),
        Err(_) => failed(
            waiting
                .borrow()
                .clone()
                .map_or("reading the log took too long".into(), |fault| fault.message),
            false,
        ),
    }
}

struct Lookup<'a> {
    computation: &'a Computation,
    /// Absent for a function.
    aggregate: Option<Aggregate>,
    key: Keys,
    incarnation: u64,
    partition: Partition,
}

impl<'a> Lookup<'a> {
    fn new(plan: &'a Plan, query: &StateQuery) -> Result<Self, String> {
        let name = &query.computation;
        let stateful = || plan.computations.values().filter(|c| c.is_transform());
        let computation = stateful().find(|c| c.name == *name).ok_or_else(|| {
            let names: Vec<&str> = stateful().map(|c| c.name.as_str()).collect();
            let (pipeline, names) = (&plan.name, names.join(", "));
            format!("`{name}` is not a computation with state. Those of {pipeline} are: {names}")
        })?;
        let key = parse_key(&computation.key(), &query.key)?;
        let key = Keys::encode(key.columns(), 1)?;
        let pipeline = query.pipeline.as_ref().ok_or("the query names no pipeline")?;
        let map = pipeline.partition_maps.iter().find(|map| map.computation == *name);
        let aggregate = match &computation.logic {
            Logic::Aggregate(own) => Some(own.stored_after(map.map_or(&[], |m| &m.removed_calls))),
            _ => None,
        };
        let mut partitions = map.into_iter().flat_map(|map| &map.partitions);
        let owner = partitions.find(|partition| {
            key_range(partition).is_some_and(|range| range.contains(key.hashes()[0]))
        });
        let partition = owner.ok_or("it has no state yet")?.clone();
        Ok(Self { computation, aggregate, key, incarnation: pipeline.incarnation, partition })
    }

    async fn read(&self, log: &EpochLog) -> Result<Vec<String>, Fault> {
        match &self.aggregate {
            Some(aggregate) => self.results(aggregate, log).await,
            None => self.function_state(log).await,
        }
    }

    /// Applies the key's own cells to what `fresh` makes.
    async fn replay<T: Send>(
        &self,
        log: &EpochLog,
        fresh: impl Fn() -> T + Sync,
        apply: impl Fn(&mut T, Delta) -> Result<(), String> + Sync,
    ) -> Result<T, Fault> {
        let apply = |state: &mut T, mut delta: Delta| {
            delta.cells.retain(|cells| cells.space != EXPIRIES);
            apply(state, delta)
        };
        let (mut state, mut spill, is_logged, end) = loop {
            let (mut state, mut spill, mut is_logged) = (fresh(), Spill::default(), false);
            let mut fired_through = None;
            // Cells that spill are kept: the table has the same, until a marker says otherwise.
            let mut take = |Epoch { delta, spilled, .. }, _| {
                let mut cells = only_keys(delta.cells, |key| key == self.key.get(0))?;
                is_logged |= !cells.is_empty();
                if let Some(marker) = cells.iter().position(|cells| cells.space == MARKERS) {
                    cells.drain(..=marker);
                    state = fresh();
                }
                fired_through = delta.fired_through.or(fired_through);
                spilled.map_or(Ok(()), |spilled| spill.restore(spilled))?;
                apply(&mut state, Delta { cells, fired_through })
            };
            let mut follower = Follower::new(&self.partition);
            match follower.catch_up(log, None, &mut take).await {
                Ok(()) => break (state, spill, is_logged, follower.end()),
                Err(Lost::Overtaken) => {}
                Err(Lost::Fault(fault)) => return Err(fault),
            }
        };
        let parents = self.partition.parents.iter().filter(|_| end.is_dependent);
        spill.begin(KeyRange::ALL, parents.copied().collect());
        if let Some(read) = spill.read_one(self.key.get(0)).filter(|_| !is_logged)
            && let Found::Keys(loaded, _) = read.run(log).await?
        {
            state = fresh();
            loaded
                .parts
                .into_iter()
                .try_for_each(|part| apply(&mut state, part))
                .map_err(internal)?;
        }
        Ok(state)
    }

    /// One row with its state and its timers, unless it has neither.
    async fn function_state(&self, log: &EpochLog) -> Result<Vec<String>, Fault> {
        let apply = |keyed: &mut Keyed, delta: Delta| {
            delta.cells.iter().try_for_each(|cells| keyed.restore(cells))
        };
        let mut keyed = self.replay(log, Keyed::default, apply).await?;
        let slot = keyed.slot(self.key.get(0));
        let timer = |(id, _): (&TimerId, _)| {
            let clock = id.clock.as_str_name().trim_start_matches("CLOCK_").to_lowercase();
            json!({"clock": clock, "at": time::display(id.at), "tag": &*id.tag})
        };
        let timers: Vec<_> = keyed.timers().all().take(MAX_ROWS).map(timer).collect();
        if keyed.state(slot).is_empty() && timers.is_empty() {
            return Ok(Vec::new());
        }
        let state = value::as_json(keyed.state(slot));
        let state = state.map_err(|error| Fault::needs_person("companion_protocol", error))?;
        Ok(vec![json!({"state": state, "timers": timers}).to_string()])
    }

    async fn results(&self, aggregate: &Aggregate, log: &EpochLog) -> Result<Vec<String>, Fault> {
        let fresh = || operator::for_aggregate(aggregate);
        let operator = self.replay(log, fresh, |operator, delta| operator.restore(delta)).await?;
        let projection =
            Projection::new(None, aggregate.columns.clone(), &self.computation.output_schema);
        let mut lines = Vec::new();
        for results in operator.into_results().map_err(internal)? {
            let projected = projection.apply(&results.rows)?;
            let overflow =
                results.overflows.first().map(|(_, call)| format!("`{call}` overflows its type"));
            if let Some(error) =
                overflow.or(projected.bad.into_iter().next().map(|(_, error)| error))
            {
                return Err(Fault::needs_person("bad_record", error));
            }
            let line =
                |row| String::from_utf8_lossy(&row_as_json(&projected.rows, row)).into_owned();
            lines.extend((0..projected.rows.num_rows()).map(line).take(MAX_ROWS - lines.len()));
        }
        Ok(lines)
    }
}

/// One row of `schema`, from the text of each value.
fn parse_key(schema: &Schema, values: &[String]) -> Result<RecordBatch, String> {
    if values.len() != schema.columns.len() {
        let names: Vec<&str> = schema.columns.iter().map(|column| column.name.as_str()).collect();
        return Err(format!(
            "give one value for each key column ({}), not {}",
            names.join(", "),
            values.len()
        ));
    }
    let field = |(column, text): (&Column, &String)| {
        let literal = text == "null" || matches!(column.ty, ColumnType::Bool | ColumnType::Json);
        let value = literal.then(|| serde_json::from_str(text).ok()).flatten();
        (column.name.clone(), value.unwrap_or_else(|| text.as_str().into()))
    };
    let object = serde_json::Value::Object(schema.columns.iter().zip(values).map(field).collect());
    let mut decoder = Decoder::new(&Format::Json, schema).map_err(|fault| fault.message)?;
    decoder.push(object.to_string().as_bytes())?;
    Ok(decoder.finish())
}
