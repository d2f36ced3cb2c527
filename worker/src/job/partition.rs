//! What a job keeps for each of its partitions: its origins, and where its epoch log stands.

use std::collections::HashMap;
use std::sync::Arc;

use tailrace_model::fault::Fault;
use tailrace_model::time::{Micros, SECOND};
use tailrace_proto::OriginRecord;
use tailrace_store::Lease;

use super::origin::Origin;
use super::stage::Stage;
use crate::distributor::OriginId;
use crate::function::Caller;
use crate::log::{Commit, End, Epoch, Output};
use crate::step::Step;
use crate::swift::{Flow, Place};

/// Storing an acknowledgement only shortens a replay, so alone it is not worth a prompt commit.
const STORE_ACKNOWLEDGEMENTS: Micros = SECOND;

/// What a replay of the log has found about a partition's origins.
#[derive(Default)]
pub struct Recovered {
    weight: usize,
    origins: HashMap<String, OriginRecord>,
    outputs: Vec<Output>,
}

impl Recovered {
    /// Takes from `epoch` what concerns origins.
    pub fn apply(&mut self, epoch: &mut Epoch, is_copy: bool) {
        self.weight += if is_copy { 0 } else { epoch.weight() };
        let is_newly_acknowledged = epoch.origins.iter().any(|new| {
            self.origins.get(&new.lane).is_none_or(|old| old.acknowledged != new.acknowledged)
        });
        self.origins.extend(epoch.origins.drain(..).map(|origin| (origin.lane.clone(), origin)));
        self.outputs.append(&mut epoch.outputs);
        // Behind a stalled consumer outputs pile up, and each record would go through them all.
        if is_newly_acknowledged {
            let origins = &self.origins;
            self.outputs
                .retain(|o| origins.get(&o.lane).is_none_or(|at| o.end() > at.acknowledged));
        }
    }

    /// The job that writes the log has compacted it.
    pub fn on_trimmed(&mut self) {
        self.weight = 0;
    }

    pub fn own_origin(&mut self) -> &mut OriginRecord {
        self.origins.entry(String::new()).or_default()
    }
}

pub struct Partition {
    pub id: u64,
    pub name: Arc<str>,
    pub lease: Lease,
    /// By lane.
    pub origins: Vec<Origin>,
    /// Lanes that the spec no longer has. If one comes back, its positions must go on from here.
    dormant: Vec<OriginRecord>,
    /// Record numbers. They differ while a commit is in flight, and only one ever is.
    sealed: u64,
    committed: u64,
    sealed_at: Micros,
    /// The first lane's acknowledgement in the last record that was committed.
    durable: u64,
    /// Someone is waiting for the next record.
    awaited: bool,
    /// Of the records since the last compacted copy.
    weight: usize,
    min_log: usize,
    compacting: bool,
    /// Its log is nothing without its parents', until it has written a copy.
    is_dependent: bool,
    /// Someone may be about to read the log as of a certain record, so it writes no copy.
    pub is_pinned: bool,
}

impl Partition {
    pub fn new(
        stage: &Stage,
        id: u64,
        name: Arc<str>,
        lease: Lease,
        End { last, is_dependent }: End,
        min_log: usize,
        mut recovered: Recovered,
    ) -> Result<Self, Fault> {
        let mut origins = Vec::new();
        for (index, lane) in stage.lanes.iter().enumerate() {
            let record = recovered.origins.remove(&lane.name).unwrap_or_default();
            let outputs =
                recovered.outputs.extract_if(.., |output| output.lane == lane.name).collect();
            origins.push(Origin::new(stage, index, id, lease, &record, outputs)?);
        }
        let mut dormant: Vec<_> = recovered.origins.into_values().collect();
        dormant.iter_mut().for_each(|origin| origin.acknowledged = origin.next_position);
        dormant.sort_by(|a, b| a.lane.cmp(&b.lane));
        let (sealed, weight) = (last, recovered.weight);
        Ok(Self {
            id,
            name,
            lease,
            durable: origins[0].stored(),
            origins,
            dormant,
            sealed,
            committed: sealed,
            sealed_at: 0,
            awaited: is_dependent,
            weight,
            min_log,
            compacting: false,
            is_dependent,
            is_pinned: false,
        })
    }

    /// It must have no outputs that are unacknowledged, and no commit in flight.
    pub fn into_recovered(mut self, stage: &Stage) -> (Recovered, End) {
        let own = self.origins.iter_mut().map(|origin| origin.record(stage, origin.stored()));
        let origins = own.chain(self.dormant).map(|origin| (origin.lane.clone(), origin)).collect();
        let end = End { last: self.committed, is_dependent: self.is_dependent };
        (Recovered { weight: self.weight, origins, outputs: Vec::new() }, end)
    }

    pub fn is_dependent(&self) -> bool {
        self.is_dependent
    }

    pub fn durable(&self) -> u64 {
        self.durable
    }

    /// The number of the last record that was sealed.
    pub fn sealed(&self) -> u64 {
        self.sealed
    }

    /// Works on the stretch that a lane has begun. Returns it, and its frontier, once it may be sent.
    /// `index` is the partition's place in its job.
    pub fn compute(
        &mut self,
        stage: &mut Stage,
        index: usize,
        lane: usize,
        step: &mut Step,
    ) -> Result<Option<(Flow, u64)>, Fault> {
        let stored = self.origins[lane].stored();
        let stretches = &mut self.origins[lane].stretches;
        let Some(stretch) = &stretches.current else { return Ok(None) };
        let mut awaits = stretch.awaits;
        if awaits.is_none() {
            let place = Place {
                caller: Caller::Swift { partition: index, lane },
                known_as: stage.known_as,
                origin: &OriginId { partition: self.id, lane: stage.lanes[lane].name.clone() },
                name: &self.name,
                stored,
            };
            let Some(has_news) = stretches.advance(&mut stage.lanes[lane], &place, step)? else {
                return Ok(None);
            };
            awaits = has_news.then(|| self.await_record());
        }
        let is_durable = awaits.is_none_or(|record| self.has_committed(record));
        let current = &mut self.origins[lane].stretches.current;
        current.iter_mut().for_each(|stretch| stretch.awaits = awaits);
        Ok(current.take_if(|_| is_durable).map(|stretch| (stretch.flow, stretch.frontier)))
    }

    /// Asks for a prompt commit, and returns the number of the record that will hold it.
    pub fn await_record(&mut self) -> u64 {
        self.awaited = true;
        self.sealed + 1
    }

    pub fn has_committed(&self, number: u64) -> bool {
        self.committed >= number
    }

    pub fn is_committing(&self) -> bool {
        self.sealed > self.committed
    }

    /// Whether the log says that everything sent is acknowledged.
    pub fn is_stored(&self) -> bool {
        !self.awaited
            && !self.is_committing()
            && self.origins.iter().all(|o| o.stored() == o.frontier())
    }

    /// Whether someone downstream is ahead of any of its origins. A lane of refusals catches up
    /// with a consumer that saw it close only when the source has been read to its end.
    pub fn is_behind(&self) -> bool {
        self.origins.iter().any(Origin::is_behind)
    }

    pub fn sealed_at(&self) -> Micros {
        self.sealed_at
    }

    /// Whether a record would store a later acknowledgement. `own` is that of the first lane.
    fn has_unstored(&self, own: u64) -> bool {
        own > self.origins[0].stored()
            || self.origins[1..].iter().any(|o| o.acknowledged() > o.stored())
    }

    /// Whether the origins alone call for a record now.
    pub fn is_due(&self, own: u64, hurry: bool, step: &mut Step) -> bool {
        self.awaited
            || (self.has_unstored(own)
                && (hurry || step.is_due(self.sealed_at + STORE_ACKNOWLEDGEMENTS)))
    }

    /// Completes `epoch` with the origins, and numbers it.
    pub fn seal(
        &mut self,
        stage: &Stage,
        index: usize,
        own: u64,
        mut epoch: Epoch,
        tick: Micros,
    ) -> Commit {
        for (lane, origin) in self.origins.iter_mut().enumerate() {
            let acknowledged = if lane == 0 { own } else { origin.acknowledged() };
            epoch.origins.push(origin.record(stage, acknowledged));
            epoch.outputs.extend(origin.outputs.seal());
        }
        epoch.origins.extend(self.dormant.iter().cloned());
        self.sealed += 1;
        (self.sealed_at, self.awaited) = (tick, false);
        self.weight += epoch.weight();
        Commit { partition: index, number: self.sealed, epoch, copy: None, table: None }
    }

    pub fn is_compacting(&self) -> bool {
        self.compacting
    }

    /// Whether its table and its copy may be replaced.
    pub fn may_spill(&self) -> bool {
        !(self.compacting || self.is_pinned || self.is_dependent)
    }

    /// Whether the log has outgrown the hot set, and a copy may start.
    pub fn wants_copy(&self, state_bytes: usize) -> bool {
        let hot =
            state_bytes + self.origins.iter().map(|origin| origin.outputs.bytes()).sum::<usize>();
        let is_due =
            self.is_dependent || self.weight >= self.min_log.max(longest_log(self.id, hot));
        is_due && !self.compacting && !self.is_pinned
    }

    /// Starts a copy as of `commit`, for the caller to add its state to.
    pub fn start_copy<'a>(&mut self, commit: &'a mut Commit) -> &'a mut Epoch {
        (self.compacting, self.weight) = (true, 0);
        commit.copy.insert(Epoch {
            range: commit.epoch.range,
            watermarks: commit.epoch.watermarks,
            origins: commit.epoch.origins.clone(),
            outputs: self.origins.iter().flat_map(|origin| origin.outputs.snapshot()).collect(),
            ..Epoch::default()
        })
    }

    pub fn on_committed(&mut self) {
        (self.committed, self.durable) = (self.sealed, self.origins[0].stored());
        self.origins.iter_mut().for_each(|origin| origin.outputs.on_committed());
    }

    pub fn on_compacted(&mut self) {
        (self.compacting, self.is_dependent) = (false, false);
    }
}

/// About twice the hot set. Evenly loaded partitions would otherwise all hold a copy at once.
fn longest_log(partition: u64, hot: usize) -> usize {
    // Five and eight share no factor, so neighbours land far apart.
    let eighths = (partition % 8 * 5 % 8) as usize;
    hot + hot / 2 + hot / 8 * eighths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_partitions_compact_at_different_lengths() {
        let mut lengths: Vec<_> = (3..11).map(|partition| longest_log(partition, 800)).collect();
        assert!(lengths.windows(2).all(|pair| pair[0].abs_diff(pair[1]) >= 300));
        lengths.sort_unstable();
        assert_eq!(lengths, [1200, 1300, 1400, 1500, 1600, 1700, 1800, 1900]);
    }
}
