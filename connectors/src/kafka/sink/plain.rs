//! Writes rows with an idempotent producer, and with no transactions or markers.
//!
//! At least once, a commit returns when the broker has every row, and a restart goes on from what
//! the job has stored. At most once, progress is noted under the lease before any row is sent, and
//! a row that may have arrived is never sent again.

use rdkafka::types::RDKafkaErrorCode as Code;
use serde::{Deserialize, Serialize};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Delivery, KafkaSink};

use super::records::RecordEncoder;
use super::refusal::Verdict;
use super::session::{Interrupted, Session};
use super::{locate, transactional};
use crate::kafka::native::Undelivered;
use crate::sink::{Ledger, Outcome, Part, SinkContext, SinkOrigin, Writer};
use crate::stored;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Note {
    /// No row below this is sent again.
    sent: u64,
}

struct Origin {
    sent: u64,
    /// How many of the next rows offered are in the topic already. What was written beside a
    /// refused row cannot be taken back, and the job offers it again.
    written: usize,
}

pub struct PlainWriter {
    plan: KafkaSink,
    context: SinkContext,
    encoder: RecordEncoder,
    origins: Vec<Origin>,
    /// Set once the broker has refused a produce batch of several records as too large.
    batch_size: Option<usize>,
    session: Option<Session>,
}

impl Writer for PlainWriter {
    fn open(&mut self, origins: &[SinkOrigin], ledger: &mut dyn Ledger) -> Result<Vec<u64>, Fault> {
        self.session = None;
        let session = self.connect(self.batch_size)?;
        self.origins.clear();
        let mut notes = Vec::new();
        for (index, origin) in origins.iter().enumerate() {
            let noted = match stored::decode(&origin.note, &origin.id) {
                Ok(Note { sent }) => sent,
                Err(_) if origin.note.is_empty() || origin.drained => 0,
                // It was written in transactions, and only its marker knows how far.
                Err(_) => {
                    let mut earlier = transactional(&self.plan, self.context.clone())?;
                    earlier.open(std::slice::from_ref(origin), &mut OneOrigin { index, ledger })?[0]
                }
            };
            let sent = noted.max(origin.committed);
            self.origins.push(Origin { sent, written: 0 });
            notes.push((index, stored::encode(&Note { sent })?));
        }
        ledger.note(notes)?;
        self.session = Some(session);
        Ok(self.origins.iter().map(|origin| origin.sent).collect())
    }

    fn commit(&mut self, parts: &[Part], ledger: &mut dyn Ledger) -> Result<Outcome, Fault> {
        // Rows are numbered through all the parts.
        let mut wanted = Vec::new();
        for part in parts {
            wanted.extend((0..rows(part)).map(|row| row >= self.origins[part.origin].written));
        }
        let mut verdict = self.check(parts)?;
        if !verdict.is_empty() {
            return Ok(Outcome::Refused(locate(parts, verdict.into_refused())));
        }
        let session = self.session.take();
        let session = session.ok_or_else(|| Fault::retry("kafka_error", "the sink is not open"))?;
        if self.is_at_most_once() {
            self.note(parts, ledger)?;
        }
        let delivered = self.deliver(session, parts, wanted, &mut verdict);
        self.session = Some(delivered.map_err(|fault| self.with_loss(parts, fault))?);

        if verdict.is_empty() {
            for part in parts {
                let written = &mut self.origins[part.origin].written;
                *written = written.saturating_sub(rows(part));
            }
            return Ok(Outcome::Committed);
        }
        for part in parts {
            let written = &mut self.origins[part.origin].written;
            *written = rows(part).max(*written);
        }
        let refusals = locate(parts, verdict.into_refused());
        refusals.iter().for_each(|refusal| self.origins[parts[refusal.part].origin].written -= 1);
        Ok(Outcome::Refused(refusals))
    }
}

impl PlainWriter {
    pub fn new(plan: &KafkaSink, context: SinkContext) -> Result<Self, Fault> {
        Ok(Self {
            encoder: RecordEncoder::new(plan, &context)?,
            plan: plan.clone(),
            context,
            origins: Vec::new(),
            batch_size: None,
            session: None,
        })
    }

    fn is_at_most_once(&self) -> bool {
        self.context.delivery == Delivery::AtMostOnce
    }

    fn connect(&self, batch_size: Option<usize>) -> Result<Session, Fault> {
        Session::connect(&self.plan, &self.context, None, batch_size)
    }

    fn note(&mut self, parts: &[Part], ledger: &mut dyn Ledger) -> Result<(), Fault> {
        let note = |part: &Part| {
            let sent = &mut self.origins[part.origin].sent;
            *sent = part.frontier.max(*sent);
            Ok((part.origin, stored::encode(&Note { sent: *sent })?))
        };
        ledger.note(parts.iter().map(note).collect::<Result<_, Fault>>()?)
    }

    fn with_loss(&self, parts: &[Part], mut fault: Fault) -> Fault {
        if self.is_at_most_once() {
            let rows: usize = parts.iter().map(rows).sum();
            let SinkContext { pipeline, sink, .. } = &self.context;
            tracing::warn!("sink `{sink}` of {pipeline} may have lost up to {rows} rows");
            fault.message += &format!(". Up to {rows} rows are lost, as `at_most_once` allows");
        }
        fault
    }

    /// Finds the rows that can never be written, before any is sent.
    fn check(&mut self, parts: &[Part]) -> Result<Verdict, Fault> {
        let (mut verdict, mut first) = (Verdict::default(), 0);
        for batch in parts.iter().flat_map(|part| &part.rows) {
            let records = self.encoder.encode(batch)?;
            for row in 0..batch.num_rows() {
                if let Err(error) = records.check(row) {
                    verdict.refuse(first + row, &error);
                }
            }
            first += batch.num_rows();
        }
        Ok(verdict)
    }

    /// Returns when each wanted row is in the topic or in `verdict`.
    fn deliver(
        &mut self,
        mut session: Session,
        parts: &[Part],
        mut wanted: Vec<bool>,
        verdict: &mut Verdict,
    ) -> Result<Session, Fault> {
        let mut singly = false;
        loop {
            let (batches, unsent) = self.send(&mut session, parts, &wanted)?;
            if batches.is_empty() {
                return if singly { self.connect(self.batch_size) } else { Ok(session) };
            }
            let records = || batches.iter().flatten();
            if self.is_at_most_once()
                && let Some(record) = records().find(|record| record.in_doubt)
            {
                return Err(session.fault(record.failure.clone()));
            }
            if self.plan.message_timestamp.is_none()
                && records().any(|record| record.failure.code == Code::InvalidTimestamp)
            {
                return Err(session.fault(super::refusal::wrong_clock()));
            }
            let is_invalid = |code| matches!(code, Code::InvalidRecord | Code::InvalidTimestamp);
            let invalid = records().filter(|record| is_invalid(record.failure.code));
            let invalid: Vec<usize> = invalid.map(|record| record.id).collect();
            let mut failed: Vec<usize> = records().map(|record| record.id).collect();
            let smaller = verdict.weigh(batches).map_err(|failure| session.fault(failure))?;
            failed.retain(|&row| !verdict.has_refused(row));
            failed.sort_unstable();

            // The broker need not say which row of a batch is invalid, unless it is alone.
            singly |= invalid.iter().any(|&row| !verdict.has_refused(row));
            self.batch_size = smaller.into_iter().chain(self.batch_size).min();
            // A refused batch leaves a gap in the sequence numbers, which can kill the producer.
            session = self.connect(if singly { Some(1) } else { self.batch_size })?;

            // Rows that only shared a batch with a refused one go again. Where repeats are
            // allowed, so do all that follow, so that each key's last row stays its last.
            let first = failed.first().map_or(unsent, |&row| row.min(unsent));
            for (row, wanted) in wanted.iter_mut().enumerate() {
                *wanted &= match self.is_at_most_once() {
                    true => row >= unsent || failed.binary_search(&row).is_ok(),
                    false => row >= first && !verdict.has_refused(row),
                };
            }
        }
    }

    /// Stops at the first news of a failure. Returns the produce batches that failed, and the row
    /// from which nothing was sent.
    fn send(
        &mut self,
        session: &mut Session,
        parts: &[Part],
        wanted: &[bool],
    ) -> Result<(Vec<Vec<Undelivered>>, usize), Fault> {
        let stopped = |why, unsent| match why {
            Interrupted::Fault(fault) => Err(fault),
            Interrupted::Undelivered(batches) => Ok((batches, unsent)),
        };
        let mut first = 0;
        for batch in parts.iter().flat_map(|part| &part.rows) {
            let records = self.encoder.encode(batch)?;
            for row in (0..batch.num_rows()).filter(|row| wanted[first + row]) {
                if let Err(why) = session.send(|| records.get(row, first + row)) {
                    return stopped(why, first + row);
                }
            }
            first += batch.num_rows();
        }
        session.flush().map_or_else(|why| stopped(why, first), |()| Ok((Vec::new(), first)))
    }
}

fn rows(part: &Part) -> usize {
    part.rows.iter().map(|batch| batch.num_rows()).sum()
}

/// The ledger of a writer that was opened for one of this writer's origins.
struct OneOrigin<'a> {
    index: usize,
    ledger: &'a mut dyn Ledger,
}

impl Ledger for OneOrigin<'_> {
    fn note(&mut self, notes: Vec<(usize, Vec<u8>)>) -> Result<(), Fault> {
        self.ledger.note(notes.into_iter().map(|(_, note)| (self.index, note)).collect())
    }
}
