//! An open file's bytes, on a disk or on S3.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use tailrace_model::fault::Fault;

use super::failure::shrank;
use crate::s3::Object;

pub enum Opened {
    Disk(File),
    S3(Box<Object>),
}

/// The part of a file that one pass reads.
#[derive(Clone)]
pub struct Span {
    file: Arc<Opened>,
    at: u64,
    pub end: u64,
}

impl Span {
    pub fn new(file: Opened, end: u64) -> Self {
        Self { file: Arc::new(file), at: 0, end }
    }

    pub fn starting_at(&self, at: u64) -> Self {
        Self { at, ..self.clone() }
    }

    /// What kept a read from the file's bytes, if anything has.
    pub fn outage(&self) -> Option<Fault> {
        match &*self.file {
            Opened::Disk(_) => None,
            Opened::S3(object) => object.fault(),
        }
    }
}

/// A fault of S3's travels inside the I/O error.
impl Read for Span {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.end.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..wanted];
        let read = match &*self.file {
            Opened::Disk(file) => file.read_at(buffer, self.at)?,
            Opened::S3(object) => object.read_at(buffer, self.at).map_err(io::Error::other)?,
        };
        if read == 0 && wanted > 0 {
            return Err(shrank());
        }
        self.at += read as u64;
        Ok(read)
    }
}

impl Length for Span {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for Span {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.starting_at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length as u64 > self.end.saturating_sub(start) {
            return Err(ParquetError::EOF(format!("it has no {length} bytes at {start}")));
        }
        let mut bytes = vec![0; length];
        self.starting_at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
