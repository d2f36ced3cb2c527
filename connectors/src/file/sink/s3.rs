//! A sink's folder on S3, where a rename is a copy and then a delete.

use std::collections::VecDeque;

use tailrace_model::fault::Fault;
use tailrace_model::plan::{S3Resource, split_s3_path};

use super::folder::{Fill, Folder, NotedFile};
use crate::ResourceManager;
use crate::http::Pending;
use crate::s3::{Access, Bucket, CONCURRENCY};

/// Unfinished files have a subfolder, so that finding them does not list all the finished ones.
const UNFINISHED: &str = ".tailrace/";

pub struct S3Folder {
    path: String,
    /// Empty, or ends in `/`.
    prefix: String,
    resource: S3Resource,
    resources: ResourceManager,
    bucket: Option<Bucket>,
    uploads: VecDeque<Pending<Result<(), Fault>>>,
}

impl S3Folder {
    pub fn new(path: &str, resource: &S3Resource, resources: &ResourceManager) -> Self {
        let path = format!("{}/", path.trim_end_matches('/'));
        Self {
            prefix: split_s3_path(&path).unwrap_or_default().1.to_owned(),
            path,
            resource: resource.clone(),
            resources: resources.clone(),
            bucket: None,
            uploads: VecDeque::new(),
        }
    }

    fn bucket(&mut self) -> Result<Bucket, Fault> {
        let bucket = match self.bucket.take() {
            Some(bucket) => bucket,
            None => Bucket::new(&self.resource, &self.path, Access::Write, &self.resources)?,
        };
        Ok(self.bucket.insert(bucket).clone())
    }

    fn key(&self, unfinished: &str) -> String {
        format!("{}{UNFINISHED}{unfinished}", self.prefix)
    }

    fn await_uploads(&mut self, left: usize) -> Result<(), Fault> {
        let excess = self.uploads.len().saturating_sub(left);
        self.uploads.drain(..excess).try_for_each(|upload| upload.wait()?)
    }
}

impl Folder for S3Folder {
    fn absolute(&self) -> String {
        self.path.clone()
    }

    fn check(&mut self) -> Result<(), Fault> {
        self.unfinished()?;
        let probe = format!(".check.{}", std::process::id());
        self.write(&probe, &mut |_| Ok(()))?;
        self.sync()?;
        self.remove(&probe)
    }

    fn create(&mut self, _subfolders: &[&str]) -> Result<(), Fault> {
        self.bucket().map(drop)
    }

    fn write(&mut self, unfinished: &str, fill: Fill) -> Result<(), Fault> {
        self.await_uploads(CONCURRENCY - 1)?;
        let mut bytes = Vec::new();
        fill(&mut bytes).map_err(|error| {
            let lost = |error: std::io::Error| Fault::needs_person("internal", error.to_string());
            error.downcast().unwrap_or_else(lost)
        })?;
        let upload = self.bucket()?.put(&self.key(unfinished), bytes)?;
        self.uploads.push_back(upload);
        Ok(())
    }

    fn sync(&mut self) -> Result<(), Fault> {
        self.await_uploads(0)
    }

    fn publish(&mut self, files: &[NotedFile]) -> Result<Vec<bool>, Fault> {
        let (bucket, mut published) = (self.bucket()?, Vec::new());
        for files in files.chunks(CONCURRENCY) {
            let rename = |NotedFile { unfinished, name }: &NotedFile| {
                bucket.rename(&self.key(unfinished), &format!("{}{name}", self.prefix))
            };
            for renaming in files.iter().map(rename).collect::<Result<Vec<_>, _>>()? {
                published.push(renaming.wait()??);
            }
        }
        Ok(published)
    }

    fn unfinished(&mut self) -> Result<Vec<String>, Fault> {
        let folder = self.key("");
        let entries = self.bucket()?.list(&folder, false, |_| true)?;
        Ok(entries.iter().filter_map(|e| Some(e.key.strip_prefix(&folder)?.to_owned())).collect())
    }

    fn remove(&mut self, unfinished: &str) -> Result<(), Fault> {
        self.bucket()?.delete(&self.key(unfinished))
    }
}
