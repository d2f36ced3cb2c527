//! One version of an object, read at any offset through a few cached blocks.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use object_store::{GetOptions, ObjectStore};
use tailrace_model::fault::Fault;

use super::{Bucket, Entry};

pub struct Object {
    bucket: Bucket,
    entry: Entry,
    block_size: u64,
    max_blocks: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By where they start, the latest used first.
    blocks: VecDeque<(u64, Bytes)>,
    fault: Option<Fault>,
}

impl Object {
    /// For reading from start to end.
    pub fn sequential(bucket: Bucket, entry: Entry) -> Self {
        Self { bucket, entry, block_size: 4 << 20, max_blocks: 1, state: Mutex::default() }
    }

    /// For reading at many places in turn, as a Parquet file's columns are.
    pub fn scattered(bucket: Bucket, entry: Entry) -> Self {
        Self { block_size: 1 << 20, max_blocks: 16, ..Self::sequential(bucket, entry) }
    }

    /// Reads some of `buffer`, and nothing only at the end.
    pub fn read_at(&self, buffer: &mut [u8], at: u64) -> Result<usize, Fault> {
        if at >= self.entry.size || buffer.is_empty() {
            return Ok(0);
        }
        let (mut state, start) = (self.state(), at - at % self.block_size);
        let cached = state.blocks.iter().position(|(cached, _)| *cached == start);
        let block = match cached.and_then(|index| state.blocks.remove(index)) {
            Some((_, block)) => block,
            None => self.download(start).inspect_err(|fault| state.fault = Some(fault.clone()))?,
        };
        let rest = block.get((at - start) as usize..).unwrap_or_default();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        state.blocks.truncate(self.max_blocks - 1);
        state.blocks.push_front((start, block));
        Ok(length)
    }

    /// Why a read failed, for callers whose libraries keep only an error's text.
    pub fn fault(&self) -> Option<Fault> {
        self.state().fault.clone()
    }

    /// If the object has been replaced this fails, and opening it again then says what happened.
    fn download(&self, start: u64) -> Result<Bytes, Fault> {
        let range = start..self.entry.size.min(start + self.block_size);
        let options = GetOptions {
            range: Some(range.into()),
            if_match: self.entry.tag.clone(),
            ..GetOptions::default()
        };
        let download = self.bucket.start("read", &self.entry.key, |store, path| async move {
            store.get_opts(&path, options).await?.bytes().await
        });
        download?.wait()?
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
