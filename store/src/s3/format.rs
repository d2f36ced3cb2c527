//! The objects' names and bytes.
//!
//! ```text
//! catalog
//! partitions/PIPELINE-PARTITION/head
//! partitions/PIPELINE-PARTITION/log/segment-LEASE-LAST-TOKEN   records, ending with LAST
//! partitions/PIPELINE-PARTITION/log/index-LEASE-LAST-TOKEN     a list of segments
//! partitions/PIPELINE-PARTITION/log/copy-LEASE-AS_OF-INDEX     a part of a compacted copy
//! partitions/PIPELINE-PARTITION/table/…                        SlateDB's
//! probes/TOKEN
//! ```
//!
//! Each of ours is the format's number, its content, and a checksum of those and its name. The name
//! leaves out the prefix, so a store can be copied to another. Numbers are big-endian.

use std::fmt::{self, Display};
use std::hash::{BuildHasher, RandomState};

use bytes::{Buf, BufMut, Bytes};

use crate::{CompactedCopy, Lease, PartitionId, checksum};

pub const FORMAT: u32 = 1;
pub const CATALOG: &str = "catalog";
pub const PARTITIONS: &str = "partitions";
pub const PROBES: &str = "probes";

pub fn random() -> u64 {
    RandomState::new().hash_one(0)
}

pub fn folder(PartitionId { pipeline, partition }: PartitionId) -> String {
    format!("{PARTITIONS}/{pipeline}-{partition}")
}

/// Of a folder's last part.
pub fn partition_of(name: &str) -> Option<PartitionId> {
    let (pipeline, partition) = name.split_once('-')?;
    Some(PartitionId { pipeline: pipeline.parse().ok()?, partition: partition.parse().ok()? })
}

pub fn log_folder(partition: PartitionId) -> String {
    format!("{}/log", folder(partition))
}

/// An object of a log, other than its head. It is written once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name {
    pub kind: Kind,
    pub lease: Lease,
    /// The last record that it holds or stands for.
    pub last: u64,
    /// A part's index. Otherwise random, so that no attempt at an append overwrites another's.
    pub token: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Segment,
    Index,
    Copy,
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::Segment => "segment",
            Self::Index => "index",
            Self::Copy => "copy",
        }
    }
}

impl Name {
    pub fn part(copy: CompactedCopy, index: u32) -> Self {
        Self { kind: Kind::Copy, lease: copy.lease, last: copy.as_of, token: index.into() }
    }

    pub fn parse(name: &str) -> Option<Self> {
        let mut words = name.splitn(4, '-');
        let word = words.next()?;
        let kind =
            [Kind::Segment, Kind::Index, Kind::Copy].into_iter().find(|k| k.word() == word)?;
        let mut number = || words.next()?.parse().ok();
        Some(Self { kind, lease: number()?, last: number()?, token: number()? })
    }

    pub fn key(self, partition: PartitionId) -> String {
        format!("{}/{self}", log_folder(partition))
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}-{}", self.kind.word(), self.lease, self.last, self.token)
    }
}

pub fn seal(key: &str, value: &impl Stored) -> Bytes {
    let mut bytes = FORMAT.to_be_bytes().to_vec();
    value.write(&mut bytes);
    bytes.put_u32(checksum(key.as_bytes(), &bytes));
    bytes.into()
}

/// The error says what is wrong with the object.
pub fn unseal<T: Stored>(key: &str, mut bytes: Bytes) -> Result<T, String> {
    let mut sum = bytes.split_off(bytes.len().saturating_sub(4));
    if sum.try_get_u32().ok() != Some(checksum(key.as_bytes(), &bytes)) {
        return Err("fails its checksum".into());
    }
    match bytes.try_get_u32().unwrap_or_default() {
        FORMAT => T::read(&mut bytes).filter(|_| bytes.is_empty()).ok_or("cannot be read".into()),
        other => Err(format!("has format {other}, and this version of Tailrace reads {FORMAT}")),
    }
}

pub trait Stored: Sized {
    fn write(&self, out: &mut Vec<u8>);
    fn read(bytes: &mut Bytes) -> Option<Self>;
}

/// Stores a struct as these fields, in this order.
macro_rules! stored_as {
    ($name:ident $(<$inner:ident>)?: $($field:ident),*) => {
        impl$(<$inner: $crate::s3::format::Stored>)? $crate::s3::format::Stored for $name$(<$inner>)? {
            fn write(&self, out: &mut Vec<u8>) {
                $($crate::s3::format::Stored::write(&self.$field, out);)*
            }
            fn read(bytes: &mut bytes::Bytes) -> Option<Self> {
                Some(Self { $($field: $crate::s3::format::Stored::read(bytes)?),* })
            }
        }
    };
}
pub(super) use stored_as;

stored_as!(PartitionId: pipeline, partition);
stored_as!(CompactedCopy: lease, as_of, parts);

impl Stored for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u64(*self);
    }
    fn read(bytes: &mut Bytes) -> Option<Self> {
        bytes.try_get_u64().ok()
    }
}

impl Stored for u32 {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u32(*self);
    }
    fn read(bytes: &mut Bytes) -> Option<Self> {
        bytes.try_get_u32().ok()
    }
}

impl Stored for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u8((*self).into());
    }
    fn read(bytes: &mut Bytes) -> Option<Self> {
        Some(bytes.try_get_u8().ok()? != 0)
    }
}

impl Stored for Bytes {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u64(self.len() as u64);
        out.put_slice(self);
    }
    fn read(bytes: &mut Bytes) -> Option<Self> {
        let length = usize::try_from(u64::read(bytes)?).ok()?;
        (length <= bytes.len()).then(|| bytes.split_to(length))
    }
}

impl Stored for String {
    fn write(&self, out: &mut Vec<u8>) {
        Bytes::from(self.clone()).write(out);
    }
    fn read(bytes: &mut Bytes) -> Option<Self> {
        Self::from_utf8(Bytes::read(bytes)?.into()).ok()
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }
    fn read(bytes: &mut Bytes) -> Option<Self> {
        if bool::read(bytes)? { T::read(bytes).map(Some) } else { Some(None) }
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u64(self.len() as u64);
        self.iter().for_each(|value| value.write(out));
    }
    fn read(bytes: &mut Bytes) -> Option<Self> {
        (0..u64::read(bytes)?).map(|_| T::read(bytes)).collect()
    }
}

impl<K: Stored + Ord, V: Stored> Stored for std::collections::BTreeMap<K, V> {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u64(self.len() as u64);
        for (key, value) in self {
            key.write(out);
            value.write(out);
        }
    }
    fn read(bytes: &mut Bytes) -> Option<Self> {
        (0..u64::read(bytes)?).map(|_| Some((K::read(bytes)?, V::read(bytes)?))).collect()
    }
}
