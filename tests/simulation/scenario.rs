//! All that a seed decides before the run starts.

use serde_json::json;
use tailrace_model::plan::{Logic, Plan};
use tailrace_model::spec::{self, Document, SpecFile};
use tailrace_model::time::{MILLISECOND, Micros, SECOND};

use crate::dice::Dice;
use crate::errand::Errand;
use crate::source::Topic;

pub const START: Micros = 1_800_000_000 * SECOND;
/// When the cluster starts: early enough for its jobs to be running by about `START`.
pub const FOUNDED: Micros = START - 1400 * MILLISECOND;
/// The most rows that a source's batch, or one firing of timers, may have.
pub const MAX_BATCH_ROWS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pipeline {
    TwoStages,
    Shortcut,
    Diamond,
    Running,
    Sessions,
    Refusals,
}

pub const PIPELINES: [(Pipeline, &str); 6] = [
    (Pipeline::TwoStages, include_str!("pipelines/two_stages.yaml")),
    (Pipeline::Shortcut, include_str!("pipelines/shortcut.yaml")),
    (Pipeline::Diamond, include_str!("pipelines/diamond.yaml")),
    (Pipeline::Running, include_str!("pipelines/running.yaml")),
    (Pipeline::Sessions, include_str!("pipelines/sessions.yaml")),
    (Pipeline::Refusals, include_str!("pipelines/refusals.yaml")),
];

/// A broken promise of the world's, which the checks must notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    /// The store takes an append under any lease.
    NoFence,
    /// The network says that what a consumer has only consumed is persisted.
    EarlyAcknowledgement,
}

/// The chance of each small fault. Many are zero in any one run, so that no fault hides another.
#[derive(Debug, Clone, Copy, Default)]
pub struct Odds {
    pub lost: f64,
    /// Of frames with no rows, which nothing acknowledges.
    pub lost_watermark: f64,
    /// Of a crash just as a job has drained, the narrowest moment of a stop.
    pub drained_crash: f64,
    pub doubled: f64,
    pub late: f64,
    pub store_error: f64,
    pub sink_error: f64,
    pub slow: f64,
}

#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    /// A worker loses its memory, and starts again.
    Crash,
    /// A worker stops for a while, and then goes on as if it had not.
    Freeze,
    /// A worker cannot reach the controller, but can reach everything else.
    CutOff,
    /// A second process takes a worker's id, while the first goes on.
    Twin,
    /// A worker hands its jobs over, exits, and starts again.
    Leave,
    LeaderCrash,
    /// Another is elected, and the old one wakes believing that it still leads.
    LeaderFreeze,
    EtcdOutage,
    /// Etcd comes back empty.
    EtcdLoss,
    StoreOutage,
    SinkOutage,
    /// A worker's jobs get smaller buffers, or their whole budget back.
    Regrant,
    /// The user stops or pauses the pipeline, and starts it once that is done.
    Stop,
    Pause,
    /// The user starts it without waiting.
    Resume,
    Errand(Errand),
}

pub struct Scenario {
    pub pipeline: Pipeline,
    pub specs: Specs,
    pub topic: Topic,
    pub workers: usize,
    pub budget: usize,
    pub min_log: usize,
    pub for_state: usize,
    pub odds: Odds,
    pub mishaps: Vec<(Micros, Mishap)>,
    /// No fault starts after this.
    pub calm_at: Micros,
    pub sabotage: Option<Sabotage>,
    pub dice: Dice,
}

impl Scenario {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut dice = Dice::new(seed);
        let (pipeline, overlay) = PIPELINES[seed as usize % PIPELINES.len()];
        let errands = dice.pick(&[0, 0, 1, 3]);
        let length = dice.roll(1000..4000) * (1 + errands) * MILLISECOND;
        let mut odds = || dice.pick(&[0.0, 0.0, 0.03, 0.2]);
        let odds = Odds {
            lost: odds(),
            lost_watermark: 4.0 * odds(),
            drained_crash: 2.0 * odds(),
            doubled: odds(),
            late: odds(),
            store_error: odds(),
            sink_error: odds(),
            slow: odds(),
        };
        let kinds = {
            use Mishap::*;
            let workers =
                [Crash, Crash, Crash, Freeze, CutOff, Twin, Twin, Twin, Regrant, Leave, Leave];
            let services =
                [LeaderCrash, LeaderFreeze, EtcdOutage, EtcdLoss, StoreOutage, SinkOutage];
            [&workers[..], &services, &[Stop, Stop, Stop, Pause, Resume]].concat()
        };
        // Mishaps come in bursts, since recovery is what they are most likely to break.
        let mut at = START;
        let mishap = |dice: &mut Dice, at: &mut Micros| {
            *at = if dice.chance(0.5) {
                *at + dice.within(300)
            } else {
                START + dice.roll(0..length)
            };
            (*at, dice.pick(&kinds))
        };
        let mut mishaps: Vec<_> =
            (0..dice.roll(0..12)).map(|_| mishap(&mut dice, &mut at)).collect();
        for _ in 0..errands {
            use Errand::*;
            let errand = dice.pick(&[Rescale, Rescale, Rescale, Shadow, Promote, Promote, Promote]);
            mishaps.push((START + dice.roll(0..length / 2), Mishap::Errand(errand)));
        }
        let specs = Specs::new(overlay, &mut dice);
        let idles = specs.plan.computations["read"].tuning.idle_timeout.as_secs() == 0;
        let held_open = idles && dice.chance(0.5);
        let topic = Topic::new(&mut dice, length, pipeline == Pipeline::TwoStages, held_open);
        Self {
            pipeline,
            specs,
            topic: Topic { held_for_errands: dice.chance(0.5), ..topic },
            workers: dice.roll(2..=3),
            budget: dice.pick(&[64, 500, 1 << 20]),
            min_log: dice.pick(&[0, 20 << 10, 4 << 20]),
            for_state: dice.pick(&[usize::MAX, usize::MAX, 0, 1500, 3000]),
            odds,
            calm_at: mishaps.iter().map(|(at, _)| *at).fold(START + length, Micros::max),
            mishaps,
            sabotage,
            dice,
        }
    }
}

/// The pipeline as the user last wrote it.
#[derive(Clone)]
pub struct Specs {
    overlay: &'static str,
    tuning: serde_json::Value,
    pub document: Document,
    pub plan: Plan,
}

impl Specs {
    fn load(overlay: &'static str, tuning: serde_json::Value) -> Self {
        let file = |text: &str| SpecFile { name: "spec.yaml".into(), bytes: text.into() };
        let dynamic = json!({"dynamic_spec": tuning}).to_string();
        let files = [include_str!("pipelines/base.yaml"), overlay, &dynamic].map(file);
        let planned = spec::load(&files, &|_| None).and_then(|it| Ok((it.plan()?.0, it.document)));
        let (plan, document) = planned.unwrap_or_else(|error| panic!("{error}"));
        Self { overlay, tuning, document, plan }
    }

    fn new(overlay: &'static str, dice: &mut Dice) -> Self {
        let untuned = Self::load(overlay, json!({})).plan;
        let mut tuning = json!({"computations": {}, "sinks": {}});
        for (name, computation) in untuned.computations.iter().filter(|(_, c)| c.is_origin()) {
            let own = &mut tuning["computations"][name];
            own["max_batch_rows"] = dice.roll(1..=MAX_BATCH_ROWS).into();
            own["max_batch_interval"] = dice.pick(&["10ms", "250ms"]).into();
            own["standbys"] = dice.pick(&[0, 0, 1, 2]).into();
            match &computation.logic {
                Logic::Aggregate(aggregate) if aggregate.group_by.is_empty() => {}
                Logic::Aggregate(_) => own["partitions"] = dice.pick(&[1, 2, 2, 3]).into(),
                _ => {
                    own["desired_concurrency"] = dice.roll(1..=2).into();
                    own["idle_timeout"] = dice.pick(&["50ms", "50ms", "10s"]).into();
                }
            }
        }
        for name in untuned.sinks.keys() {
            tuning["sinks"][name] = json!({
                "max_batch_rows": dice.pick(&[1, 4, 1000]),
                "max_batch_interval": dice.pick(&["1ms", "1ms", "300ms"]),
            });
        }
        Self::load(overlay, tuning)
    }

    /// Gives a keyed transform a number of partitions, and returns both.
    pub fn repartition(&mut self, dice: &mut Dice) -> Option<(String, usize)> {
        let names = self.plan.computations.keys();
        let keyed: Vec<_> = names
            .filter(|name| !self.tuning["computations"][name]["partitions"].is_null())
            .collect();
        let name = (!keyed.is_empty()).then(|| dice.pick(&keyed))?.clone();
        let before = &self.tuning["computations"][&name]["partitions"];
        let count = dice.pick(&Vec::from_iter([1, 1, 2, 3, 4].into_iter().filter(|n| before != n)));
        self.tuning["computations"][&name]["partitions"] = count.into();
        *self = Self::load(self.overlay, self.tuning.clone());
        Some((name, count))
    }
}
