//! An aggregate's logic around its operator: expressions going in and out, late rows, bad records.

use tailrace_connectors::format::row_as_json;
use tailrace_connectors::source::BadRecord;
use tailrace_model::expr::Expression;
use tailrace_model::fault::Fault;
use tailrace_model::key::Keys;
use tailrace_model::plan::{Aggregate, Computation, Plan};
use tailrace_model::schema::{Column, Schema};
use tailrace_model::time::{END, Micros};

use super::transformation::{Transformation, Turn};
use super::upkeep::Upkeep;
use crate::distributor::{Delivery, Inbox, Loan, Watermarks};
use crate::messages::{gather, internal, take_rows};
use crate::operator::{self, Cells, Delta, Operator, Results, Rows};
use crate::sample::Filtered;
use crate::spill::Index;
use crate::swift::{Projected, Projection, bad_records, without};

/// One turn's work is bounded, so that commits and acknowledgements are not kept waiting.
const ROWS_A_TURN: usize = 32_768;

/// Messages whose arguments are computed.
struct Prepared {
    loan: Loan,
    arguments: Projected,
    /// Present if anything but the operator needs them.
    keys: Option<Keys>,
}

pub struct Aggregation {
    name: String,
    aggregate: Aggregate,
    upkeep: Upkeep,
    /// These wait for their keys to be read.
    prepared: Vec<Prepared>,
    /// What is left of a frame that had too many keys for one read.
    rest: Option<Loan>,
    operator: Box<dyn Operator>,
    arguments: Projection,
    results: Projection,
    /// The key and window columns of a result.
    identity: Vec<usize>,
    outputs: Vec<String>,
    late: Option<String>,
    is_running: bool,
    batch_rows: usize,
}

impl Aggregation {
    pub fn new(computation: &Computation, aggregate: Aggregate) -> Self {
        let input = &computation.input_schema;
        let keys = aggregate
            .group_by
            .iter()
            .map(|&c| (Expression::column(input, c), input.columns[c].ty.clone()));
        let arguments = keys.chain(aggregate.calls.iter().filter_map(|call| call.argument.clone()));
        let (arguments, columns): (Vec<_>, Vec<_>) =
            arguments.map(|(expression, ty)| (expression, Column::new("", ty))).unzip();
        Self {
            name: computation.name.clone(),
            operator: operator::for_aggregate(&aggregate),
            upkeep: Upkeep::default(),
            prepared: Vec::new(),
            rest: None,
            arguments: Projection::new(computation.filter.clone(), arguments, &Schema { columns }),
            results: Projection::new(None, aggregate.columns.clone(), &computation.output_schema),
            identity: (0..aggregate.result_schema.columns.len() - aggregate.calls.len()).collect(),
            outputs: computation.outputs.clone(),
            late: aggregate.late.clone(),
            is_running: aggregate.window.is_none(),
            batch_rows: computation.tuning.max_batch_rows,
            aggregate,
        }
    }

    /// Takes a frame or, if keys may have to be read, a batch. Returns how many messages.
    fn prepare(&mut self, Turn { inbox, step, .. }: &mut Turn) -> Result<usize, Fault> {
        let Upkeep { spill, expiries, .. } = &self.upkeep;
        let most = spill.batch();
        // The watermark waits for what is left of a frame, so nothing is added to that.
        let enough =
            if spill.is_used() && self.rest.is_none() { most.min(self.batch_rows) } else { 0 };
        let needs_keys = spill.is_used() || (self.is_running && expiries.is_active());
        let mut taken = 0;
        while let Some(mut loan) = self.rest.take().or_else(|| inbox.lend(step.allowance.as_mut()))
        {
            let beyond = loan.messages.positions.get(most - taken);
            let fits = beyond.map(|&position| loan.messages.count_before(position));
            if let Some(first) = fits.filter(|&rows| rows > 0).and_then(|rows| loan.split(rows)) {
                self.rest = Some(std::mem::replace(&mut loan, first));
            }
            taken += loan.messages.len();
            let arguments = self.arguments.apply(&loan.messages.rows)?;
            let columns = &arguments.rows.columns()[..self.aggregate.group_by.len()];
            let keys = needs_keys.then(|| Keys::encode(columns, arguments.rows.num_rows()));
            self.prepared.push(Prepared {
                loan,
                keys: keys.transpose().map_err(internal)?,
                arguments,
            });
            if taken >= enough || self.rest.is_some() {
                break;
            }
        }
        if spill.is_used() {
            let keys = self.prepared.iter().filter_map(|prepared| prepared.keys.as_ref());
            self.upkeep.spill.read_missing(keys, step);
        }
        Ok(taken)
    }

    fn process_prepared(&mut self, turn: &mut Turn) -> Result<bool, Fault> {
        if self.prepared.is_empty() || self.upkeep.spill.is_reading() {
            return Ok(false);
        }
        self.upkeep.spill.on_worked();
        std::mem::take(&mut self.prepared).into_iter().try_for_each(|it| self.process(it, turn))?;
        Ok(true)
    }

    /// Rows were judged late or not as they were lent, so the watermark waits for them.
    fn advance_watermarks(&self, inbox: &mut Inbox, now: Micros) {
        if self.prepared.is_empty() && self.rest.is_none() {
            inbox.advance_watermarks(now);
        }
    }

    fn is_due(&self, input: &Watermarks) -> bool {
        self.operator.next_timer().is_some_and(|trigger| trigger <= input.event)
    }

    fn clocks(&self, input: &Watermarks) -> [(Index, Micros); 2] {
        [(Index::Event, input.event), (Index::Expiry, self.upkeep.expiries.horizon(input.event))]
    }

    /// Emits and sets aside the epoch's changes so far, so that the operator is as after a seal.
    fn flush(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        let results = self.operator.end_epoch().map_err(internal)?;
        results.map_or(Ok(()), |results| self.finish(results, turn))?;
        self.upkeep.earlier.extend(self.operator.take_delta().map_err(internal)?.cells);
        Ok(())
    }

    fn expire(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        let keys = self.upkeep.expiries.expire(turn.inbox.watermarks.event);
        if !keys.is_empty() {
            self.flush(turn)?;
            self.operator.forget(&keys);
            self.upkeep.spill.on_worked();
        }
        Ok(())
    }

    fn process(&mut self, prepared: Prepared, turn: &mut Turn) -> Result<(), Fault> {
        let Turn { inbox, made, report, step, .. } = turn;
        let watermark = inbox.watermarks.event;
        let Prepared { loan, arguments: Projected { rows, lineage, bad }, keys } = prepared;
        let Delivery { origin, messages } = &inbox.consume(loan);
        let good = without(&messages.positions, &bad);
        let filtered = Filtered::of(&self.name, messages, lineage.clone(), &bad);
        made.set_aside(origin, &good, &bad_records(messages, None, bad), report, step.now)?;
        filtered.iter().for_each(|rows| report.on_filtered(origin, rows, u64::MAX, step.now));

        let passed = messages.derive(rows, lineage.as_deref());
        if let Some(keys) = keys.filter(|_| self.is_running && self.upkeep.expiries.is_active()) {
            for (row, &time) in passed.event_times.iter().enumerate() {
                self.upkeep.expiries.on_used(keys.get(row), time.max(watermark));
            }
        }
        let rows = Rows {
            columns: &passed.rows,
            event_times: &passed.event_times,
            watermarks: passed.watermarks.as_deref(),
            watermark,
        };
        let mut late = self.operator.process(rows).map_err(internal)?;
        if late.is_empty() {
            return Ok(());
        }
        report.counts.late += late.len() as u64;
        let Some(stream) = &self.late else {
            report.warn(format!("`{}` drops late messages. Give it a `late` stream to keep them, or raise `out_of_orderness`", self.name));
            return Ok(());
        };
        if let Some(lineage) = lineage {
            late.iter_mut().for_each(|row| *row = lineage[*row as usize]);
        }
        made.push(stream, take_rows(&messages.rows, &late)?, gather(&messages.event_times, &late));
        Ok(())
    }

    /// Turns results into output. Those that are bad records are placed at the next position.
    fn finish(&self, results: Results, turn: &mut Turn) -> Result<(), Fault> {
        let Turn { made, partition, report, step, .. } = turn;
        let position = partition.origins[0].outputs.next_position();
        let Results { rows, event_times, overflows } = results;
        let overflowed = |(row, call)| (row as u32, format!("`{call}` overflows its type"));
        let mut failed: Vec<(u32, String)> = overflows.into_iter().map(overflowed).collect();
        let Projected { rows: mut output, mut lineage, bad } = self.results.apply(&rows)?;
        failed.extend(bad);
        failed.sort_by_key(|(row, _)| *row);
        failed.dedup_by_key(|(row, _)| *row);

        if !failed.is_empty() {
            let all = lineage.unwrap_or_else(|| (0..rows.num_rows() as u32).collect());
            let sound = |&(_, row): &(u32, u32)| {
                failed.binary_search_by_key(&row, |(bad, _)| *bad).is_err()
            };
            let (kept, sources): (Vec<u32>, Vec<u32>) = (0..).zip(all).filter(sound).unzip();
            (output, lineage) = (take_rows(&output, &kept)?, Some(sources));
            let identity = rows.project(&self.identity).map_err(internal)?;
            let record = |(row, error): (u32, String)| {
                let key =
                    String::from_utf8_lossy(&row_as_json(&identity, row as usize)).into_owned();
                BadRecord {
                    position,
                    raw: row_as_json(&rows, row as usize),
                    error: format!("for key {key}, {error}"),
                }
            };
            let bad: Vec<_> = failed.into_iter().map(record).collect();
            made.set_aside(&partition.name, &[], &bad, report, step.now)?;
        }
        let event_times = match lineage {
            Some(lineage) => gather(&event_times, &lineage),
            None => event_times.into(),
        };
        for stream in &self.outputs {
            made.push(stream, output.clone(), event_times.clone());
        }
        Ok(())
    }
}

impl Transformation for Aggregation {
    fn retune(&mut self, _: &Plan, computation: &Computation) {
        self.batch_rows = computation.tuning.max_batch_rows;
    }

    fn work(&mut self, mut turn: Turn, room: usize) -> Result<bool, Fault> {
        let mut rows = usize::from(self.process_prepared(&mut turn)?);
        self.advance_watermarks(turn.inbox, turn.step.now);
        while turn.made.bytes() < room && !self.upkeep.spill.is_reading() {
            if self.upkeep.spill.is_used() {
                self.advance_watermarks(turn.inbox, turn.step.now);
            }
            if rows >= ROWS_A_TURN {
                turn.step.wake_at(turn.step.tick);
                break;
            }
            self.expire(&mut turn)?;
            let clocks = self.clocks(&turn.inbox.watermarks);
            if self.is_due(&turn.inbox.watermarks) {
                let watermark = turn.inbox.watermarks.event;
                let results = self.operator.fire(watermark, self.batch_rows).map_err(internal)?;
                rows += results.as_ref().map_or(1, |results| results.rows.num_rows().max(1));
                results.map_or(Ok(()), |results| self.finish(results, &mut turn))?;
                self.upkeep.spill.on_worked();
            } else if self.upkeep.is_full(self.memory())
                || self.upkeep.spill.read_due(&clocks, turn.step)
            {
                break;
            } else {
                rows += self.prepare(&mut turn)?;
                if !self.process_prepared(&mut turn)? {
                    break;
                }
            }
        }
        self.advance_watermarks(turn.inbox, turn.step.now);
        let is_waiting = self.upkeep.spill.is_reading() || self.upkeep.is_full(self.memory());
        if self.has_work(&turn.inbox.watermarks) && turn.made.bytes() < room && !is_waiting {
            turn.step.wake_at(turn.step.tick);
        }
        Ok(rows > 0)
    }

    fn end_epoch(&mut self, mut turn: Turn) -> Result<(), Fault> {
        let results = self.operator.end_epoch().map_err(internal)?;
        results.map_or(Ok(()), |results| self.finish(results, &mut turn))
    }

    fn emits_each_epoch(&self) -> bool {
        self.is_running
    }

    fn next_event_timer(&self) -> Option<Micros> {
        self.operator.next_timer().into_iter().chain(self.upkeep.spill.next(Index::Event)).min()
    }

    /// A window's result is stamped one tick before its end.
    fn timer_hold(&self) -> Micros {
        self.next_event_timer().map_or(END, |trigger| trigger.saturating_sub(1))
    }

    fn has_work(&self, input: &Watermarks) -> bool {
        self.is_due(input) || self.upkeep.spill.has_work(&self.clocks(input))
    }

    fn is_dirty(&self) -> bool {
        self.operator.is_dirty()
    }

    fn take_delta(&mut self) -> Result<Delta, String> {
        self.operator.take_delta()
    }

    fn snapshot(&self) -> Result<Delta, String> {
        self.operator.snapshot()
    }

    fn restore(&mut self, delta: Delta) -> Result<(), String> {
        self.operator.restore(delta)
    }

    fn evict(&mut self) -> Result<Delta, String> {
        let state = self.operator.for_table()?;
        self.operator = operator::for_aggregate(&self.aggregate);
        self.operator.restore(Delta { cells: Vec::new(), fired_through: state.fired_through })?;
        Ok(state)
    }

    fn adopt(&mut self, spilled: Delta, turn: &mut Turn) -> Result<Vec<Cells>, Fault> {
        self.flush(turn)?;
        self.operator.catch_up(spilled).map_err(internal)
    }

    fn memory(&self) -> usize {
        self.operator.memory()
    }

    fn upkeep(&self) -> &Upkeep {
        &self.upkeep
    }

    fn upkeep_mut(&mut self) -> &mut Upkeep {
        &mut self.upkeep
    }
}
