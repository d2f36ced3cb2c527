//! What the reader and a format exchange in a pass, which reads a file up to a fixed size.

use super::cursor::Cursor;
use super::span::Span;
use crate::source::{SourceBatch, SourceContext};

/// What a pass starts from.
pub struct Opening<'a> {
    pub path: &'a str,
    pub file: Span,
    pub cursor: Cursor,
    /// Whether the file may grow, so that its end does not end a record.
    pub follow: bool,
    pub context: &'a SourceContext,
    pub warnings: &'a mut Vec<String>,
}

/// A pass's next records. The reader fills in the batch's partition, frontier and cursor.
pub struct Step {
    pub batch: SourceBatch,
    pub cursor: Cursor,
    /// The records left, where that can be told or estimated.
    pub lag: Option<u64>,
}
