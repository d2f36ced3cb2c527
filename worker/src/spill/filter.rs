//! Bloom filters of the table's keys, so that a key which was never stored seldom costs a read.
//!
//! None is stored. The key range is cut into shards, and a shard is surveyed once the reads that
//! found nothing there have cost about what a scan of it would. The same rule renews a filter that
//! has filled up, or whose keys have gone.

use fastbloom::BloomFilter;
use tailrace_model::key::KeyRange;

const SHARD_BITS: u32 = 8;
/// About 1% of false positives, once the keys have grown by half.
const BITS_A_KEY: usize = 15;
/// A read that finds nothing costs about as much as scanning this.
const READ_BYTES: usize = 128;
const SURVEYS_A_READ: usize = 4;

/// The keys in a range.
pub struct Survey {
    pub range: KeyRange,
    pub hashes: Vec<u64>,
    pub scanned: usize,
}

#[derive(Default)]
struct Shard {
    bloom: Option<BloomFilter>,
    wasted: usize,
}

pub struct Filter {
    range: KeyRange,
    shift: u32,
    /// Empty until a read is wasted.
    shards: Vec<Shard>,
    /// By the last survey. Shards are alike.
    scanned: usize,
    memory: usize,
}

impl Filter {
    pub fn new(range: KeyRange) -> Self {
        let shift =
            (u64::BITS - (range.last - range.first).leading_zeros()).saturating_sub(SHARD_BITS);
        Self { range, shift, shards: Vec::new(), scanned: 0, memory: 0 }
    }

    fn shard(&self, hash: u64) -> usize {
        (hash.wrapping_sub(self.range.first) >> self.shift) as usize
    }

    pub fn may_have(&self, hash: u64) -> bool {
        let bloom = self.shards.get(self.shard(hash)).and_then(|shard| shard.bloom.as_ref());
        bloom.is_none_or(|bloom| bloom.contains_hash(mixed(hash)))
    }

    pub fn add(&mut self, hash: u64) {
        let shard = self.shard(hash);
        if let Some(bloom) = self.shards.get_mut(shard).and_then(|shard| shard.bloom.as_mut()) {
            bloom.insert_hash(mixed(hash));
        }
    }

    pub fn on_wasted(&mut self, hash: u64) {
        self.shards.resize_with(1 << SHARD_BITS, Shard::default);
        let shard = self.shard(hash);
        self.shards.get_mut(shard).into_iter().for_each(|shard| shard.wasted += 1);
    }

    /// The ranges that are worth a survey.
    pub fn wanted(&self) -> Vec<KeyRange> {
        let worth =
            (0_u64..).zip(&self.shards).filter(|(_, s)| s.wasted * READ_BYTES > self.scanned);
        let range = |(shard, _): (u64, _)| {
            let first = self.range.first + (shard << self.shift);
            KeyRange {
                first,
                last: first.saturating_add((1 << self.shift) - 1).min(self.range.last),
            }
        };
        worth.take(SURVEYS_A_READ).map(range).collect()
    }

    /// All the filters together keep to about `budget` bytes.
    pub fn on_survey(&mut self, Survey { range, hashes, scanned }: Survey, budget: usize) {
        let bits =
            (hashes.len() * BITS_A_KEY).min((budget >> SHARD_BITS).saturating_mul(8)).max(512);
        let mut bloom =
            BloomFilter::with_num_bits(bits).seed(&0).expected_items(hashes.len().max(32) * 3 / 2);
        hashes.into_iter().for_each(|hash| _ = bloom.insert_hash(mixed(hash)));
        self.memory += bloom.num_bits() / 8;
        let shard = self.shard(range.first);
        let old =
            std::mem::replace(&mut self.shards[shard], Shard { bloom: Some(bloom), wasted: 0 });
        self.memory -= old.bloom.map_or(0, |bloom| bloom.num_bits() / 8);
        self.scanned = scanned;
    }

    pub fn memory(&self) -> usize {
        self.memory
    }
}

/// A shard's keys share the top bits of their hash.
fn mixed(hash: u64) -> u64 {
    hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
