//! The thread that reads a source for one job.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tailrace_connectors::source::{Reader, Resume, Source, SourceEvent};
use tailrace_model::fault::{Fault, FaultKind};
use tokio::sync::mpsc;

use super::patience::within;
use crate::backoff::Backoff;
use crate::job::Event;
use crate::load::Effort;

const WAIT: Duration = Duration::from_millis(100);
/// While a partition is paused, since only between reads can it be told to go on.
const SHORT_WAIT: Duration = Duration::from_millis(20);
/// Decoding runs ahead of the job by this many reads.
const READ_AHEAD: usize = 2;
/// With no room in the job for this long, it stops fetching and only watches the lag.
const STALL: Duration = Duration::from_secs(1);
const STALLED_INTERVAL: Duration = Duration::from_millis(250);

/// What the job has left for the thread to pick up between reads.
#[derive(Default)]
struct Tray {
    releases: HashMap<usize, u64>,
    pauses: HashMap<usize, bool>,
    /// The source under new settings.
    source: Option<Box<dyn Source>>,
}

fn lock(tray: &Mutex<Tray>) -> MutexGuard<'_, Tray> {
    tray.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Dropping it ends the thread.
pub struct ReaderThread {
    pub events: mpsc::Receiver<Vec<Event>>,
    tray: Arc<Mutex<Tray>>,
}

struct Reading {
    source: Box<dyn Source>,
    /// The unfinished partitions, each with its index in the job.
    partitions: Vec<(usize, Resume)>,
    events: mpsc::Sender<Vec<Event>>,
    /// The job listens here even while it takes no `events`. Absent if the source's end is fixed.
    aside: Option<mpsc::Sender<Result<Event, Fault>>>,
    tray: Arc<Mutex<Tray>>,
    /// By index in `partitions`.
    paused: HashSet<usize>,
    /// How many partitions the present reader has yet to finish.
    unfinished: usize,
    backoff: Backoff,
    failing: bool,
    effort: Effort,
}

impl ReaderThread {
    pub fn spawn(
        source: Box<dyn Source>,
        partitions: Vec<(usize, Resume)>,
        effort: Effort,
        aside: Option<mpsc::Sender<Result<Event, Fault>>>,
    ) -> Self {
        let (sender, events) = mpsc::channel(READ_AHEAD);
        let tray = Arc::<Mutex<Tray>>::default();
        let reading = Reading {
            source,
            partitions,
            events: sender,
            aside,
            tray: Arc::clone(&tray),
            paused: HashSet::new(),
            unfinished: 0,
            backoff: Backoff::default(),
            failing: false,
            effort,
        };
        tokio::task::spawn_blocking(move || reading.run());
        Self { events, tray }
    }

    pub fn release(&self, positions: Vec<(usize, u64)>) {
        lock(&self.tray).releases.extend(positions);
    }

    pub fn pause(&self, partitions: Vec<(usize, bool)>) {
        lock(&self.tray).pauses.extend(partitions);
    }

    /// Goes on with `source`, from where the last batches ended.
    pub fn retune(&self, source: Box<dyn Source>) {
        lock(&self.tray).source = Some(source);
    }
}

impl Reading {
    fn run(mut self) {
        while !self.partitions.is_empty() && !self.events.is_closed() {
            if let Some(source) = lock(&self.tray).source.take() {
                self.source = source;
            }
            let resumes = self.partitions.iter().map(|(_, resume)| resume.clone()).collect();
            let Err(fault) = self.source.open(resumes).and_then(|reader| self.read(reader)) else {
                continue;
            };
            let again = fault.kind == FaultKind::Retry;
            self.failing = true;
            if self.events.blocking_send(vec![Event::SourceFault(Some(fault))]).is_err() || !again {
                return;
            }
            super::sleep_unless(self.backoff.next(), || self.events.is_closed());
        }
    }

    /// Returns when the job has gone or the settings have changed, or with the reader's fault.
    fn read(&mut self, mut reader: Box<dyn Reader>) -> Result<(), Fault> {
        self.unfinished = self.partitions.len();
        self.paused.iter().for_each(|&partition| reader.pause(partition, true));
        while !self.events.is_closed() && lock(&self.tray).source.is_none() {
            self.release(reader.as_mut());
            if self.unfinished == 0 {
                // The reader stays, to pass on the last releases.
                std::thread::sleep(WAIT);
                continue;
            }
            self.pause(reader.as_mut());
            let wait = if self.paused.is_empty() { WAIT } else { SHORT_WAIT };
            let read = self.effort.in_connector(|| reader.read(wait))?;
            let mut events: Vec<Event> =
                read.into_iter().map(|event| Event::Source(self.track(event))).collect();
            if !events.is_empty() && std::mem::take(&mut self.failing) {
                self.backoff = Backoff::default();
                events.insert(0, Event::SourceFault(None));
            }
            if !events.is_empty() {
                self.deliver(events, reader.as_mut())?;
            }
        }
        self.release(reader.as_mut());
        Ok(())
    }

    /// Returns once the job has `events`, or has gone.
    fn deliver(&mut self, mut events: Vec<Event>, reader: &mut dyn Reader) -> Result<(), Fault> {
        if self.aside.is_none() {
            let _gone = self.events.blocking_send(events);
            return Ok(());
        }
        let sender = self.events.clone();
        let (mut room, mut outcome) = (within(STALL, sender.reserve()), Ok(()));
        if room.is_none() {
            let running = (0..self.partitions.len()).filter(|p| !self.paused.contains(p));
            let running: Vec<usize> = running.collect();
            running.iter().for_each(|&partition| reader.pause(partition, true));
            while room.is_none() {
                outcome = outcome.and_then(|()| self.watch(reader, &mut events));
                room = within(STALLED_INTERVAL, sender.reserve());
            }
            if outcome.is_ok() {
                running.iter().for_each(|&partition| reader.pause(partition, false));
            }
        }
        if let Some(Ok(room)) = room {
            room.send(events);
        }
        outcome
    }

    /// Tells the job where the paused partitions end, so that its lag is seen to grow.
    fn watch(&mut self, reader: &mut dyn Reader, events: &mut Vec<Event>) -> Result<(), Fault> {
        self.release(reader);
        if self.unfinished == 0 {
            return Ok(());
        }
        for event in reader.read(Duration::ZERO)? {
            match event {
                SourceEvent::Lag { partition, positions } if positions > 0 => {
                    let (index, resume) = &self.partitions[partition];
                    let end = Event::SourceEnd(*index, resume.position.saturating_add(positions));
                    let _said_again =
                        self.aside.as_ref().map(|aside| aside.try_send(Ok(end)).is_ok());
                }
                // These too are said again.
                SourceEvent::Lag { .. } | SourceEvent::CaughtUp { .. } => {}
                event => events.push(Event::Source(self.track(event))),
            }
        }
        Ok(())
    }

    /// Notes where a new reader would resume, and renumbers the partition as the job does.
    fn track(&mut self, mut event: SourceEvent) -> SourceEvent {
        self.unfinished -= usize::from(matches!(event, SourceEvent::Finished { .. }));
        match &mut event {
            SourceEvent::Batch(batch) => {
                let (index, resume) = &mut self.partitions[batch.partition];
                resume.position = batch.frontier;
                resume.cursor.clone_from(&batch.cursor);
                batch.partition = *index;
            }
            SourceEvent::CaughtUp { partition, .. }
            | SourceEvent::Finished { partition }
            | SourceEvent::Lag { partition, .. } => {
                *partition = self.partitions[*partition].0;
            }
            SourceEvent::Warning(_) => {}
        }
        event
    }

    fn pause(&mut self, reader: &mut dyn Reader) {
        let pauses = std::mem::take(&mut lock(&self.tray).pauses);
        for (index, paused) in pauses {
            if let Ok(partition) = self.partitions.binary_search_by_key(&index, |(index, _)| *index)
            {
                reader.pause(partition, paused);
                match paused {
                    true => self.paused.insert(partition),
                    false => self.paused.remove(&partition),
                };
            }
        }
    }

    fn release(&self, reader: &mut dyn Reader) {
        let releases = std::mem::take(&mut lock(&self.tray).releases);
        for (index, position) in releases {
            if let Ok(partition) = self.partitions.binary_search_by_key(&index, |(index, _)| *index)
            {
                reader.release(partition, position);
            }
        }
    }
}
