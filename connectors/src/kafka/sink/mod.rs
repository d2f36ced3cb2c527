//! Writes rows, and the progress that they make, in one Kafka transaction. `plain` is the writer
//! for the other deliveries.
//!
//! An origin's progress is its marker: the offset of a consumer group of its own, on the first
//! partition of the sink's topic. Opening a writer takes these steps, in this order:
//!
//! 1. Note the transactional id under the lease, so that any successor will fence it.
//! 2. Take the id, then check the lease again. Taking it undoes a successor's fencing of it, and
//!    this check is what stops a writer that was frozen between the two.
//! 3. Fence the origins' earlier ids, which also settles their transactions.
//! 4. Read the markers, which nobody else can now change.
//! 5. Write those that are missing, and note where they all are.

mod fencer;
mod note;
mod plain;
mod records;
mod refusal;
mod session;

use std::collections::{BTreeSet, HashSet};

use tailrace_model::fault::Fault;
use tailrace_model::plan::{Delivery, KafkaSink};
use tailrace_model::time;

use self::fencer::Fencer;
use self::note::Note;
use self::plain::PlainWriter;
use self::records::RecordEncoder;
use self::refusal::{Facts, Verdict};
use self::session::{Interrupted, Session};
use super::cluster::Cluster;
use super::settings::Settings;
use crate::sink::{Ledger, Outcome, Part, SinkContext, SinkOrigin, Writer, locate};
use crate::{Policy, stored};

/// Each needs a producer, with its threads.
const FENCERS_AT_ONCE: usize = 8;

pub fn writer(plan: &KafkaSink, context: SinkContext) -> Result<Box<dyn Writer>, Fault> {
    match context.delivery {
        Delivery::ExactlyOnce => transactional(plan, context),
        Delivery::AtLeastOnce | Delivery::AtMostOnce => {
            Ok(Box::new(PlainWriter::new(plan, context)?))
        }
    }
}

fn transactional(plan: &KafkaSink, context: SinkContext) -> Result<Box<dyn Writer>, Fault> {
    Ok(Box::new(TopicWriter {
        encoder: RecordEncoder::new(plan, &context)?,
        plan: plan.clone(),
        context,
        transactional_id: String::new(),
        origins: Vec::new(),
        batch_size: None,
        session: None,
    }))
}

/// Checks that the topic exists and can be reached.
pub fn check_target(plan: &KafkaSink) -> Result<(), Fault> {
    Cluster::new(Settings::new(&plan.resource, &Policy::Everything)?)?.topic(&plan.topic).map(drop)
}

struct Origin {
    group: String,
    note: Note,
    progress: u64,
    /// Whether its marker was written since the last `keep_alive`.
    fresh: bool,
}

struct TopicWriter {
    plan: KafkaSink,
    context: SinkContext,
    encoder: RecordEncoder,
    transactional_id: String,
    origins: Vec<Origin>,
    /// Set once the broker has refused a produce batch of several records as too large.
    batch_size: Option<usize>,
    /// Absent before `open` and after a fault: a commit that is late must not meet a later
    /// transaction of the same producer.
    session: Option<Session>,
}

impl Writer for TopicWriter {
    fn open(&mut self, origins: &[SinkOrigin], ledger: &mut dyn Ledger) -> Result<Vec<u64>, Fault> {
        self.session = None;
        let Some(first) = origins.first() else { return Ok(Vec::new()) };
        let prefix = format!("tailrace.{}.{}", self.context.pipeline, self.context.sink);
        // One generation of one origin's lease belongs to one job.
        self.transactional_id = format!("{prefix}.{}.{}", first.id, first.lease);
        let mut session = self.connect(self.batch_size)?;
        let cluster_id = session.cluster_id()?;

        self.origins.clear();
        for origin in origins {
            let mut note = Note::inherit(origin, &cluster_id, &self.plan)?;
            note.transactional_ids.insert(self.transactional_id.clone());
            let group = format!("{prefix}.{}", origin.id);
            self.origins.push(Origin { group, note, progress: 0, fresh: false });
        }
        let earlier = self.earlier_ids();
        let mut fencers = earlier.chunks(FENCERS_AT_ONCE).map(|ids| self.fencers(ids));
        let first = fencers.next();
        let markers = session.markers(&self.origins[0].group)?;
        self.note(ledger)?;
        session.take_id()?;
        self.note(ledger)?;
        for fencers in first.into_iter().chain(fencers) {
            let fencers = fencers?;
            fencers.iter().for_each(Fencer::begin);
            fencers.into_iter().try_for_each(Fencer::wait)?;
        }

        let mut missing = Vec::new();
        for (index, (origin, stored)) in self.origins.iter_mut().zip(origins).enumerate() {
            let topic = origin.note.marker_topic.as_deref().unwrap_or(&self.plan.topic);
            let marker = markers.read(&origin.group, topic)?;
            origin.progress = origin.note.progress(stored, marker, &origin.group, &self.plan)?;
            if marker != Some(origin.progress) || topic != self.plan.topic {
                missing.push(index);
            }
        }
        // Closing a client waits for its threads.
        drop(std::thread::Builder::new().spawn(move || drop(markers)));
        self.write_markers(&mut session, &missing)?;
        for origin in &mut self.origins {
            origin.note.transactional_ids = BTreeSet::from([self.transactional_id.clone()]);
            origin.note.marker_topic = Some(self.plan.topic.clone());
        }
        self.note(ledger)?;
        self.session = Some(session);
        Ok(self.origins.iter().map(|origin| origin.progress).collect())
    }

    fn commit(&mut self, parts: &[Part], ledger: &mut dyn Ledger) -> Result<Outcome, Fault> {
        if parts.is_empty() {
            return Ok(Outcome::Committed);
        }
        self.write(parts, ledger).or_else(|fault| {
            // Kafka also says "fenced" of a transaction that timed out. Only the lease can tell.
            if fault.code == session::FENCED {
                self.note(ledger)?;
            }
            Err(fault)
        })
    }

    fn keep_alive(&mut self) -> Result<(), Fault> {
        let quiet: Vec<_> = (0..self.origins.len()).filter(|&i| !self.origins[i].fresh).collect();
        if !quiet.is_empty() {
            let mut session = self.take_session()?;
            self.write_markers(&mut session, &quiet)?;
            self.session = Some(session);
        }
        self.origins.iter_mut().for_each(|origin| origin.fresh = false);
        Ok(())
    }
}

impl TopicWriter {
    fn connect(&self, batch_size: Option<usize>) -> Result<Session, Fault> {
        Session::connect(&self.plan, &self.context, Some(&self.transactional_id), batch_size)
    }

    fn take_session(&mut self) -> Result<Session, Fault> {
        self.session.take().ok_or_else(|| Fault::retry("kafka_error", "the sink is not open"))
    }

    /// Succeeds only while every origin's lease is held.
    fn note(&self, ledger: &mut dyn Ledger) -> Result<(), Fault> {
        let notes = self.origins.iter().enumerate();
        let notes = notes.map(|(index, origin)| Ok((index, stored::encode(&origin.note)?)));
        ledger.note(notes.collect::<Result<_, Fault>>()?)
    }

    fn earlier_ids(&self) -> Vec<String> {
        let ids = self.origins.iter().flat_map(|origin| &origin.note.transactional_ids);
        let ids: BTreeSet<_> = ids.filter(|id| **id != self.transactional_id).collect();
        ids.into_iter().cloned().collect()
    }

    fn fencers(&self, ids: &[String]) -> Result<Vec<Fencer>, Fault> {
        ids.iter().map(|id| Fencer::prepare(&self.plan, &self.context, id)).collect()
    }

    fn write_markers(&self, session: &mut Session, origins: &[usize]) -> Result<(), Fault> {
        if origins.is_empty() {
            return Ok(());
        }
        session
            .begin(origins.iter().map(|&i| (&*self.origins[i].group, self.origins[i].progress)))?;
        session.commit()
    }

    fn write(&mut self, parts: &[Part], ledger: &mut dyn Ledger) -> Result<Outcome, Fault> {
        let mut session = self.take_session()?;
        let mut verdict = Verdict::default();
        let mut facts = Vec::new();
        let mut probe = HashSet::new();
        loop {
            match self.send(&mut session, parts, &probe, &mut verdict) {
                Ok(()) if probe.is_empty() && verdict.is_empty() => break,
                Ok(()) => verdict.clear(probe),
                Err(Interrupted::Fault(fault)) => return Err(fault),
                Err(Interrupted::Undelivered(batches)) => {
                    let smaller =
                        verdict.weigh(batches).map_err(|failure| session.fault(failure))?;
                    self.batch_size = smaller.into_iter().chain(self.batch_size).min();
                    if facts.is_empty() {
                        facts = self.facts(parts)?;
                    }
                }
            }
            probe = verdict
                .next_probe(&facts, self.plan.compression != "none", time::now())
                .map_err(|failure| session.fault(failure))?;
            // A refused batch leaves a gap in the producer's sequence numbers.
            if session.is_in_transaction() || !facts.is_empty() {
                drop(session);
                session = self.connect(if probe.is_empty() { self.batch_size } else { Some(1) })?;
                session.take_id()?;
                self.note(ledger)?;
            }
            if probe.is_empty() && !verdict.is_empty() {
                self.session = Some(session);
                return Ok(Outcome::Refused(locate(parts, verdict.into_refused())));
            }
        }
        session.commit()?;
        for part in parts {
            let origin = &mut self.origins[part.origin];
            (origin.progress, origin.fresh) = (part.frontier, true);
        }
        self.session = Some(session);
        Ok(Outcome::Committed)
    }

    /// Delivers the rows, or only those of a probe, in a transaction that it leaves open.
    /// Once one is refused here, the rest are checked and not sent.
    fn send(
        &mut self,
        session: &mut Session,
        parts: &[Part],
        probe: &HashSet<usize>,
        verdict: &mut Verdict,
    ) -> Result<(), Interrupted> {
        let mut first = 0;
        let mut sending = true;
        for batch in parts.iter().flat_map(|part| &part.rows) {
            let records = self.encoder.encode(batch)?;
            let rows = (0..batch.num_rows()).map(|row| (row, first + row));
            let rows = rows.filter(|(_, id)| probe.is_empty() || probe.contains(id));
            for (row, id) in rows.clone() {
                if let Err(error) = records.check(row) {
                    verdict.refuse(id, &error);
                    sending = false;
                }
            }
            if sending {
                if !session.is_in_transaction() {
                    let group = |part: &Part| &*self.origins[part.origin].group;
                    session.begin(parts.iter().map(|part| (group(part), part.frontier)))?;
                }
                rows.into_iter().try_for_each(|(row, id)| session.send(|| records.get(row, id)))?;
            }
            first += batch.num_rows();
        }
        if sending { session.flush() } else { Ok(()) }
    }

    fn facts(&mut self, parts: &[Part]) -> Result<Vec<Facts>, Fault> {
        let mut facts = Vec::new();
        for batch in parts.iter().flat_map(|part| &part.rows) {
            let records = self.encoder.encode(batch)?;
            facts.extend((0..batch.num_rows()).map(|row| records.facts(row)));
        }
        Ok(facts)
    }
}
