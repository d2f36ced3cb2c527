//! A file's text, after gzip and UTF-16, through a buffer that holds one record at most.

use std::io::{self, ErrorKind, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::file::span::Span;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const CHUNK: usize = 128 << 10;
/// Copying these is far quicker than `resize` in an unoptimised build.
static ZEROES: [u8; CHUNK] = [0; CHUNK];
/// How much of an oversized record is kept, to recognise it by.
const EXCERPT: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// In the decompressed UTF-8 text, which for a plain file is the file itself.
    pub offset: u64,
    pub line: u64,
}

pub struct Input {
    span: Span,
    gzip: bool,
    utf16: Option<&'static Encoding>,
    follow: bool,
    stream: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// The offset of `buffer[0]`.
    base: u64,
    at: usize,
    filled: usize,
    line: u64,
    limit: usize,
    /// The offset of the record being scanned.
    start: u64,
    /// The record's first bytes, once it has outgrown the limit and left the buffer.
    excerpt: Vec<u8>,
    /// Whether a scan has looked past the last byte, so that more bytes could change its result.
    pub touched_end: bool,
    /// Whether the gzip data of a followed file stops short.
    pub cut_off: bool,
}

impl Input {
    /// Starts after any byte order mark. `limit` is the size of the largest record.
    pub fn new(span: Span, limit: usize, follow: bool) -> io::Result<Self> {
        let mut input = Self {
            stream: Box::new(span.clone()),
            span,
            gzip: false,
            utf16: None,
            follow,
            buffer: Vec::new(),
            base: 0,
            at: 0,
            filled: 0,
            line: 1,
            limit,
            start: 0,
            excerpt: Vec::new(),
            touched_end: false,
            cut_off: false,
        };
        if input.ahead(2)?.starts_with(b"\x1f\x8b") {
            input.gzip = true;
            input.reopen(0)?;
        }
        input.utf16 = match input.ahead(4)? {
            [0xff, 0xfe, 0, 0, ..] => None,
            [0xff, 0xfe, ..] => Some(UTF_16LE),
            [0xfe, 0xff, ..] => Some(UTF_16BE),
            _ => None,
        };
        if input.utf16.is_some() {
            input.reopen(0)?;
        }
        input.skip(BYTE_ORDER_MARK)?;
        input.touched_end = false;
        Ok(input)
    }

    /// Recognises UTF-16 with no byte order mark, in a format whose text never has a zero byte.
    pub fn detect_unmarked_utf16(&mut self) -> io::Result<()> {
        let encoding = match self.ahead(4)? {
            [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
            [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
            _ => None,
        };
        if encoding.is_some() && self.utf16.is_none() {
            self.utf16 = encoding;
            self.reopen(0)?;
        }
        self.touched_end = false;
        Ok(())
    }

    /// The text's size, if it is known without reading it all.
    pub fn size(&self) -> Option<u64> {
        (!self.gzip && self.utf16.is_none()).then_some(self.span.end)
    }

    fn reopen(&mut self, offset: u64) -> io::Result<()> {
        let seekable = self.size().is_some();
        self.stream = Box::new(self.span.starting_at(if seekable { offset } else { 0 }));
        if self.gzip {
            self.stream = Box::new(MultiGzDecoder::new(self.span.clone()));
        }
        if self.utf16.is_some() {
            let bytes = std::mem::replace(&mut self.stream, Box::new(io::empty()));
            let mut decoder = DecodeReaderBytesBuilder::new();
            self.stream = Box::new(decoder.encoding(self.utf16).strip_bom(true).build(bytes));
        }
        if !seekable {
            io::copy(&mut self.stream.by_ref().take(offset), &mut io::sink())?;
        }
        (self.base, self.start, self.at, self.filled) = (offset, offset, 0, 0);
        self.cut_off = false;
        Ok(())
    }

    pub fn place(&self) -> Place {
        Place { offset: self.base + self.at as u64, line: self.line }
    }

    /// Moves within the current record, or to where the next will begin.
    pub fn seek(&mut self, place: Place) -> io::Result<()> {
        self.line = place.line;
        if (self.base..=self.base + self.filled as u64).contains(&place.offset) {
            self.at = (place.offset - self.base) as usize;
            self.start = self.start.min(place.offset);
            return Ok(());
        }
        self.reopen(place.offset)
    }

    /// Reads more, and says whether there was any.
    fn fill(&mut self) -> io::Result<bool> {
        if self.filled == self.buffer.len() {
            self.make_room();
        }
        while !self.cut_off {
            match self.stream.read(&mut self.buffer[self.filled..]) {
                Ok(0) => break,
                Ok(read) => {
                    self.filled += read;
                    return Ok(true);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof && self.follow => {
                    self.cut_off = true;
                }
                Err(error) => return Err(error),
            }
        }
        self.touched_end = true;
        Ok(false)
    }

    fn make_room(&mut self) {
        let mut keep = self.at;
        if let Some(start) = self.start.checked_sub(self.base).map(|start| start as usize) {
            // The slack is for the line break, which is scanned but is no part of the record.
            if self.at - start <= self.limit.saturating_add(2) {
                keep = start;
            } else {
                self.excerpt = self.buffer[start..start + EXCERPT.min(self.limit)].to_vec();
            }
        }
        self.buffer.copy_within(keep..self.filled, 0);
        self.base += keep as u64;
        self.at -= keep;
        self.filled -= keep;
        if self.buffer.len() < self.filled + CHUNK / 2 {
            self.buffer.extend_from_slice(&ZEROES);
        }
    }

    /// At least `count` bytes, unless the text ends before.
    #[inline]
    pub fn ahead(&mut self, count: usize) -> io::Result<&[u8]> {
        while self.filled - self.at < count && self.fill()? {}
        Ok(&self.buffer[self.at..self.filled])
    }

    #[inline]
    pub fn peek(&mut self, distance: usize) -> io::Result<Option<u8>> {
        Ok(self.ahead(distance + 1)?.get(distance).copied())
    }

    /// Passes bytes that `ahead` or `peek` has shown, and that hold no line break.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.at += count;
    }

    /// Passes `bytes` if they come next.
    pub fn skip(&mut self, bytes: &[u8]) -> io::Result<bool> {
        for (distance, &byte) in bytes.iter().enumerate() {
            if self.peek(distance)? != Some(byte) {
                return Ok(false);
            }
        }
        self.advance(bytes.len());
        Ok(true)
    }

    /// Stops before the first byte that `find` finds, and returns it.
    #[inline]
    pub fn advance_to(
        &mut self,
        mut find: impl FnMut(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<u8>> {
        loop {
            let bytes = self.ahead(1)?;
            match find(bytes) {
                Some(distance) => {
                    self.at += distance;
                    return Ok(Some(self.buffer[self.at]));
                }
                None if bytes.is_empty() => return Ok(None),
                None => self.at = self.filled,
            }
        }
    }

    #[inline]
    pub fn advance_to_line_break(&mut self) -> io::Result<Option<u8>> {
        self.advance_to(|bytes| memchr::memchr2(b'\n', b'\r', bytes))
    }

    /// Passes the LF, CRLF or CR that comes next, if one does.
    #[inline]
    pub fn end_line(&mut self) -> io::Result<()> {
        let length = match self.peek(0)? {
            Some(b'\r') if self.peek(1)? == Some(b'\n') => 2,
            Some(b'\r' | b'\n') => 1,
            _ => return Ok(()),
        };
        self.at += length;
        self.line += 1;
        Ok(())
    }

    /// Starts a record here, and lets go of all that came before.
    #[inline]
    pub fn begin(&mut self) -> Place {
        let place = self.place();
        self.start = place.offset;
        place
    }

    /// The record up to the offset `end`, or as the error its first bytes if it is over the limit.
    #[inline]
    pub fn record(&self, end: u64) -> Result<&[u8], &[u8]> {
        let Some(start) = self.start.checked_sub(self.base) else { return Err(&self.excerpt) };
        let bytes = &self.buffer[start as usize..(end - self.base) as usize];
        if bytes.len() > self.limit { Err(&bytes[..EXCERPT.min(self.limit)]) } else { Ok(bytes) }
    }
}
