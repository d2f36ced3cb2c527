//! What a running job is connected to, and how its effects get there.

use tailrace_connectors::source::{Resume, Source, SourceContext, SourcePartition};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{self, Computation, Logic};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::calls::Calls;
use super::discovery::{self, Findings};
use super::reader::ReaderThread;
use super::{Shell, writer};
use crate::distributor::{Mailbox, MessageDistributor};
use crate::job::{self, Assignment, Event, Job};
use crate::log::{Commit, EpochLog};
use crate::messages::internal;
use crate::step::{SinkCommand, Step};

/// Answers from writers and commits. Each waits for room, so the size only affects batching.
const EVENTS: usize = 256;
/// How many groups of envelopes one turn takes.
const ENVELOPES_A_TURN: usize = 256;

/// Dropping it ends its threads and tasks.
pub struct Links {
    pub mailbox: Mailbox,
    pub events: mpsc::Receiver<Result<Event, Fault>>,
    answers: mpsc::Sender<Result<Event, Fault>>,
    pub reader: Option<ReaderThread>,
    pub findings: Option<watch::Receiver<Findings>>,
    writers: Vec<mpsc::Sender<SinkCommand>>,
    logs: Vec<EpochLog>,
    commits: JoinSet<()>,
    pub calls: Calls,
}

impl Shell {
    pub(super) fn connect(
        &self,
        job: &Job,
        logs: Vec<EpochLog>,
        calls: Calls,
    ) -> Result<Links, Fault> {
        let Assignment { plan, computation, partitions, .. } = &self.assignment;
        let (answers, events) = mpsc::channel(EVENTS);
        let writer = |slot| {
            let resources = self.services.resources.clone();
            let (name, effort) = (plan.name.clone(), self.effort.clone());
            writer::spawn(slot, name, self.connector_queue, resources, effort, answers.clone())
        };
        let writers = (0..job.sink_count()).map(writer).collect();

        let (mut reader, mut findings) = (None, None);
        if let Logic::Reader { source, .. } = &computation.logic {
            let resume = |(index, (partition, _)): (usize, &(tailrace_proto::Partition, u64))| {
                let stored = partition.source()?;
                let partition = SourcePartition {
                    name: stored.name.clone(),
                    start: stored.start,
                    detail: stored.detail.to_vec(),
                };
                job.resume(index)
                    .map(|(position, cursor)| (index, Resume { partition, position, cursor }))
            };
            let resumes = partitions.iter().enumerate().filter_map(resume).collect();
            let (effort, aside) =
                (self.effort.clone(), (!source.is_finite()).then(|| answers.clone()));
            reader = Some(ReaderThread::spawn(self.source(source)?, resumes, effort, aside));
            if !self.assignment.shadow {
                let start = |index| Some((index, job.resume(index)?.0));
                reader
                    .iter()
                    .for_each(|r| r.release((0..partitions.len()).filter_map(start).collect()));
            }
            if self.discovers {
                let finder = self.source(&discovery::starting_at(
                    source,
                    computation,
                    &self.assignment.maps,
                ))?;
                findings = Some(discovery::spawn(
                    finder,
                    computation.name.clone(),
                    source.is_finite(),
                    self.orders.clone(),
                ));
            }
        }
        let ids = logs.iter().map(|log| log.partition);
        let mailbox = self.services.distributor.register(ids, job::channel_schemas(computation));
        Ok(Links {
            mailbox,
            events,
            answers,
            reader,
            findings,
            writers,
            logs,
            commits: JoinSet::new(),
            calls,
        })
    }

    pub(super) fn source(&self, source: &plan::Source) -> Result<Box<dyn Source>, Fault> {
        let Computation { input_schema, on_error, tuning, replay, .. } =
            &self.assignment.computation;
        let context = SourceContext {
            schema: input_schema.clone(),
            keep_raw: on_error.is_some(),
            max_batch_rows: tuning.max_batch_rows,
            max_batch_size: tuning.max_batch_size,
            max_message_size: tuning.max_message_size,
            buffer_size: self.connector_queue,
            resources: self.services.resources.clone(),
        };
        match replay {
            true => tailrace_connectors::replay(source, context),
            false => tailrace_connectors::source(source, context),
        }
    }
}

impl Links {
    /// Takes whatever else has already arrived, so that one turn serves it all.
    pub fn gather(&mut self, events: &mut Vec<Event>) -> Result<(), Fault> {
        while let Ok(event) = self.events.try_recv() {
            events.push(event?);
        }
        let groups = std::iter::from_fn(|| self.mailbox.try_recv().ok()).take(ENVELOPES_A_TURN);
        events.extend(groups.flatten().map(Event::Envelope));
        while self.commits.try_join_next().is_some() {}
        Ok(())
    }

    pub fn carry_out(
        &mut self,
        step: Step,
        distributor: &MessageDistributor,
        pipeline: u64,
    ) -> Result<(), Fault> {
        distributor.send(pipeline, step.envelopes);
        for commit in step.commits {
            self.commits.spawn(write(
                self.logs[commit.partition].clone(),
                commit,
                self.answers.clone(),
            ));
        }
        if let Some(read) = step.table_read {
            let (log, answers) = (self.logs[0].clone(), self.answers.clone());
            self.commits.spawn(async move {
                let _ended = answers.send(read.run(&log).await.map(Event::Found)).await;
            });
        }
        step.calls.into_iter().for_each(|call| self.calls.make(call, self.answers.clone()));
        for (slot, command) in step.sink_commands {
            self.writers[slot]
                .try_send(command)
                .map_err(|_| internal("a sink's thread is not listening"))?;
        }
        if let Some(reader) = self.reader.as_ref().filter(|_| !step.releases.is_empty()) {
            reader.release(step.releases);
        }
        if let Some(reader) = self.reader.as_ref().filter(|_| !step.pauses.is_empty()) {
            reader.pause(step.pauses);
        }
        Ok(())
    }
}

/// Appends an epoch, and then writes its copy while later epochs go on.
async fn write(log: EpochLog, commit: Commit, answers: mpsc::Sender<Result<Event, Fault>>) {
    let Commit { partition, number, epoch, copy, table } = commit;
    let appended = log.append(number, epoch).await;
    let copy = copy.filter(|_| appended.is_ok());
    let heard = answers.send(appended.map(|()| Event::Committed(partition))).await;
    if let (Ok(()), Some(copy)) = (heard, copy) {
        let compacted = log.compact(number, copy, table).await;
        let _ended = answers.send(compacted.map(|()| Event::Compacted(partition))).await;
    }
}
