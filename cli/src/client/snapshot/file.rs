//! The snapshot file, which is written and read in order, an entry at a time.
//!
//! ```text
//! "tailrace snapshot\n"  version  checksum
//! length  checksum  entry  checksum           for the manifest, each piece, and the end
//! ```
//!
//! Numbers are big-endian, of 32 bits. Each checksum is the CRC-32 of all that comes before it, less
//! the checksums, so an entry that is missing or out of place is noticed too.

use std::io::{self, Read, Write};

use prost::Message;
use tailrace_proto::SnapshotEntry;
use tailrace_proto::snapshot_entry::Kind;

const MAGIC: &[u8] = b"tailrace snapshot\n";
const VERSION: u32 = 1;

pub struct Writer<W> {
    to: W,
    checksum: crc32fast::Hasher,
    pub bytes: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(to: W) -> io::Result<Self> {
        Self::of_version(to, VERSION)
    }

    fn of_version(to: W, version: u32) -> io::Result<Self> {
        let mut writer = Self { to, checksum: crc32fast::Hasher::new(), bytes: 0 };
        writer.checked(&[MAGIC, &version.to_be_bytes()].concat())?;
        Ok(writer)
    }

    pub fn write(&mut self, kind: Kind) -> io::Result<()> {
        let entry = SnapshotEntry { kind: Some(kind) }.encode_to_vec();
        self.checked(&u32::try_from(entry.len()).map_err(io::Error::other)?.to_be_bytes())?;
        self.checked(&entry)
    }

    fn checked(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.to.write_all(bytes)?;
        self.bytes += bytes.len() as u64 + 4;
        self.to.write_all(&self.checksum.clone().finalize().to_be_bytes())
    }
}

/// Its errors go after the file's name.
pub struct Reader<R> {
    from: R,
    checksum: crc32fast::Hasher,
    pub bytes: u64,
    has_begun: bool,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(from: R) -> Result<Self, String> {
        let checksum = crc32fast::Hasher::new();
        let mut reader = Self { from, checksum, bytes: 0, has_begun: false, has_ended: false };
        let start = reader.up_to(MAGIC.len() as u32)?;
        if !MAGIC.starts_with(&start) {
            return Err("is not a snapshot as `tailrace export` writes them; if it has been \
                        compressed or converted since, undo that"
                .to_owned());
        }
        reader.checksum.update(&start);
        match reader.number()? {
            VERSION => Ok(reader),
            other => Err(format!(
                "is a snapshot of format {other}, and this version of Tailrace reads format \
                 {VERSION}; use the version that wrote it"
            )),
        }
    }

    /// The manifest, each piece, the end, and then nothing.
    pub fn next(&mut self) -> Result<Option<Kind>, String> {
        let at = self.bytes;
        if self.has_ended {
            return if self.up_to(1)?.is_empty() { Ok(None) } else { Err(damaged(at)) };
        }
        let length = self.number()?;
        let entry = SnapshotEntry::decode(prost::bytes::Bytes::from(self.checked(length)?));
        let kind = entry.ok().and_then(|entry| entry.kind).ok_or_else(|| damaged(at))?;
        if std::mem::replace(&mut self.has_begun, true) == matches!(kind, Kind::Manifest(_)) {
            return Err(damaged(at));
        }
        self.has_ended = matches!(kind, Kind::End(_));
        Ok(Some(kind))
    }

    fn number(&mut self) -> Result<u32, String> {
        Ok(self.checked(4)?.into_iter().fold(0, |number, byte| number << 8 | u32::from(byte)))
    }

    fn checked(&mut self, length: u32) -> Result<Vec<u8>, String> {
        let at = self.bytes;
        let (bytes, checksum) = (self.up_to(length)?, self.up_to(4)?);
        if checksum.len() < 4 {
            return Err(format!(
                "is cut short, after {} bytes; copy or export it again",
                self.bytes
            ));
        }
        self.checksum.update(&bytes);
        match checksum == self.checksum.clone().finalize().to_be_bytes() {
            true => Ok(bytes),
            false => Err(damaged(at)),
        }
    }

    fn up_to(&mut self, length: u32) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let read = self.from.by_ref().take(length.into()).read_to_end(&mut bytes);
        self.bytes += read.map_err(|error| format!("cannot be read: {error}"))? as u64;
        Ok(bytes)
    }
}

fn damaged(at: u64) -> String {
    format!("is damaged, at or after byte {at}; copy or export it again")
}

#[cfg(test)]
mod tests {
    use tailrace_proto::{Manifest, Piece, SnapshotEnd};

    use super::*;

    fn entries() -> Vec<Kind> {
        let piece = |partition| Kind::Piece(Piece { partition, kind: None });
        let manifest = Kind::Manifest(Manifest { id: 7, ..Manifest::default() });
        vec![manifest, piece(1), piece(2), Kind::End(SnapshotEnd {})]
    }

    /// With where each entry ends.
    fn file(version: u32) -> (Vec<u8>, Vec<usize>) {
        let mut writer = Writer::of_version(Vec::new(), version).unwrap();
        let write = |entry| writer.write(entry).map(|()| writer.bytes as usize).unwrap();
        let ends = entries().into_iter().map(write).collect();
        (writer.to, ends)
    }

    fn read(bytes: &[u8]) -> Result<Vec<Kind>, String> {
        let mut reader = Reader::new(bytes)?;
        std::iter::from_fn(|| reader.next().transpose()).collect()
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_noticed() {
        let (whole, _) = file(VERSION);
        assert_eq!(read(&whole), Ok(entries()));
        for at in 0..whole.len() {
            assert!(read(&whole[..at]).unwrap_err().contains("cut short"), "{at}");
            for bit in 0..8 {
                let mut flipped = whole.clone();
                flipped[at] ^= 1 << bit;
                let expected = if at < MAGIC.len() { "not a snapshot" } else { "damaged" };
                assert!(read(&flipped).unwrap_err().contains(expected), "{at}");
            }
        }
    }

    #[test]
    fn a_missing_entry_a_tail_and_a_newer_format_are_refused() {
        let (whole, ends) = file(VERSION);
        let gapped = [&whole[..ends[0]], &whole[ends[1]..]].concat();
        assert!(read(&gapped).unwrap_err().contains("damaged"));
        assert!(read(&[&whole[..], b"\n"].concat()).unwrap_err().contains("damaged"));
        assert!(read(&file(VERSION + 1).0).unwrap_err().contains("of format 2"));
    }
}
