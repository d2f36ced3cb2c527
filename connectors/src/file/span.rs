//! An open file's bytes, on a disk or on S3.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use tailrace_model::fault::Fault;

use super::failure::{shrank, unreadable};
use crate::s3::Object;

pub enum Opened {
    Disk(File),
    S3(Box<Object>),
}

/// The part of a file that one pass reads.
#[derive(Clone)]
pub struct Span {
    file: Arc<Opened>,
    /// The disk's first error, which a library that reads through this reports only as text.
    failure: Arc<OnceLock<io::Error>>,
    at: u64,
    pub end: u64,
}

impl Span {
    pub fn new(file: Opened, end: u64) -> Self {
        Self { file: Arc::new(file), failure: Arc::default(), at: 0, end }
    }

    pub fn starting_at(&self, at: u64) -> Self {
        Self { at, ..self.clone() }
    }

    /// What kept a read from the file's bytes, if anything has.
    pub fn outage(&self, path: &str) -> Option<Fault> {
        match &*self.file {
            Opened::Disk(_) => self.failure.get().map(|error| unreadable(path, error)),
            Opened::S3(object) => object.fault(),
        }
    }

    fn noted(&self, error: io::Error) -> io::Error {
        if error.kind() != io::ErrorKind::Interrupted {
            self.failure.get_or_init(|| io::Error::new(error.kind(), error.to_string()));
        }
        error
    }
}

/// A fault of S3's travels inside the I/O error.
impl Read for Span {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.end.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..wanted];
        let read = match &*self.file {
            Opened::Disk(file) => file.read_at(buffer, self.at).map_err(|it| self.noted(it))?,
            Opened::S3(object) => object.read_at(buffer, self.at).map_err(io::Error::other)?,
        };
        if read == 0 && wanted > 0 {
            return Err(self.noted(shrank()));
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

#[cfg(test)]
mod tests {
    use tailrace_model::fault::FaultKind;

    use super::*;

    #[test]
    fn a_read_that_the_disk_failed_is_an_outage_and_not_damage() {
        let span = Span::new(Opened::Disk(tempfile::tempfile().unwrap()), 10);
        assert!(span.get_bytes(0, 20).is_err());
        assert_eq!(span.outage("f"), None);
        assert!(span.get_bytes(0, 10).is_err());
        assert_eq!(span.outage("f").unwrap().kind, FaultKind::Retry);
    }
}
