//! One partition: what is stored of it, and what a reader may say of it.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tailrace_model::fault::Fault;
use tailrace_model::time::Micros;

use super::survey::Ends;
use crate::source::{Resume, SourceEvent};
use crate::stored;

/// Waiting this long behind one open transaction is worth a warning.
const LONG_TRANSACTION: Duration = Duration::from_secs(5);

/// Stored in `SourcePartition::detail`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Detail {
    pub topic: String,
    pub topic_id: Option<String>,
    pub partition: i32,
    /// Of a finite source.
    pub end: Option<u64>,
}

/// The last record that was read, which is the stored cursor. A reader starts by fetching it again:
/// if another leader wrote what is there now, the log has been cut back and has grown again.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Landmark {
    pub offset: u64,
    pub leader_epoch: i32,
}

pub fn name(topic: &str, number: i32) -> String {
    format!("{topic}/{number}")
}

pub fn past_end(name: &str, offset: u64, end: u64) -> Fault {
    let message = format!(
        "{name}: offset {offset} is past the partition's end, which is {end}; correct `start`, or, \
         if the broker has lost records, run with --fresh"
    );
    Fault::needs_person("offset_past_end", message)
}

pub fn lost(name: &str, range: Range<u64>) -> Fault {
    let message = format!(
        "{name}: offsets {} to {} were deleted before they were read; to go on without them, set \
         `on_lost_offsets: earliest` on the source",
        range.start,
        range.end - 1
    );
    Fault::needs_person("offsets_lost", message)
}

pub struct Partition {
    /// In the reader's list, by which events name it.
    pub index: usize,
    pub name: String,
    pub detail: Detail,
    /// Everything below it has been returned.
    pub frontier: u64,
    pub landmark: Option<Landmark>,
    pub finished: bool,
    pub paused: bool,
    ends: Ends,
    /// When the broker gave `ends`, until `CaughtUp` has been sent for them.
    unreported: Option<Micros>,
    /// Since when an open transaction has held the frontier, and whether that has been said.
    held: Option<(Instant, bool)>,
}

impl Partition {
    pub fn resume(index: usize, resume: &Resume, topic: &str) -> Result<Self, Fault> {
        let name = resume.partition.name.clone();
        let detail: Detail = stored::decode(&resume.partition.detail, &name)?;
        if detail.topic != topic {
            let message = format!(
                "the stored progress is of {name}, not of topic `{topic}`; restore `topic`, or run \
                 with --fresh"
            );
            return Err(Fault::needs_person("source_changed", message));
        }
        let (frontier, ends) = (resume.position, Ends::default());
        let cursor = Some(&resume.cursor).filter(|cursor| !cursor.is_empty());
        let landmark =
            cursor.map(|cursor| stored::decode::<Landmark>(cursor, &name)).transpose()?;
        Ok(Self {
            index,
            name,
            detail,
            frontier,
            landmark: landmark.filter(|landmark| landmark.offset < frontier),
            finished: false,
            paused: false,
            ends,
            unreported: None,
            held: None,
        })
    }

    pub fn cursor(&self) -> Result<Vec<u8>, Fault> {
        self.landmark.as_ref().map_or(Ok(Vec::new()), stored::encode)
    }

    /// Gives a warning if the loss is `accepted`.
    pub fn note_truncation(&mut self, accepted: bool) -> Result<SourceEvent, Fault> {
        let Self { name, frontier, .. } = self;
        let news = format!(
            "{name}: the broker has lost records that were already read, and others may now have \
             offsets below {frontier}"
        );
        if !accepted {
            let remedy = "choose where to go on with `offsets set`, or set `on_lost_offsets: \
                          earliest` on the source to go on from there";
            return Err(Fault::needs_person("log_truncated", format!("{news}; {remedy}")));
        }
        self.landmark = None;
        Ok(SourceEvent::Warning(news))
    }

    /// The first offset that is not to be read.
    pub fn limit(&self) -> u64 {
        self.detail.end.unwrap_or(u64::MAX)
    }

    pub fn is_at_limit(&self) -> bool {
        self.frontier >= self.limit()
    }

    /// Whether the broker was last known to have records ready. One offset may be a marker.
    pub fn has_backlog(&self, frontier: u64) -> bool {
        self.ends.stable.min(self.limit()) > frontier + 1
    }

    pub fn lag(&self) -> u64 {
        self.detail.end.unwrap_or(self.ends.end).saturating_sub(self.frontier)
    }

    /// Given what the broker holds, the offsets that were deleted before they were read.
    pub fn lost_range(&self, held: Range<u64>) -> Result<Option<Range<u64>>, Fault> {
        if self.is_at_limit() {
            return Ok(None);
        }
        let needed = self.detail.end.unwrap_or(self.frontier);
        if needed > held.end {
            return Err(past_end(&self.name, needed, held.end));
        }
        Ok((self.frontier < held.start).then(|| self.frontier..held.start.min(self.limit())))
    }

    pub fn observe(&mut self, ends: Ends, as_of: Micros) {
        if ends.stable != self.ends.stable {
            self.held = None;
        }
        self.ends = ends;
        self.unreported = Some(as_of);
    }

    /// Adds the news that follows from the frontier and the last survey.
    pub fn report(&mut self, now: Instant, events: &mut Vec<SourceEvent>) {
        let partition = self.index;
        if self.finished {
            return;
        }
        if self.is_at_limit() {
            self.finished = true;
            events.push(SourceEvent::Lag { partition, positions: 0 });
            events.push(SourceEvent::Finished { partition });
        } else if self.frontier >= self.ends.end {
            events.extend(
                self.unreported.take().map(|as_of| SourceEvent::CaughtUp { partition, as_of }),
            );
        } else if self.frontier >= self.ends.stable {
            let (since, said) = self.held.get_or_insert((now, false));
            if !*said && now - *since >= LONG_TRANSACTION {
                *said = true;
                events.push(SourceEvent::Warning(format!(
                    "{}: waiting for a producer to commit or abort the transaction that it opened \
                     at offset {}",
                    self.name, self.ends.stable
                )));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::SourcePartition;

    fn resume(detail: &str, position: u64) -> Result<Partition, Fault> {
        let partition = SourcePartition { name: "t/3".into(), start: 0, detail: detail.into() };
        Partition::resume(0, &Resume { partition, position, cursor: vec![] }, "t")
    }

    const FINITE: &str =
        concat!("\x01", r#"{"topic":"t","topic_id":"abc","partition":3,"end":20}"#);

    #[test]
    fn the_stored_form_is_pinned() {
        let detail = resume(FINITE, 0).unwrap().detail;
        assert_eq!(stored::encode(&detail).unwrap(), FINITE.as_bytes());
        assert_eq!(
            resume(&FINITE.replace("\"t\"", "\"u\""), 0).err().unwrap().code,
            "source_changed"
        );
    }

    #[test]
    fn the_cursor_is_pinned() {
        let landmark = Some(Landmark { offset: 7, leader_epoch: 2 });
        let cursor = Partition { landmark, ..resume(FINITE, 8).unwrap() }.cursor().unwrap();
        assert_eq!(cursor, concat!("\x01", r#"{"offset":7,"leader_epoch":2}"#).as_bytes());
    }

    #[test]
    fn a_finite_partition_loses_only_what_is_before_its_end() {
        assert_eq!(resume(FINITE, 5).unwrap().lost_range(30..40), Ok(Some(5..20)));
        assert_eq!(resume(FINITE, 20).unwrap().lost_range(30..40), Ok(None));
        assert_eq!(
            resume(FINITE, 5).unwrap().lost_range(0..10).unwrap_err().code,
            "offset_past_end"
        );
    }

    #[test]
    fn a_long_open_transaction_is_reported_once() {
        let mut partition = resume(FINITE, 5).unwrap();
        let (start, mut events) = (Instant::now(), Vec::new());
        for (seconds, expected) in [(0, 0), (4, 0), (6, 1), (60, 1)] {
            partition.observe(Ends { stable: 5, end: 20 }, 0);
            partition.report(start + Duration::from_secs(seconds), &mut events);
            assert_eq!(events.len(), expected);
        }
        assert!(matches!(&events[0], SourceEvent::Warning(text) if text.contains("offset 5")));
    }
}
