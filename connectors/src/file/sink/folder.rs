//! What a sink needs of the place where its files go.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{S3Resource, split_s3_path};

use super::disk::DiskFolder;
use super::s3::S3Folder;
use crate::ResourceManager;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NotedFile {
    /// Starts with a dot.
    pub unfinished: String,
    /// May have subfolders.
    pub name: String,
}

/// Writes a file's bytes. A fault of its own travels inside the I/O error.
pub type Fill<'a> = &'a mut dyn FnMut(&mut dyn Write) -> io::Result<()>;

pub trait Folder: Send {
    /// Names it from anywhere.
    fn absolute(&self) -> String;

    /// Tries a write, and leaves nothing behind.
    fn check(&mut self) -> Result<(), Fault>;

    /// Makes the folder if need be, and checks that it and these subfolders may be used.
    fn create(&mut self, subfolders: &[&str]) -> Result<(), Fault>;

    /// Writes an unfinished file, which is durable only after `sync`.
    fn write(&mut self, unfinished: &str, fill: Fill) -> Result<(), Fault>;

    fn sync(&mut self) -> Result<(), Fault>;

    /// Gives files their names, durably. False for each whose unfinished file is not there.
    fn publish(&mut self, files: &[NotedFile]) -> Result<Vec<bool>, Fault>;

    /// Of all sinks and origins.
    fn unfinished(&mut self) -> Result<Vec<String>, Fault>;

    fn remove(&mut self, unfinished: &str) -> Result<(), Fault>;
}

/// Nothing for a path on S3 with no resource to reach it. Does no I/O.
pub fn at(
    path: &str,
    s3: Option<&S3Resource>,
    resources: &ResourceManager,
) -> Option<Box<dyn Folder>> {
    Some(match split_s3_path(path) {
        Some(_) => Box::new(S3Folder::new(path, s3?, resources)),
        None => Box::new(DiskFolder::new(path, resources)),
    })
}
