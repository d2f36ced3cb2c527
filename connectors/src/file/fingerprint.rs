//! Tells whether a file still holds what it held when its positions were counted.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use tailrace_model::fault::Fault;
use xxhash_rust::xxh3::xxh3_64;

use super::failure::{changed, shrank, unreadable};

/// How much each digest covers. Stored fingerprints depend on it.
const SAMPLE: u64 = 16 << 10;

/// A size, with XXH3 digests of the first and the last bytes below that size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub size: u64,
    head: u64,
    tail: u64,
}

impl Fingerprint {
    pub fn of(file: &File) -> io::Result<Self> {
        Self::below(file, file.metadata()?.len())
    }

    /// For an object, whose tag changes with its content.
    pub fn of_tag(size: u64, tag: &str) -> Self {
        Self { size, head: xxh3_64(tag.as_bytes()), tail: 0 }
    }

    fn below(file: &File, size: u64) -> io::Result<Self> {
        let length = size.min(SAMPLE);
        let mut sample = vec![0; length as usize];
        let mut digest = |at| match file.read_exact_at(&mut sample, at) {
            Ok(()) => Ok(xxh3_64(&sample)),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(shrank()),
            Err(error) => Err(error),
        };
        Ok(Self { size, head: digest(0)?, tail: digest(size - length)? })
    }

    /// Passes if the file is the same, or has only been appended to.
    pub fn verify(&self, file: &File, path: &str) -> Result<(), Fault> {
        let failed = |error| unreadable(path, &error);
        let size = file.metadata().map_err(failed)?.len();
        if size < self.size {
            return Err(changed(path, &format!("it had {} bytes and has {size}", self.size)));
        }
        if Self::below(file, self.size).map_err(failed)? != *self {
            return Err(changed(path, "its content differs"));
        }
        Ok(())
    }
}
