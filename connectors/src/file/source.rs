//! Finds a source's files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};

use tailrace_model::fault::Fault;
use tailrace_model::plan::{self, ComputationTuning, Format};
use tailrace_model::schema::Schema;

use super::cursor::{Detail, FIRST_POSITION};
use super::failure::unreadable;
use super::fingerprint::Fingerprint;
use super::listing::{list, no_match};
use super::reader::FileReader;
use super::{objects, parquet};
use crate::s3::{Access, Bucket};
use crate::source::{Reader, Resume, Source, SourceContext, SourcePartition};
use crate::{Policy, ResourceManager, stored};

pub fn source(plan: &plan::FileSource, context: SourceContext) -> Result<Box<dyn Source>, Fault> {
    Ok(Box::new(FileSource { plan: plan.clone(), context, bucket: None }))
}

/// Opens every file as a run would, which reads its header or its Parquet schema.
pub fn check_source(plan: &plan::FileSource, schema: &Schema) -> Result<(), Fault> {
    let ComputationTuning { max_batch_rows, max_batch_size, max_message_size, .. } =
        ComputationTuning::default();
    let context = SourceContext {
        schema: schema.clone(),
        keep_raw: false,
        max_batch_rows,
        max_batch_size,
        max_message_size,
        buffer_size: max_batch_size,
        resources: ResourceManager::new(Policy::Everything),
    };
    let mut source = FileSource { plan: plan.clone(), context, bucket: None };
    let partitions = source.discover(&[], true)?;
    let from_start = |partition| Resume { partition, position: FIRST_POSITION, cursor: Vec::new() };
    source.reader(partitions.into_iter().map(from_start).collect())?.check()
}

struct FileSource {
    plan: plan::FileSource,
    context: SourceContext,
    bucket: Option<Bucket>,
}

impl FileSource {
    fn bucket(&mut self) -> Result<Option<Bucket>, Fault> {
        if let (Some(s3), None) = (&self.plan.s3, &self.bucket) {
            let resources = &self.context.resources;
            self.bucket = Some(Bucket::new(s3, &self.plan.path, Access::Read, resources)?);
        }
        Ok(self.bucket.clone())
    }

    fn reader(&mut self, partitions: Vec<Resume>) -> Result<FileReader, Fault> {
        let bucket = self.bucket()?;
        FileReader::new(&self.plan, bucket, self.context.clone(), partitions)
    }

    fn on_disk(&self, known: &HashSet<&String>) -> Result<Vec<(String, Fingerprint)>, Fault> {
        let policy = self.context.resources.policy();
        policy.check_path(&self.plan.path)?;
        let mut found = Vec::new();
        for name in list(&self.plan.path)?.into_iter().filter(|name| !known.contains(name)) {
            policy.check_path(&name)?;
            match self.fingerprint(&name) {
                Ok(file) => found.extend(file.map(|file| (name, file))),
                // Renamed since the listing, as a file that was being uploaded is.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(unreadable(&name, &error)),
            }
        }
        Ok(found)
    }

    /// Nothing while a followed file has too little in it to be known again.
    fn fingerprint(&self, path: &str) -> io::Result<Option<Fingerprint>> {
        let file = File::open(path)?;
        let fingerprint = Fingerprint::of(&file)?;
        let ready = match self.plan.format {
            _ if self.plan.finite => true,
            Format::Parquet => !parquet::is_unfinished(&file, fingerprint.size)?,
            _ => fingerprint.size > 0,
        };
        Ok(ready.then_some(fingerprint))
    }
}

impl Source for FileSource {
    fn discover(&mut self, known: &[String], _first: bool) -> Result<Vec<SourcePartition>, Fault> {
        let known: HashSet<&String> = known.iter().collect();
        let files = match self.bucket()? {
            Some(bucket) => objects::list(&bucket, &self.plan.path)?,
            None => self.on_disk(&known)?,
        };
        let mut found = Vec::new();
        for (name, file) in files.into_iter().filter(|(name, _)| !known.contains(name)) {
            let detail = stored::encode(&Detail { file })?;
            found.push(SourcePartition { name, start: FIRST_POSITION, detail });
        }
        if self.plan.finite && found.is_empty() && known.is_empty() {
            return Err(no_match(&self.plan.path));
        }
        Ok(found)
    }

    fn open(&mut self, partitions: Vec<Resume>) -> Result<Box<dyn Reader>, Fault> {
        Ok(Box::new(self.reader(partitions)?))
    }
}
