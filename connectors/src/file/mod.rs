//! Files on a local or shared disk, or on S3. Each file is a source partition, and a position is a
//! record's number in it, counted from 1.

mod cursor;
mod failure;
mod fingerprint;
mod listing;
mod names;
mod objects;
mod parquet;
mod pass;
mod reader;
mod sink;
mod source;
mod span;
#[cfg(test)]
mod tests;
mod text;

pub use sink::{check_target, writer};
pub use source::{check_source, source};
