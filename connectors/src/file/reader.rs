//! Reads a job's files in name order, with one open at a time.
//!
//! A pass reads a file up to a size fixed beforehand. A finite file gets one pass. A followed file
//! gets another whenever it has grown, so that a busy file cannot starve the rest. A paused file
//! gives way to the next.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};

use tailrace_model::fault::Fault;
use tailrace_model::plan::{self, Format};
use tailrace_model::time;

use super::cursor::{Cursor, Detail, FIRST_POSITION};
use super::failure::{changed, unreadable};
use super::fingerprint::Fingerprint;
use super::objects;
use super::parquet::ParquetPass;
use super::pass::{Opening, Step};
use super::span::{Opened, Span};
use super::text::TextPass;
use crate::format::Decoder;
use crate::s3::Bucket;
use crate::source::{Reader, Resume, SourceContext, SourceEvent};
use crate::stored;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const LAG_INTERVAL: Duration = Duration::from_secs(1);
/// How long a followed file may end in half a record before the user hears of it.
const UNFINISHED_PATIENCE: Duration = Duration::from_secs(10);
/// How many paused files stay open. Any other is opened again, and gzip then unpacked again.
const MAX_PARKED: usize = 16;

enum Pass {
    Text(Box<TextPass>),
    Parquet(Box<ParquetPass>),
}

struct Partition {
    index: usize,
    path: String,
    cursor: Cursor,
    /// Records below this have been returned. It is past the cursor only after a resume.
    frontier: u64,
    /// The size and the modification time that the last pass started with.
    seen: Option<(u64, Option<SystemTime>)>,
    passed_at: Instant,
}

impl Partition {
    fn is_all_read(&self) -> bool {
        self.cursor.exhausted && self.cursor.position == self.frontier
    }
}

pub struct FileReader {
    format: Format,
    follow: bool,
    bucket: Option<Bucket>,
    context: SourceContext,
    /// One for all text files, so that a column which some of them lack raises no warning.
    decoder: Option<Decoder>,
    partitions: Vec<Partition>,
    /// The partitions that this round has yet to visit. The first one owns `pass`.
    round: VecDeque<usize>,
    pass: Option<Pass>,
    /// By index in the caller's list.
    paused: HashSet<usize>,
    /// By the same index: the finite files that left the round while paused.
    skipped: HashMap<usize, usize>,
    /// The passes that a pause cut short.
    parked: HashMap<usize, Pass>,
    next_round: Instant,
    next_lag: Instant,
    warnings: Vec<String>,
    warned: HashSet<String>,
}

impl FileReader {
    pub fn new(
        plan: &plan::FileSource,
        bucket: Option<Bucket>,
        context: SourceContext,
        resumes: Vec<Resume>,
    ) -> Result<Self, Fault> {
        let now = Instant::now();
        let mut partitions = Vec::new();
        for (index, Resume { partition, position, cursor }) in resumes.into_iter().enumerate() {
            let Detail { file } = stored::decode(&partition.detail, &partition.name)?;
            let frontier = position.max(FIRST_POSITION);
            let cursor = match cursor.as_slice() {
                [] => Cursor::start(file),
                bytes => stored::decode(bytes, &partition.name)?,
            };
            let cursor =
                if cursor.position > frontier { Cursor::start(cursor.file) } else { cursor };
            let path = partition.name;
            partitions.push(Partition {
                index,
                path,
                cursor,
                frontier,
                seen: None,
                passed_at: now,
            });
        }
        partitions.sort_by(|a, b| a.path.cmp(&b.path));
        let decoder = match &plan.format {
            Format::Parquet => None,
            text => Some(Decoder::new(text, &context.schema)?),
        };
        Ok(Self {
            format: plan.format.clone(),
            follow: !plan.finite,
            bucket,
            context,
            decoder,
            round: (0..partitions.len()).collect(),
            partitions,
            pass: None,
            paused: HashSet::new(),
            skipped: HashMap::new(),
            parked: HashMap::new(),
            next_round: now + POLL_INTERVAL,
            next_lag: now,
            warnings: Vec::new(),
            warned: HashSet::new(),
        })
    }

    pub fn check(mut self) -> Result<(), Fault> {
        (0..self.partitions.len()).try_for_each(|at| self.begin_pass(at).map(drop))
    }

    /// Nothing if the file has nothing new.
    fn begin_pass(&mut self, at: usize) -> Result<Option<Pass>, Fault> {
        let partition = &self.partitions[at];
        let follow = self.follow && self.bucket.is_none();
        let opened = match (&self.bucket, partition.cursor) {
            _ if partition.is_all_read() && !follow => None,
            (Some(bucket), cursor) => {
                Some((objects::open(bucket, &partition.path, cursor.file, &self.format)?, cursor))
            }
            (None, _) => self.open_on_disk(at)?,
        };
        let Some((file, cursor)) = opened else { return Ok(None) };
        let Partition { path, frontier, .. } = &self.partitions[at];
        let (context, warnings) = (&self.context, &mut self.warnings);
        let opening = Opening { path, file, cursor, follow, context, warnings };
        Ok(Some(match &mut self.decoder {
            Some(decoder) => Pass::Text(Box::new(TextPass::new(opening, &self.format, decoder)?)),
            None => Pass::Parquet(Box::new(ParquetPass::new(opening, *frontier)?)),
        }))
    }

    fn open_on_disk(&mut self, at: usize) -> Result<Option<(Span, Cursor)>, Fault> {
        let partition = &mut self.partitions[at];
        let (path, all_read) = (partition.path.as_str(), partition.is_all_read());
        let failed = |error| unreadable(path, &error);
        let metadata = match std::fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && all_read => {
                self.warnings.push(format!("{path} was removed after it had been read to its end"));
                return Ok(None);
            }
            other => other.map_err(failed)?,
        };
        if !metadata.is_file() {
            return Err(changed(path, "it is no longer a file"));
        }
        let seen = Some((metadata.len(), metadata.modified().ok()));
        if seen == partition.seen {
            if !all_read && partition.passed_at.elapsed() > UNFINISHED_PATIENCE {
                let line = partition.cursor.bookmark.map_or(1, |bookmark| bookmark.place.line);
                self.warnings.push(format!(
                    "{path} is unfinished from line {line} on: it lacks a line break, a closing \
                     quote, its header or the end of its gzip data, and is read once that comes"
                ));
            }
            return Ok(None);
        }
        partition.seen = seen;

        self.context.resources.policy().check_path(path)?;
        let file = File::open(path).map_err(failed)?;
        let mut cursor = partition.cursor;
        cursor.file.verify(&file, path)?;
        if metadata.len() > cursor.file.size {
            if self.format == Format::Parquet {
                return Err(changed(path, "it has grown"));
            } else if self.follow {
                cursor.file = Fingerprint::of(&file).map_err(failed)?;
            } else {
                self.warnings.push(format!(
                    "{path} has grown since the pipeline first started, and only its first {} \
                     bytes are read; `finite: false` follows a growing file",
                    cursor.file.size
                ));
            }
        }
        Ok(Some((Span::new(Opened::Disk(file), cursor.file.size), cursor)))
    }

    /// Reads one batch of the round's first file, and says whether its pass has more.
    fn step(&mut self, at: usize, events: &mut Vec<SourceEvent>) -> Result<bool, Fault> {
        let partition = &mut self.partitions[at];
        let Step { mut batch, cursor, lag } = match (&mut self.pass, &mut self.decoder) {
            (Some(Pass::Text(pass)), Some(decoder)) => {
                pass.step(partition.frontier, decoder, &self.context, &mut self.warnings)?
            }
            (Some(Pass::Parquet(pass)), _) => pass.step(&self.context)?,
            _ => return Ok(false),
        };
        let more = batch.backlog;
        if !more && cursor.position < partition.frontier {
            let (read, left) = (partition.frontier - 1, cursor.position - 1);
            let how =
                format!("it has {left} records, and reading was to go on after record {read}");
            return Err(changed(&partition.path, &how));
        }
        if cursor != partition.cursor && cursor.position >= partition.frontier {
            partition.frontier = cursor.position;
            batch.partition = partition.index;
            batch.frontier = cursor.position;
            batch.cursor = stored::encode(&cursor)?;
            batch.backlog |= !self.follow && self.round.len() > 1;
            events.push(SourceEvent::Batch(batch));
        }
        partition.cursor = cursor;
        partition.passed_at = Instant::now();
        let lag = if more { lag.filter(|_| partition.passed_at >= self.next_lag) } else { Some(0) };
        if let Some(positions) = lag {
            self.next_lag = partition.passed_at + LAG_INTERVAL;
            events.push(SourceEvent::Lag { partition: partition.index, positions });
        }
        Ok(more)
    }

    /// Takes the round's first file out of it, for now.
    fn skip(&mut self, at: usize) {
        self.round.pop_front();
        if !self.follow {
            self.skipped.insert(self.partitions[at].index, at);
        }
        match self.pass.take() {
            Some(pass) if self.parked.len() < MAX_PARKED => drop(self.parked.insert(at, pass)),
            Some(_) => self.partitions[at].seen = None,
            None => {}
        }
    }

    fn visit(&mut self, at: usize, events: &mut Vec<SourceEvent>) -> Result<(), Fault> {
        if self.paused.contains(&self.partitions[at].index) {
            self.skip(at);
            return Ok(());
        }
        if let Some(pass) = self.parked.remove(&at) {
            if let (Pass::Text(pass), Some(decoder)) = (&pass, &mut self.decoder) {
                pass.prepare(decoder, &self.context);
            }
            self.pass = Some(pass);
        }
        let as_of = time::now();
        let fresh = self.pass.is_none();
        if fresh {
            self.pass = self.begin_pass(at)?;
        }
        if self.step(at, events)? {
            return Ok(());
        }
        self.pass = None;
        self.round.pop_front();
        let partition = self.partitions[at].index;
        if !self.follow {
            events.push(SourceEvent::Finished { partition });
        } else if fresh {
            events.push(SourceEvent::CaughtUp { partition, as_of });
        } else {
            // A long pass says nothing about what was appended meanwhile: look again at once.
            self.next_round = Instant::now();
        }
        Ok(())
    }
}

impl Reader for FileReader {
    fn pause(&mut self, partition: usize, paused: bool) {
        if paused {
            self.paused.insert(partition);
        } else if self.paused.remove(&partition) {
            self.round.extend(self.skipped.remove(&partition));
            self.next_round = Instant::now();
        }
    }

    fn read(&mut self, wait: Duration) -> Result<Vec<SourceEvent>, Fault> {
        if self.round.is_empty() {
            let until_round = self.next_round.saturating_duration_since(Instant::now());
            if !self.follow || until_round > wait {
                std::thread::sleep(wait);
                return Ok(Vec::new());
            }
            std::thread::sleep(until_round);
            self.next_round = Instant::now() + POLL_INTERVAL;
            self.round.extend(0..self.partitions.len());
        }
        let mut events = Vec::new();
        while let Some(&at) = self.round.front() {
            let before = events.len();
            self.visit(at, &mut events)?;
            let has_batch = events[before..].iter().any(|e| matches!(e, SourceEvent::Batch(_)));
            if has_batch || self.pass.is_some() {
                break;
            }
        }
        if let Some(decoder) = &mut self.decoder {
            let at_end = !self.follow && self.round.is_empty() && self.skipped.is_empty();
            self.warnings.extend(decoder.warnings(at_end));
        }
        // Warnings go first, since the job may stop listening at the last `Finished`.
        let unheard = self.warnings.drain(..).filter(|warning| self.warned.insert(warning.clone()));
        Ok(unheard.map(SourceEvent::Warning).chain(events).collect())
    }
}
