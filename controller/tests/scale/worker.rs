//! A worker whose jobs do at once whatever they are told, and whose figures never stop moving.

use std::time::Instant;

use tailrace_proto::{
    Counts, Diagnosis, Discovery, Following, HeartbeatRequest, Job, JobState, JobStatus, Load,
    MemoryUse, Protocol, Reporter, RowCount, SourcePartition, Waits,
};

/// Of each pipeline's source.
pub const SOURCE_PARTITIONS: usize = 4;

/// A worker's part of the layout.
#[derive(Clone, Default)]
pub struct Duties {
    pub jobs: Vec<Job>,
    pub standbys: Vec<u64>,
}

#[derive(Default)]
pub struct Worker {
    pub id: String,
    pub instance: u64,
    pub leaving: bool,
    pub layout_version: u64,
    pub duties: Duties,
    pub reporter: Reporter,
    heartbeats: u64,
}

impl Worker {
    pub fn new(instance: u64) -> Self {
        Self { id: format!("worker-{instance:04}"), instance, ..Self::default() }
    }

    pub fn request(&mut self, now: Instant) -> HeartbeatRequest {
        self.heartbeats += 1;
        let standby = |&id: &u64| JobStatus {
            id,
            following: Some(Following { warm: true, records: self.heartbeats }),
            load: Some(Load { cores: 0.001, busy: 0.0, state_bytes: 1 << 20 }),
            ..JobStatus::default()
        };
        let jobs = self.duties.jobs.iter().map(|job| self.status(job));
        let mut request = HeartbeatRequest {
            worker: self.id.clone(),
            instance: self.instance,
            address: format!("{}.tailrace:7401", self.id),
            zone: format!("zone-{}", self.instance % 3),
            cores: 8,
            memory: Some(MemoryUse { budget: 8 << 30, buffers: 1 << 20, state: 1 << 30 }),
            protocol: Some(Protocol::OWN),
            leaving: self.leaving,
            layout_version: self.layout_version,
            takes_differences: true,
            jobs: jobs.chain(self.duties.standbys.iter().map(standby)).collect(),
            ..HeartbeatRequest::default()
        };
        self.reporter.abridge(&mut request, now);
        request
    }

    fn status(&self, job: &Job) -> JobStatus {
        let rows = self.heartbeats * 1000;
        let count = |name: &str| vec![RowCount { name: name.to_owned(), rows }];
        let waits = Some(Waits { elapsed_micros: rows, source_micros: rows, ..Waits::default() });
        let found = |at| SourcePartition { name: format!("{at}"), ..SourcePartition::default() };
        let partitions = || (0..SOURCE_PARTITIONS).map(found).collect();
        JobStatus {
            id: job.id,
            state: JobState::Running.into(),
            discovery: job.leases.is_empty().then(|| Discovery { partitions: partitions() }),
            yielded: job.yields,
            independent: true,
            counts: Some(Counts { read: rows, written: rows, ..Counts::default() }),
            stream_rows: count("s1"),
            sink_rows: count("out"),
            event_watermark: (1 << 50) + rows as i64,
            system_watermark: (1 << 50) + rows as i64,
            taken: rows,
            load: Some(Load { cores: 0.05, busy: 0.05, state_bytes: 1 << 20 }),
            diagnosis: Some(Diagnosis { waits, recent_waits: waits, ..Diagnosis::default() }),
            ..JobStatus::default()
        }
    }
}
