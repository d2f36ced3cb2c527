//! Writes files exactly once, whatever the sink's `delivery`: no weaker promise would be cheaper.
//!
//! A commit writes a dot file and makes it durable, notes it under the lease, and only then gives
//! it its public name. The note is the commit point: a noted file is published by whoever comes
//! next, and any other dot file is a leftover. A dot file's name holds its writer's lease, so a
//! writer that has been replaced can neither touch its successor's files nor publish a new one.

mod content;
mod disk;
mod folder;
mod partition_by;
mod s3;

use std::collections::{BTreeSet, HashSet};

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use tailrace_model::fault::Fault;
use tailrace_model::plan;
use xxhash_rust::xxh3::xxh3_64;

use self::content::Content;
use self::folder::{Folder, NotedFile};
use crate::sink::{Ledger, Outcome, Part, Refusal, SinkContext, SinkOrigin, Writer};
use crate::{Policy, ResourceManager, stored};

const UNFINISHED: &str = ".tmp";
/// Leaves room for the origin and four numbers in a name of 255 bytes.
const MAX_LABEL: usize = 80;
/// Of one commit, whose notes list them all.
const MAX_FILES: usize = 10_000;
/// Every epoch repeats a note, so one that lists more is replaced once they are published.
const MAX_FILES_LEFT_NOTED: usize = 16;

pub fn writer(plan: &plan::FileSink, context: SinkContext) -> Result<Box<dyn Writer>, Fault> {
    Ok(Box::new(FileWriter {
        plan: plan.clone(),
        folder: folder_of(plan, &context.resources)?,
        content: Content::new(&plan.format, &context.schema)?,
        label: label(&context.sink),
        origins: Vec::new(),
        resources: context.resources,
    }))
}

pub fn check_target(plan: &plan::FileSink) -> Result<(), Fault> {
    folder_of(plan, &ResourceManager::new(Policy::Everything))?.check()
}

fn folder_of(plan: &plan::FileSink, resources: &ResourceManager) -> Result<Box<dyn Folder>, Fault> {
    folder::at(&plan.path, plan.s3.as_deref(), resources)
        .ok_or_else(|| Fault::needs_person("internal", format!("{} has no resource", plan.path)))
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Note {
    progress: u64,
    /// Where `files` were written, since the sink's path may change before they are published.
    #[serde(default)]
    folder: String,
    #[serde(default)]
    files: Vec<NotedFile>,
}

/// One origin's share of a commit.
struct Share {
    origin: usize,
    note: Note,
    /// For each of the note's files.
    rows: Vec<Vec<RecordBatch>>,
}

struct Origin {
    /// What the names of its files start with. Neither a label nor an id holds a dot.
    prefix: String,
    lease: u64,
    progress: u64,
}

impl Origin {
    /// Whether `name` is a dot file of this origin, from this lease or an earlier one.
    fn left_behind(&self, name: &str) -> bool {
        let lease = || {
            let numbers = name.strip_prefix('.')?.strip_prefix(&self.prefix)?;
            numbers.strip_suffix(UNFINISHED)?.split_once('.')?.1.parse::<u64>().ok()
        };
        lease().is_some_and(|lease| lease <= self.lease)
    }
}

struct FileWriter {
    plan: plan::FileSink,
    folder: Box<dyn Folder>,
    content: Content,
    label: String,
    origins: Vec<Origin>,
    resources: ResourceManager,
}

impl FileWriter {
    /// Names a file for each folder that `part` has rows for.
    fn share(&self, part: &Part, sorted: partition_by::Sorted) -> Result<Share, Fault> {
        let (Origin { prefix, lease, progress }, frontier) =
            (&self.origins[part.origin], part.frontier);
        if frontier <= *progress {
            let message =
                format!("{prefix}* was given rows below {frontier}, but has all below {progress}");
            return Err(Fault::needs_person("internal", message));
        }
        let extension = self.content.extension();
        let file = |(index, folder): (usize, &String)| {
            // Some file systems take two folders that differ in letter case for one.
            let number = if folder.is_empty() { String::new() } else { format!("-{index}") };
            NotedFile {
                // With both ends in its name, an upload that lands late replaces only its like.
                unfinished: format!(
                    ".{prefix}{frontier:020}-{progress}{number}.{lease}{UNFINISHED}"
                ),
                name: format!("{folder}{prefix}{frontier:020}{number}.{extension}"),
            }
        };
        let files = sorted.folders.keys().enumerate().map(file).collect();
        let note = Note { progress: frontier, folder: self.folder.absolute(), files };
        Ok(Share { origin: part.origin, note, rows: sorted.folders.into_values().collect() })
    }

    fn write(&mut self, file: &NotedFile, rows: &[RecordBatch]) -> Result<(), Fault> {
        self.folder.write(&file.unfinished, &mut |out| self.content.write(rows, out))
    }

    /// Notes that an origin has nothing left to publish.
    fn settled(&self, origin: usize) -> Result<(usize, Vec<u8>), Fault> {
        let note = Note { progress: self.origins[origin].progress, ..Note::default() };
        Ok((origin, stored::encode(&note)?))
    }

    /// Publishes what an earlier writer noted. A dot file that is gone was published, whether or
    /// not its reader has left it here.
    fn finish(&mut self, note: &Note, drained: bool) -> Result<(), Fault> {
        if self.folder.publish(&note.files)?.into_iter().all(|published| published)
            || note.folder == self.folder.absolute()
            || drained
        {
            return Ok(());
        }
        let earlier = folder::at(&note.folder, self.plan.s3.as_deref(), &self.resources);
        let mut earlier = earlier.ok_or_else(|| {
            let message = format!(
                "files may be left to publish in {}; put the sink's `path` and `resource` back, \
                 and stop the pipeline before changing them",
                note.folder
            );
            Fault::needs_person("file_unwritable", message)
        })?;
        earlier.publish(&note.files).map(drop)
    }

    /// Publishes noted files. If one has gone, either a successor published it, and the next note
    /// is fenced, or it was deleted.
    fn publish(&mut self, shares: &[Share], ledger: &mut dyn Ledger) -> Result<(), Fault> {
        let files: Vec<_> = shares.iter().flat_map(|share| &share.note.files).cloned().collect();
        let mut published = self.folder.publish(&files)?.into_iter();
        let mut taken_back = Vec::new();
        for Share { origin, note, rows } in shares {
            let files = note.files.iter().zip(rows).zip(published.by_ref());
            let lost: Vec<_> = files.filter(|(_, published)| !published).map(|(f, _)| f).collect();
            if lost.is_empty() {
                continue;
            } else if lost.len() == note.files.len() {
                taken_back.push(self.settled(*origin)?);
                continue;
            }
            // Going back would repeat the rows of the files that are out.
            ledger.note(vec![(*origin, stored::encode(note)?)])?;
            lost.iter().try_for_each(|(file, rows)| self.write(file, rows))?;
            self.folder.sync()?;
            let lost: Vec<_> = lost.into_iter().map(|(file, _)| file.clone()).collect();
            if self.folder.publish(&lost)?.contains(&false) {
                ledger.note(vec![(*origin, stored::encode(note)?)])?;
                let message = format!(
                    "something keeps deleting dot files in {}, and rows are lost; stop that, and \
                     set the source's offsets back",
                    note.folder
                );
                return Err(Fault::needs_person("file_unwritable", message));
            }
        }
        if taken_back.is_empty() {
            return Ok(());
        }
        ledger.note(taken_back)?;
        let folder = self.folder.absolute();
        let message = format!("an unfinished file in {folder} was deleted; leave dot files alone");
        Err(Fault::retry("file_unwritable", message))
    }
}

impl Writer for FileWriter {
    fn open(&mut self, origins: &[SinkOrigin], ledger: &mut dyn Ledger) -> Result<Vec<u64>, Fault> {
        self.folder.create(&[])?;
        self.origins.clear();
        let mut noted = HashSet::new();
        for SinkOrigin { id, lease, note, drained, .. } in origins {
            let note: Note = match note.as_slice() {
                [] => Note::default(),
                bytes => stored::decode(bytes, &self.label)?,
            };
            self.finish(&note, *drained)?;
            noted.extend(note.files.into_iter().map(|file| file.unfinished));
            let prefix = format!("{}.{id}.", self.label);
            self.origins.push(Origin { prefix, lease: *lease, progress: note.progress });
        }

        let (mut leftovers, mut owners) = (Vec::new(), BTreeSet::new());
        for name in self.folder.unfinished()? {
            // A server that is starting may deny having a file. That must not cost its rows.
            if noted.contains(&name) {
                let message = format!("{name} in {} is yet to be published", self.plan.path);
                return Err(Fault::retry("file_unwritable", message));
            }
            if let Some(owner) = self.origins.iter().position(|origin| origin.left_behind(&name)) {
                owners.insert(owner);
                leftovers.push(name);
            }
        }
        if !leftovers.is_empty() {
            // This overrides any note whose outcome was never learned, and which may name them.
            ledger.note(owners.into_iter().map(|o| self.settled(o)).collect::<Result<_, _>>()?)?;
            leftovers.iter().try_for_each(|name| self.folder.remove(name))?;
        }
        Ok(self.origins.iter().map(|origin| origin.progress).collect())
    }

    fn commit(&mut self, parts: &[Part], ledger: &mut dyn Ledger) -> Result<Outcome, Fault> {
        let (mut shares, mut refusals) = (Vec::new(), self.content.refusals(parts)?);
        for (index, part) in parts.iter().enumerate() {
            let mut sorted = partition_by::sort(&self.plan.partition_by, &part.rows)?;
            refusals.extend(sorted.refused.drain(..).map(|(row, error)| Refusal {
                part: index,
                row,
                error,
            }));
            shares.push(self.share(part, sorted)?);
        }
        if !refusals.is_empty() {
            return Ok(Outcome::Refused(refusals));
        }
        let files = || shares.iter().flat_map(|share| share.note.files.iter().zip(&share.rows));
        if files().count() > MAX_FILES {
            let message = format!(
                "one batch would make {} files, over the limit of {MAX_FILES}; partition by columns \
                 with fewer values, or lower the sink's `max_batch_rows`",
                files().count()
            );
            return Err(Fault::needs_person("too_many_files", message));
        }
        let subfolders = files().filter_map(|(file, _)| Some(file.name.rsplit_once('/')?.0));
        self.folder.create(&subfolders.collect::<Vec<_>>())?;
        files().try_for_each(|(file, rows)| self.write(file, rows))?;
        self.folder.sync()?;
        // If this fails the dot files stay, since some of the notes may have been stored.
        let notes = shares.iter().map(|share| Ok((share.origin, stored::encode(&share.note)?)));
        ledger.note(notes.collect::<Result<_, Fault>>()?)?;
        self.publish(&shares, ledger)?;

        parts.iter().for_each(|part| self.origins[part.origin].progress = part.frontier);
        let long = shares.iter().filter(|share| share.note.files.len() > MAX_FILES_LEFT_NOTED);
        let notes = long.map(|share| self.settled(share.origin)).collect::<Result<Vec<_>, _>>()?;
        if !notes.is_empty() {
            ledger.note(notes)?;
        }
        Ok(Outcome::Committed)
    }
}

/// The sink's name, as it can safely stand in a file's name.
fn label(sink: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    if sink.len() <= MAX_LABEL && sink.chars().all(is_safe) {
        return sink.to_owned();
    }
    let safe: String = sink.chars().filter(|&c| is_safe(c)).take(MAX_LABEL).collect();
    format!("{safe}+{:016x}", xxh3_64(sink.as_bytes()))
}
